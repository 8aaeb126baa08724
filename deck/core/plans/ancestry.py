"""Which items stand on which, from one pass over the commits that the target lacks."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

_LINE = re.compile(r"^[ \t]*(?:[-*+][ \t]+)?\**depends[- ]on\**:\**(.*)$", re.I | re.M)
_QUOTED = re.compile(r"<!--.*?(?:-->|\Z)|^[ \t]*```.*?(?:^[ \t]*```|\Z)", re.S | re.M)
_FILLERS = ("", "and", "none", "n/a", "nothing", "-")


class Commit(NamedTuple):
    id: str
    tree: str
    parents: Sequence[str]
    message: str


@dataclass(frozen=True)
class Stance:
    """Of an item that has commits which the target lacks."""

    tree: str
    on: tuple[str, ...]  # the nearest items beneath it
    says: tuple[str, ...]  # what its own commits name after `Depends-on:`
    current: bool  # it holds the target's tip
    related: bool  # it shares history with the target
    bit: int
    beneath: int  # the bits of every item beneath it

    def holds(self, other: "Stance") -> bool:
        return bool(self.beneath & other.bit)


class _Trail(NamedTuple):
    """What a commit hands on to its children."""

    nearest: int = 0
    further: int = 0
    says: frozenset[str] = frozenset()
    current: bool = False
    related: bool = False


def stances(commits: Iterable[Commit], base: str, heads: Mapping[str, str]) -> dict[str, Stance]:
    """`commits` lists parents first. Items at one commit do not stand on each other."""
    names = sorted(heads)
    bits_at: dict[str, int] = {}
    for at, name in enumerate(names):
        bits_at[heads[name]] = bits_at.get(heads[name], 0) | 1 << at
    trails: dict[str, _Trail] = {}
    found = {}
    for commit in commits:
        trail = _Trail(says=frozenset(depends_on(commit.message)))
        for parent in commit.parents:
            before = trails.get(parent) or _Trail(current=parent == base, related=True)
            trail = _joined(trail, before)
        if bits := bits_at.get(commit.id):
            on = tuple(names[at] for at in _places(trail.nearest & ~trail.further))
            says, beneath = tuple(sorted(trail.says)), trail.nearest | trail.further
            for at in _places(bits):
                found[names[at]] = Stance(
                    commit.tree, on, says, trail.current, trail.related, 1 << at, beneath
                )
            trail = _Trail(bits, beneath, frozenset(), trail.current, trail.related)
        trails[commit.id] = trail
    return found


def depends_on(text: str) -> list[str]:
    """The names on its `Depends-on:` lines. A template's comments and examples do not count."""
    if "depends" not in text.lower():
        return []
    found = []
    for line in _LINE.findall(_QUOTED.sub("", text)):
        line = re.sub(r"\[[^\][]*\]\((\S+?)\)", r"\1", line[:5000])  # a Markdown link
        line = re.sub(r"\bPR #", "#", re.sub(r"(?<=\s)\([^()]*\)", "", line))
        words = (word.strip("`<>\"'.") for word in re.split(r"[\s,;]+", line))
        found += [word for word in words if word.lower() not in _FILLERS]
    return list(dict.fromkeys(found))


def _joined(one: _Trail, other: _Trail) -> _Trail:
    return _Trail(
        one.nearest | other.nearest,
        one.further | other.further,
        one.says | other.says if one.says else other.says,
        one.current or other.current,
        one.related or other.related,
    )


def _places(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest
