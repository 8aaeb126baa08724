"""Finds, for each test and helper that the changed files had, the one that keeps it now."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice

from deck.core.gaps.texts import Changed
from deck.core.gaps.units import Unit, can_parse, line_units, units_of

_MAX_PARSED = 4 << 20  # characters, of both sides. The rest is compared line by line.
_MAX_LIKE = 100  # units that start alike, among which one is looked for
Placed = tuple[Changed, Unit]
# What stays in place goes first, so that a twin of a deleted test cannot stand in for it.
_LIKENESSES: tuple[Callable[[Changed, Unit], Hashable], ...] = (
    lambda file, unit: (file.path, unit.name, unit.body),
    lambda file, unit: (file.path, unit.name, unit.body[:1]),
    lambda _, unit: (unit.name, unit.body),
    lambda _, unit: (unit.name is None, unit.body),
    lambda _, unit: (unit.name is None, unit.body[:1]),
)


@dataclass(frozen=True)
class Pairing:
    lost: list[tuple[Changed, Unit, Placed | None]]  # each with what it was altered into
    new: list[Placed]  # they keep nothing of the old
    moved: dict[str, set[str]]  # a test's name -> its names now
    names: frozenset[str]  # of the tests on both sides


def pair_units(files: list[Changed]) -> Pairing:
    left, new = _units(files)
    names = frozenset(unit.name for _, unit in (*left, *new) if unit.name)
    moved: dict[str, set[str]] = defaultdict(set)
    # Two files that are joined need only one copy of a helper.
    helpers = {unit.body for _, unit in new if not unit.name and len(unit.body) > 1}
    for likeness in _LIKENESSES:
        left, new = _paired(left, new, likeness, moved)
    now = {unit.name: (file, unit) for file, unit in new if unit.name}
    now_here = {(file.path, unit.name): (file, unit) for file, unit in new if unit.name}
    for (path, name), heir in _successors(left, new, now).items():
        now_here[path, name] = heir
        moved[name].add(heir[1].name or name)
    lost = [
        (file, unit, now_here.get((file.path, unit.name or "")) or now.get(unit.name or ""))
        for file, unit in left
        if unit.name or unit.body not in helpers
    ]
    return Pairing(lost, new, dict(moved), names)


def _units(files: list[Changed]) -> tuple[list[Placed], list[Placed]]:
    before: list[Placed] = []
    after: list[Placed] = []
    room = _MAX_PARSED
    for file in files:
        old, new = file.old or "", file.new or ""
        if can_parse(file.path) and len(old) + len(new) <= room:
            room -= len(old) + len(new)
            sides = units_of(file.change.old_path, old), units_of(file.path, new)
        else:
            sides = line_units(file.removed), line_units(file.added)
        before += [(file, unit) for unit in sides[0]]
        after += [(file, unit) for unit in sides[1]]
    return before, after


def _paired(
    old: list[Placed],
    new: list[Placed],
    likeness: Callable[[Changed, Unit], Hashable],
    moved: dict[str, set[str]],
) -> tuple[list[Placed], list[Placed]]:
    """What is left of each side, once every old unit that is kept has found the one to keep it."""
    free: dict[Hashable, list[Placed]] = defaultdict(list)
    for placed in reversed(new if old else []):
        free[likeness(*placed)].append(placed)
    left, taken = [], set()
    for file, unit in old:
        like = free.get(likeness(file, unit), [])
        places = range(len(like) - 1, max(len(like) - _MAX_LIKE, 0) - 1, -1)
        if (at := next((at for at in places if unit.kept_by(like[at][1])), None)) is None:
            left.append((file, unit))
            continue
        other = like.pop(at)[1]
        taken.add(id(other))
        if unit.name and other.name:
            moved[unit.name].add(other.name)
    return left, [placed for placed in new if id(placed[1]) not in taken]


def _successors(
    old: list[Placed], new: list[Placed], now: Collection[str]
) -> dict[tuple[str, str], Placed]:
    """A test that is both altered and renamed a little is one change, not a loss and a gain."""
    before = {unit.name for _, unit in old}
    fresh: dict[str, dict[str, Placed]] = defaultdict(dict)
    for file, unit in new:
        if unit.name and unit.name not in before and len(fresh[file.path]) < _MAX_LIKE:
            fresh[file.path][unit.name.removeprefix("test")[:200]] = (file, unit)
    found = {}
    gone = ((file.path, unit) for file, unit in old if unit.name and unit.name not in now)
    for path, unit in islice(gone, _MAX_LIKE):
        name = unit.name or ""
        close = get_close_matches(name.removeprefix("test")[:200], fresh[path], 3, 0.7)
        if heir := next((each for each in close if _alike(unit, fresh[path][each][1])), None):
            found[path, name] = fresh[path].pop(heir)
    return found


def _alike(unit: Unit, other: Unit) -> bool:
    """By the names and values in their bodies. Words before `(` or `=` are the parser's own."""
    these, those = (set(re.findall(r"\b\w+\b(?![(=])", " ".join(u.body))) for u in (unit, other))
    return len(these & those) >= 0.6 * len(these | those)
