"""What a change does to the text of its tests: which are moved, altered or gone."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from deck.core.gaps.texts import Changed
from deck.core.gaps.units import Unit, can_parse, line_units, units_of

_MAX_PARSED = 4 << 20  # characters, of both sides. The rest is compared line by line.
_MAX_LIKE = 100  # units that start alike, among which one is looked for
_Placed = tuple[Changed, Unit]
# What stays in place goes first, so that a twin of a deleted test cannot stand in for it.
_LIKENESSES: tuple[Callable[[Changed, Unit], Hashable], ...] = (
    lambda file, unit: (file.path, unit.name, unit.body),
    lambda file, unit: (file.path, unit.name, unit.body[:1]),
    lambda _, unit: (unit.name, unit.body),
    lambda _, unit: (unit.name is None, unit.body),
    lambda _, unit: (unit.name is None, unit.body[:1]),
)


@dataclass(frozen=True, eq=False)
class Edit:
    file: Changed
    name: str | None  # None for a helper, a constant or test data
    line: int  # in the new text, where there is one
    gone: bool
    text: str = ""  # of a line, in a file that deck cannot parse
    focused: bool = False  # it is marked `.only`, which skips the others


@dataclass(frozen=True)
class TestEdits:
    __test__ = False

    files: tuple[Changed, ...] = ()
    edits: tuple[Edit, ...] = ()
    moved: Mapping[str, set[str]] = field(default_factory=dict)  # name -> its names now
    names: frozenset[str] = frozenset()  # of the tests in these files, before or after
    adds: bool = False  # whether there is anything new that could be a test
    adds_named: bool = False  # whether there is one for certain

    def name_of(self, test_id: str) -> str:
        """The name that a test has in its file. Some runners put its suites' names before it."""
        whole, bare = re.sub(r" #\d+$", "", test_id), function_of(test_id)
        for text in (whole, bare) if self.names else ():
            for start in re.finditer(r"^|::| ", text):
                if text[start.end() :] in self.names:
                    return text[start.end() :]
        return bare.rpartition("::")[2]

    def lines_with(self, name: str) -> list[Edit]:
        return list(islice((edit for edit in self.edits if name in edit.text), 3))

    @cached_property
    def added_lines(self) -> set[str]:
        return {" ".join(line.text.split()) for file in self.files for line in file.added}

    @cached_property
    def only_adds_tests(self) -> bool:
        """Every test stands, and a line that went, such as an import, only gained words."""
        if self.edits or not self.adds_named:
            return False
        return all(
            can_parse(file.path) and _words(e.text for e in file.removed) <= _words(file.lines)
            for file in self.files
            if not file.is_new
        )


def edits_of(files: Iterable[Changed]) -> TestEdits:
    files = tuple(files)
    altered = [file for file in files if file.change.old_blob != file.change.new_blob]
    left, new = _units(altered)
    names = frozenset(unit.name for _, unit in (*left, *new) if unit.name)
    moved: dict[str, set[str]] = defaultdict(set)
    # Two files that are joined need only one copy of a helper.
    helpers = {unit.body for _, unit in new if not unit.name and len(unit.body) > 1}
    for likeness in _LIKENESSES:
        left, new = _paired(left, new, likeness, moved)
    now = {unit.name: (file, unit) for file, unit in new if unit.name}
    now_here = {(file.path, unit.name): (file, unit) for file, unit in new if unit.name}
    edits = [
        _edit(file, unit, now_here.get((file.path, unit.name or "")) or now.get(unit.name or ""))
        for file, unit in left
        if unit.name or unit.body not in helpers
    ]
    unread = (file for file in altered if None in (file.old, file.new) and not file.is_new)
    edits += [Edit(file, None, 1, file.is_gone) for file in unread]
    return TestEdits(files, tuple(edits), dict(moved), names, bool(new), bool(now))


def function_of(test_id: str) -> str:
    """Without the case of a parametrised test, or the number of a repeated name."""
    return re.sub(r"(?<=\w)\[.*\]$", "", re.sub(r" #\d+$", "", test_id), flags=re.DOTALL)


def _units(files: list[Changed]) -> tuple[list[_Placed], list[_Placed]]:
    before: list[_Placed] = []
    after: list[_Placed] = []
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
    old: list[_Placed],
    new: list[_Placed],
    likeness: Callable[[Changed, Unit], Hashable],
    moved: dict[str, set[str]],
) -> tuple[list[_Placed], list[_Placed]]:
    """What is left of each side, once every old unit that is kept has found the one to keep it."""
    free: dict[Hashable, list[_Placed]] = defaultdict(list)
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


def _edit(file: Changed, unit: Unit, now: _Placed | None) -> Edit:
    if now:
        return Edit(now[0], unit.name, now[1].line, gone=False, focused="only" in now[1].guards)
    line = unit.line if unit.name else file.first_difference
    text = unit.body[0] if unit.name is None and len(unit.body) == 1 else ""
    return Edit(file, unit.name, line, gone=bool(unit.name) or file.is_gone, text=text)


def _words(lines: Iterable[str]) -> set[str]:
    return {word for line in lines for word in re.findall(r"\w+", line)}
