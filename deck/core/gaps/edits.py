"""What a change does to the text of its tests: which are moved, altered or gone."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from deck.core.gaps.texts import Changed
from deck.core.gaps.units import Unit, units_of


@dataclass(frozen=True)
class Edit:
    file: Changed
    name: str | None  # None for a helper, a constant or test data
    line: int  # in the new text, where there is one
    gone: bool
    text: str = ""  # of a line, in a file that deck cannot parse


@dataclass(frozen=True)
class TestEdits:
    __test__ = False

    files: tuple[Changed, ...] = ()
    edits: tuple[Edit, ...] = ()
    moved: Mapping[str, set[str]] = field(default_factory=dict)  # name -> its names now
    adds: bool = False  # whether there is anything new that could be a test

    def renames(self, old: str, new: str) -> Edit | None:
        """The edit that does nothing but rename a test, in a language that deck cannot parse."""
        added = {" ".join(line.text.split()) for file in self.files for line in file.added}
        fits = (e for e in self.edits if old in e.text and e.text.replace(old, new) in added)
        return next(fits, None)


def edits_of(files: Iterable[Changed]) -> TestEdits:
    files = tuple(files)
    before = [(f, unit) for f in files for unit in units_of(f.change.old_path, f.old or "")]
    after = [(f, unit) for f in files for unit in units_of(f.path, f.new or "")]
    free: dict[object, list[tuple[Changed, Unit]]] = defaultdict(list)
    for file, unit in after:
        free[_key(unit)].append((file, unit))
    moved: dict[str, set[str]] = defaultdict(set)

    def claim(file: Changed, unit: Unit, *, in_place: bool) -> bool:
        for at, (home, other) in enumerate(free[_key(unit)]):
            if unit.kept_by(other) and (not in_place or (home is file and other.name == unit.name)):
                if unit.name and other.name:
                    moved[unit.name].add(other.name)
                # Two files that are joined need only one copy of a helper.
                if unit.name or len(unit.body) == 1:
                    del free[_key(unit)][at]
                return True
        return False

    # What stays in place goes first, so that a twin of a deleted test cannot stand in for it.
    left = [(file, unit) for file, unit in before if not claim(file, unit, in_place=True)]
    left = [(file, unit) for file, unit in left if not claim(file, unit, in_place=False)]
    new = [pair for pairs in free.values() for pair in pairs]
    lines = {unit.name: (file, unit.line) for file, unit in new if unit.name}
    edits = [_edit(file, unit, lines) for file, unit in left]
    edits += [
        Edit(file, None, 1, file.is_gone)
        for file in files
        if None in (file.old, file.new) and not file.is_new
        if file.change.old_blob != file.change.new_blob
    ]
    return TestEdits(files, tuple(edits), dict(moved), adds=bool(new))


def name_in(test_id: str) -> str:
    """The name that a test has in its file."""
    return function_of(test_id).rpartition("::")[2]


def function_of(test_id: str) -> str:
    """Without the case of a parametrised test, or the number of a repeated name."""
    return re.sub(r"(?<=\w)\[.*\]$", "", re.sub(r" #\d+$", "", test_id), flags=re.DOTALL)


def _key(unit: Unit) -> object:
    return (unit.name is None, unit.body[:1])


def _edit(file: Changed, unit: Unit, lines: dict[str, tuple[Changed, int]]) -> Edit:
    if unit.name in lines and unit.name:
        home, line = lines[unit.name]
        return Edit(home, unit.name, line, gone=False)
    line = unit.line if unit.name else file.first_difference
    text = unit.body[0] if unit.name is None and len(unit.body) == 1 else ""
    return Edit(file, unit.name, line, gone=bool(unit.name) or file.is_gone, text=text)
