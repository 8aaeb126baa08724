"""Lists, merges and compares many commits in few git processes, and commits a patch."""

import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from deck.git.command import Git
from deck.model.diagnostics import error
from deck.storage.paths import state_dir

Pair = tuple[str, str]
_MERGE = ("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z")
_BATCH_SIZE = 200  # merges in one git process
_DIFF_PART = re.compile(r"[0-9a-f]+ [0-9a-f]+\n|:(\d+) (\d+) \S+ \S+ \w+\0([^\0]*)\0")
_FOLDER = "040000"
# A fixed author and time, so that repeating a merge adds no object.
_FIXED_AUTHOR = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "deck"), ("EMAIL", "deck@localhost"), ("DATE", "@1 +0000"))
}

_PREFIXED = re.compile(r'^(diff --git "?\w/|--- "?a/|\+\+\+ "?b/)', re.MULTILINE)
_IDENTITY = {"NAME": "deck", "EMAIL": "deck@localhost"}


class BranchCommit(NamedTuple):
    """A commit that a branch adds to its base."""

    id: str
    tree: str
    parents: Sequence[str]
    message: str


class PairMerge(NamedTuple):
    """The result of merging two commits."""

    tree: str  # with markers, where there is a conflict
    conflicts: tuple[str, ...]


def commits_beyond(git: Git, base: str, heads: Iterable[str]) -> list[BranchCommit]:
    """List the commits that are in `heads` and not in `base`, parents first."""
    revisions = "".join(f"{name}\n" for name in (*heads, f"^{base}")).encode()
    options = ("-z", "--topo-order", "--reverse", "--format=%H %T %P%n%B", "--stdin")
    results = []
    log = git("log", *options, stdin=revisions).out.decode(errors="replace")
    for record in log.split("\0")[:-1]:
        names, _, message = record.partition("\n")
        commit, tree, *parents = names.split()
        results.append(BranchCommit(commit, tree, parents, message))
    return results


def merges(git: Git, pairs: Sequence[Pair]) -> list[PairMerge]:
    """Merge each pair of commits, which must share history."""
    results = []
    for start in range(0, len(pairs), _BATCH_SIZE):
        batch = pairs[start : start + _BATCH_SIZE]
        result = git.attempt(*_MERGE, "--stdin", stdin=_lines(batch))
        records = [record.split("\0") for record in result.text.split("\0\0")[:-1]]
        if result.code == 0 and len(records) == len(batch):
            results += [
                _merged(tree, paths, clean=status == "1") for status, tree, *paths in records
            ]
        else:  # git 2.38 has no --stdin here.
            results += [_merge(git, pair) for pair in batch]
    return results


def differences(git: Git, pairs: Sequence[Pair]) -> list[frozenset[str]]:
    """For each pair of trees, list the files that differ and the folders that the second lacks."""
    options = ("--stdin", "-r", "-t", "-z", "--no-renames")
    results: list[set[str]] = []
    for part in _DIFF_PART.finditer(
        os.fsdecode(git("diff-tree", *options, stdin=_lines(pairs)).out)
    ):
        if part[3] is None:
            results.append(set())
        elif part[2] != _FOLDER:
            results[-1].add(part[3])
    return list(map(frozenset, results))


def trial_commit(git: Git, tree: str, parents: Sequence[str]) -> str:
    """Create a commit to merge against. No ref points at it."""
    options = [word for parent in parents for word in ("-p", parent)]
    return git.with_env(**_FIXED_AUTHOR)("commit-tree", *options, "-m", "Trial merge", tree).text


def _merge(git: Git, pair: Pair) -> PairMerge:
    result = git.attempt(*_MERGE, *pair)
    tree, *paths = result.text.rstrip("\0").split("\0")
    if result.code not in (0, 1) or not tree:
        raise error("git_failed", git.git_dir, f"git merge-tree failed: {result.complaint}")
    return _merged(tree, paths, clean=result.code == 0)


def _merged(tree: str, paths: list[str], *, clean: bool) -> PairMerge:
    # A file that meets a folder is moved aside, to its name and a commit's hash.
    names = dict.fromkeys(re.sub(r"~[0-9a-f]{40,64}$", "", path) for path in paths)
    return PairMerge(tree, () if clean else tuple(names) or ("(a renamed folder)",))


def _lines(pairs: Sequence[Pair]) -> bytes:
    return "".join(f"{one} {other}\n" for one, other in pairs).encode()


class AppliedPatch(NamedTuple):
    """The commit that a patch gave, or the reason that it did not apply."""

    commit: str | None
    complaint: str = ""  # why there is no commit


def apply_patch(git: Git, parent: str, patch: str, message: str) -> AppliedPatch:
    """Commit a patch on `parent`. The same arguments always give the same commit.

    Raises DeckError if git fails for another reason than the patch.
    """
    data = (patch if patch.endswith("\n") else f"{patch}\n").encode(errors="replace")
    options = ("--cached", "--whitespace=nowarn", "-p1" if _PREFIXED.search(patch) else "-p0")
    with tempfile.TemporaryDirectory(dir=state_dir("indexes")) as folder:
        indexed = git.with_env(GIT_INDEX_FILE=f"{folder}/index")
        indexed("read-tree", parent)
        first = indexed.attempt("apply", *options, stdin=data)
        # A model often miscounts a hunk's lines. Its context must match all the same.
        if first.code and indexed.attempt("apply", *options, "--recount", stdin=data).code:
            return AppliedPatch(
                None, first.complaint.replace(" error: ", "; ").removeprefix("error: ")
            )
        written = indexed.attempt("write-tree")
    if written.code:
        return AppliedPatch(None, written.complaint)
    moment = git("log", "-1", "--format=%ct", parent, "--").text or "0"
    author = {**_IDENTITY, "DATE": f"@{moment} +0000"}
    env = {f"GIT_{who}_{part}": author[part] for who in ("AUTHOR", "COMMITTER") for part in author}
    commit = git.with_env(**env)("commit-tree", "-p", parent, written.text, stdin=message.encode())
    return AppliedPatch(commit.text)
