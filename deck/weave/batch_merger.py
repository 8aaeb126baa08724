"""Merges items in the mirror. The same items on the same base always give the same commits."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from deck.forge.project import Project
from deck.git.mirror import Mirror
from deck.model.diagnostics import error
from deck.model.text import count, listed, one_line
from deck.model.weave import umbrella_branch, weave_title
from deck.replay.transaction import RunTransaction

_NAME, _EMAIL = "deck weave", "weave@localhost"


class GraphCommit(NamedTuple):
    """A commit's timestamp and parents."""

    at: int
    parents: tuple[str, ...]


class BatchResult(NamedTuple):
    """The result of merging items onto the base: a commit and its tree, or the conflicts."""

    commit: str | None  # None if the items cannot be merged
    tree: str | None
    at: int = 0  # the commit's timestamp
    conflicts: tuple[str, ...] = ()


@lru_cache(maxsize=32)
def commit_graph(mirror: Mirror, base: str, heads: frozenset[str]) -> Mapping[str, GraphCommit]:
    """Return the commits that `heads` add to `base`, newest first. Raises DeckError."""
    revisions = "".join(f"{name}\n" for name in (*sorted(heads), f"^{base}")).encode()
    found = mirror.git("rev-list", "--timestamp", "--parents", "--stdin", stdin=revisions)
    rows = map(str.split, found.text.splitlines())
    return {commit: GraphCommit(int(at), tuple(parents)) for at, commit, *parents in rows}


def reachable_commits(
    graph: Mapping[str, GraphCommit], starts: Iterable[str], stop: Iterable[str] = ()
) -> set[str]:
    """Return `starts` and their ancestors in `graph`, without walking past a commit in `stop`."""
    found, ends = {name for name in starts if name in graph}, set(stop)
    queue = list(found)
    for name in queue:
        unseen = [p for p in graph[name].parents if p in graph and p not in found]
        if name not in ends:
            found.update(unseen)
            queue += unseen
    return found


def is_weave_commit(mirror: Mirror, commit: str) -> bool:
    """Return whether a weave made this commit. An amended or later one has another committer."""
    found = mirror.git.attempt("log", "-1", "--format=%cn <%ce>", commit, "--")
    return found.text == f"{_NAME} <{_EMAIL}>"


def woven_commits(mirror: Mirror, heads: Iterable[str]) -> dict[str, str]:
    """Map the commit of each item that is woven into one of `heads` to that head."""
    names = list(heads)
    options = ("--no-walk=unsorted", "--ignore-missing", "--stdin", "--format=%H")
    by_weave = ("--merges", "--fixed-strings", f"--committer={_NAME} <{_EMAIL}>")
    stdin = "".join(f"{name}\n" for name in names).encode()
    found: dict[str, str] = {}
    for head in mirror.git("log", *options, *by_weave, stdin=stdin).text.split() if names else ():
        chain = mirror.git("rev-list", "--first-parent", "--parents", *by_weave, head, "--")
        found |= {row.split()[2]: head for row in chain.text.splitlines()}
    return found


@dataclass(frozen=True)
class BatchMerger:
    """Merges any subset of a batch's items onto its base. Every method can raise DeckError."""

    mirror: Mirror
    base: str
    commits: Mapping[str, str]  # by item; one that is not in the mirror is left out
    batch_run: str | None = None  # named in each commit, so that no two batches share one

    @cached_property
    def graph(self) -> Mapping[str, GraphCommit]:
        return commit_graph(self.mirror, self.base, frozenset(self.commits.values()))

    def has_landed(self, name: str) -> bool:
        """Return whether the base already contains an item's commit."""
        return name in self.commits and self.commits[name] not in self.graph

    def weave(self, names: Iterable[str]) -> BatchResult:
        """Merge the named items onto the base in order, skipping those that have landed."""
        result = _base_result(self.mirror, self.base)
        for name in names:
            if name not in self.commits:
                return BatchResult(None, None)
            if result.commit and not self.has_landed(name):
                commit = self.commits[name]
                at = max(result.at, self.graph[commit].at)
                message = f"Weave {one_line(name)[:200]}\n"
                message += (
                    f"\nIn batch {one_line(self.batch_run)[:40]}.\n" if self.batch_run else ""
                )
                result = _merge_item(self.mirror, self.base, result.commit, commit, message, at)
        return result


@lru_cache(maxsize=32)
def _base_result(mirror: Mirror, base: str) -> BatchResult:
    at = mirror.git("log", "-1", "--format=%ct", base, "--").text
    return BatchResult(base, mirror.tree_of(base), int(at or 0))


@lru_cache(maxsize=16384)
def _merge_item(
    mirror: Mirror, base: str, onto: str, commit: str, message: str, at: int
) -> BatchResult:
    """Merge one item. The identity and date are fixed, so that the commit is reproducible."""
    # `onto` contains earlier items, whose attributes nobody has approved.
    tree, conflicts = mirror.merge_under(base, onto, commit)
    if tree is None:
        return BatchResult(None, None, conflicts=conflicts)
    parts = {"NAME": _NAME, "EMAIL": _EMAIL, "DATE": f"@{min(at, 1 << 31)} +0000"}
    env = {f"GIT_{role}_{k}": v for role in ("AUTHOR", "COMMITTER") for k, v in parts.items()}
    created = mirror.git.with_env(**env)(
        "commit-tree", "-p", onto, "-p", commit, tree, stdin=message.encode()
    )
    return BatchResult(created.text, tree, at)


def write_umbrella(transaction: RunTransaction) -> tuple[str, str | None]:
    """Write the umbrella's branch in the workspace. Raises DeckError.

    Return the branch's name and a title for its request. The title is None if the run has its own.
    """
    verified, procedure_state = transaction.verified, transaction.procedure_state
    project, weaving = verified.project, procedure_state.weaving
    name = umbrella_branch(procedure_state.run_id)
    if not (weaving and weaving.head and weaving.attempt and verified.forge):
        message, advice = "This run has woven no umbrella.", "Abort it, and weave again."
        raise error("nothing_to_merge", procedure_state.run_id, message, advice)
    if name in verified.forge.policy.protected:
        message = "The policy protects this branch, so a weave may not write it."
        raise error("branch_in_use", name, message, "Abort this run, and weave again.")
    if (tip := project.read_branches().tip(name)) != weaving.head:
        _require_woven(project, name, tip)
        project.write_branch(name, weaving.head, tip)
    members = weaving.attempt.members
    if weaving.batch.accepted_in:
        return name, f"{count(len(members), 'accepted request')}: {listed(members, 3)}"
    title = f"Weave {count(len(members), 'item')}: {listed(members, 3)}"
    return name, title if procedure_state.task in (None, weave_title(weaving.batch)) else None


def _require_woven(project: Project, name: str, tip: str | None) -> None:
    """Raise DeckError if the umbrella's branch has a commit on top that no weave made."""
    mirror = project.mirror
    if tip:
        mirror.fetch(project.local, [tip], strict=True)
    if tip and not is_weave_commit(mirror, tip):
        message = "This branch contains commits that deck did not weave, so deck will not move it."
        raise error("branch_in_use", name, message, "Rename the branch, and try again.")
