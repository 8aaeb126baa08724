"""Commands that change which branch is checked out, or put one branch in another's place."""

import os

from deck.hook.denial import MERGE, Denial
from deck.hook.git.call import GitCall
from deck.hook.git.merges import check_move


def check_switch(call: GitCall) -> None:
    if replaced := call.given.value("B", "force-create"):
        _check_replacing(call, replaced, call.given.operands[:1])
    call.scene.later(lambda: _switch(call))


def check_branch(call: GitCall) -> None:
    given, names = call.given, call.given.operands
    if not names or given.has("remotes", "list"):
        return
    if given.has("delete", "D"):
        for name in names:
            if name in call.repository.protected:
                raise Denial(MERGE, f"the deletion of the protected branch {name}")
    elif given.has("move", "M", "copy", "C"):
        if given.has("M", "C", "force"):
            _check_replacing(call, names[-1], names[:-1])
        if given.has("move", "M") and names[:-1] in ([], [call.repository.branch]):
            call.repository.switch(names[-1])
    elif given.has("force"):
        _check_replacing(call, names[0], names[1:])


def _check_replacing(call: GitCall, branch: str, start: list[str]) -> None:
    # `git branch -M main` is also how a new repository gets its first branch.
    if branch in call.repository.branches:
        check_move(call, "a reset of", branch, start or ["HEAD"])


def _switch(call: GitCall) -> None:
    given, repository = call.given, call.repository
    names = given.operands
    if new := given.value("b", "B", "create", "force-create", "orphan"):
        repository.switch(new)
        if upstream := names and repository.tracked(names[0]):
            repository.config[f"branch.{new}.merge".lower()] = [upstream]
    elif given.has("detach"):
        repository.switch(None)
    elif len(names) != 1 or given.has("patch") or (call.name, given.dashes_at) == ("checkout", 0):
        return
    elif given.has("track"):
        repository.switch(repository.tracked(names[0]))
    elif (name := repository.named(names[0])) in (*repository.branches, *repository.protected):
        repository.switch(name)
    elif not os.path.lexists(os.path.join(call.folder, names[0])):
        repository.switch(None)  # a commit, or a branch that only a remote has
