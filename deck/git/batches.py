"""Asks git about many commits in few processes."""

import os
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from deck.core.diagnostics import error
from deck.core.plans.ancestry import Commit
from deck.git.command import Git

Pair = tuple[str, str]
_MERGE = ("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z")
_AT_ONCE = 200  # merges under one deadline
_DIFF_PART = re.compile(r"[0-9a-f]+ [0-9a-f]+\n|:(\d+) (\d+) \S+ \S+ \w+\0([^\0]*)\0")
_FOLDER = "040000"
# A fixed author and time, so that asking again adds no object.
_NOBODY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "deck"), ("EMAIL", "deck@localhost"), ("DATE", "@1 +0000"))
}


class Merged(NamedTuple):
    tree: str  # with markers, where there is a conflict
    conflicts: tuple[str, ...]


def commits_beyond(git: Git, base: str, heads: Iterable[str]) -> list[Commit]:
    """What `heads` hold and `base` does not, parents first."""
    wanted = "".join(f"{name}\n" for name in (*heads, f"^{base}")).encode()
    options = ("-z", "--topo-order", "--reverse", "--format=%H %T %P%n%B", "--stdin")
    found = []
    for record in git("log", *options, stdin=wanted).out.decode(errors="replace").split("\0")[:-1]:
        names, _, message = record.partition("\n")
        commit, tree, *parents = names.split()
        found.append(Commit(commit, tree, parents, message))
    return found


def merges(git: Git, pairs: Sequence[Pair]) -> list[Merged]:
    """Of commits that share history."""
    found = []
    for start in range(0, len(pairs), _AT_ONCE):
        some = pairs[start : start + _AT_ONCE]
        result = git.attempt(*_MERGE, "--stdin", stdin=_lines(some))
        records = [record.split("\0") for record in result.text.split("\0\0")[:-1]]
        if result.code == 0 and len(records) == len(some):
            found += [_merged(tree, paths, clean=said == "1") for said, tree, *paths in records]
        else:  # git 2.38 has no --stdin here.
            found += [_merge(git, pair) for pair in some]
    return found


def differences(git: Git, pairs: Sequence[Pair]) -> list[frozenset[str]]:
    """For each pair of trees, the files that differ and the folders that the second lacks."""
    options = ("--stdin", "-r", "-t", "-z", "--no-renames")
    found: list[set[str]] = []
    for part in _DIFF_PART.finditer(
        os.fsdecode(git("diff-tree", *options, stdin=_lines(pairs)).out)
    ):
        if part[3] is None:
            found.append(set())
        elif part[2] != _FOLDER:
            found[-1].add(part[3])
    return list(map(frozenset, found))


def trial_commit(git: Git, tree: str, parents: Sequence[str]) -> str:
    """A commit to merge against. No ref leads to it."""
    options = [word for parent in parents for word in ("-p", parent)]
    return git.with_env(**_NOBODY)("commit-tree", *options, "-m", "Trial merge", tree).text


def _merge(git: Git, pair: Pair) -> Merged:
    result = git.attempt(*_MERGE, *pair)
    tree, *paths = result.text.rstrip("\0").split("\0")
    if result.code not in (0, 1) or not tree:
        raise error("git_failed", git.git_dir, f"git merge-tree failed: {result.complaint}")
    return _merged(tree, paths, clean=result.code == 0)


def _merged(tree: str, paths: list[str], *, clean: bool) -> Merged:
    # A file that meets a folder is moved aside, to its name and a commit's hash.
    names = dict.fromkeys(re.sub(r"~[0-9a-f]{40,64}$", "", path) for path in paths)
    return Merged(tree, () if clean else tuple(names) or ("(a renamed folder)",))


def _lines(pairs: Sequence[Pair]) -> bytes:
    return "".join(f"{one} {other}\n" for one, other in pairs).encode()
