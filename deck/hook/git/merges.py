"""Commands that bring commits into a local branch. A protected one may only follow its remote."""

from collections.abc import Sequence

from deck.hook.denial import MERGE, PROTECTION, Denial
from deck.hook.git.call import GitCall
from deck.hook.git.pushes import DECK_REFS
from deck.hook.shell.syntax import UNKNOWN

_UNDER_WAY = ("abort", "quit", "continue", "skip", "edit-todo", "show-current-patch")


def check_move(call: GitCall, act: str, target: str | None, sources: Sequence[str]) -> None:
    """Object if `target` is protected, and a source is anything but its own remote copy."""
    repository = call.repository
    if target is None or target not in repository.protected:
        return
    if "FETCH_HEAD" in sources:
        sources = [*(name for name in sources if name != "FETCH_HEAD"), *repository.fetched]
    own = {f"{name}@{{{word}}}" for name in ("", "HEAD", target) for word in ("u", "upstream")}
    names = [repository.tracked(name) or repository.named(name) for name in sources]
    foreign = [name for name in names if name not in (target, *own)]
    # `origin/HEAD` is the remote's default branch.
    if foreign := [name for name in foreign if (name, target) != ("HEAD", repository.protected[0])]:
        raise Denial(MERGE, f"{act} the protected branch {target}", foreign)


def check_merge(call: GitCall) -> None:
    if not call.given.has(*_UNDER_WAY):
        check_move(call, "a merge into", call.repository.branch, call.given.operands)


def check_pick(call: GitCall) -> None:
    if not call.given.has(*_UNDER_WAY):
        commits = call.given.operands or [UNKNOWN]
        check_move(call, f"git {call.name} on", call.repository.branch, commits)


def check_pull(call: GitCall) -> None:
    check_fetch(call)
    check_move(call, "a merge into", call.repository.branch, ["FETCH_HEAD"])


def check_fetch(call: GitCall) -> None:
    refspecs = [each.removeprefix("+").partition(":") for each in call.given.operands[1:]]
    for source, _, target in refspecs:
        if target:
            check_move(call, "a fetch into", call.repository.named(target), [source])

    def note() -> None:
        call.repository.fetched = [source for source, _, _ in refspecs]

    call.scene.later(note)


def check_rebase(call: GitCall) -> None:
    given, repository = call.given, call.repository
    if given.has(*_UNDER_WAY):
        return
    operands = [UNKNOWN, *given.operands] if given.has("root") else given.operands
    if len(operands) > 1 and operands[1] != "HEAD":
        repository.switch(repository.named(operands[1]))
    check_move(call, "a rebase of", repository.branch, given.values("onto") or operands[:1])


def check_reset(call: GitCall) -> None:
    """Going back, and unstaging, are how a slip is undone. Only another branch is objected to."""
    operands = call.given.operands
    if len(operands) != 1 or call.given.dashes_at == 0 or operands[0].startswith("HEAD"):
        return
    repository = call.repository
    if repository.tracked(operands[0]) or repository.named(operands[0]) in repository.branches:
        check_move(call, "a reset of", repository.branch, operands)


def check_update_ref(call: GitCall) -> None:
    updates = [call.given.operands[: 1 if call.given.has("d") else 2]]
    if call.given.has("stdin"):
        lines = [line.split() for line in call.stdin.splitlines()]
        updates = [words[1:3] for words in lines if words[:1] != ["verify"]]
    for ref, *new in filter(None, updates):
        if ref.startswith(DECK_REFS):
            raise Denial(PROTECTION, f"a change to {DECK_REFS}")
        check_move(call, "an update of", call.repository.named(ref), new or [UNKNOWN])
