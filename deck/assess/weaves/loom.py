"""Merges items in the mirror. The same items on the same base always give the same commits."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from deck.core.text import one_line
from deck.git.mirror import Mirror

_NAME, _EMAIL = "deck weave", "weave@localhost"


class Node(NamedTuple):
    at: int
    parents: tuple[str, ...]


@dataclass(frozen=True)
class Cloth:
    commit: str | None  # None if the items cannot be merged
    tree: str | None
    at: int = 0
    conflicts: tuple[str, ...] = ()


@lru_cache(maxsize=32)
def history(mirror: Mirror, base: str, heads: frozenset[str]) -> Mapping[str, Node]:
    """The commits that `heads` add to `base`, newest first. Raises DeckError."""
    asked = "".join(f"{name}\n" for name in (*sorted(heads), f"^{base}")).encode()
    found = mirror.git("rev-list", "--timestamp", "--parents", "--stdin", stdin=asked)
    rows = map(str.split, found.text.splitlines())
    return {commit: Node(int(at), tuple(parents)) for at, commit, *parents in rows}


def reach(graph: Mapping[str, Node], starts: Iterable[str], stop: Iterable[str] = ()) -> set[str]:
    """What `starts` lead back to in `graph`, themselves included. No walk goes past `stop`."""
    found, ends = {name for name in starts if name in graph}, set(stop)
    queue = list(found)
    for name in queue:
        fresh = [p for p in graph[name].parents if p in graph and p not in found]
        if name not in ends:
            found.update(fresh)
            queue += fresh
    return found


def is_decks(mirror: Mirror, commit: str) -> bool:
    """Whether a weave made this commit. An amended or later one has another committer."""
    found = mirror.git.attempt("log", "-1", "--format=%cn <%ce>", commit, "--")
    return found.text == f"{_NAME} <{_EMAIL}>"


@dataclass(frozen=True)
class Loom:
    """Every method raises DeckError."""

    mirror: Mirror
    base: str
    commits: Mapping[str, str]  # by item; one that is not in the mirror is left out

    @cached_property
    def graph(self) -> Mapping[str, Node]:
        return history(self.mirror, self.base, frozenset(self.commits.values()))

    def has_landed(self, name: str) -> bool:
        return name in self.commits and self.commits[name] not in self.graph

    def weave(self, names: Iterable[str]) -> Cloth:
        cloth = _start(self.mirror, self.base)
        for name in names:
            if name not in self.commits:
                return Cloth(None, None)
            if cloth.commit and not self.has_landed(name):
                commit = self.commits[name]
                at = max(cloth.at, self.graph[commit].at)
                cloth = _joined(self.mirror, cloth.commit, commit, name, at)
        return cloth


@lru_cache(maxsize=32)
def _start(mirror: Mirror, base: str) -> Cloth:
    at = mirror.git("log", "-1", "--format=%ct", base, "--").text
    return Cloth(base, mirror.tree_of(base), int(at or 0))


@lru_cache(maxsize=16384)
def _joined(mirror: Mirror, onto: str, commit: str, name: str, at: int) -> Cloth:
    tree, conflicts = mirror.merge(onto, commit)
    if tree is None:
        return Cloth(None, None, conflicts=conflicts)
    parts = {"NAME": _NAME, "EMAIL": _EMAIL, "DATE": f"@{min(at, 1 << 31)} +0000"}
    env = {f"GIT_{role}_{k}": v for role in ("AUTHOR", "COMMITTER") for k, v in parts.items()}
    message = f"Weave {one_line(name)[:200]}\n".encode()
    made = mirror.git.with_env(**env)("commit-tree", "-p", onto, "-p", commit, tree, stdin=message)
    return Cloth(made.text, tree, at)
