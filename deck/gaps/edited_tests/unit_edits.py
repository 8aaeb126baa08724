"""Matches the old tests and helpers with the new ones, to find those that were edited or removed.

A test that only moved, was renamed or gained checks does not count as edited.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from deck.gaps.changed_file import ChangedFile
from deck.gaps.edited_tests.shadowing import shadowing_units
from deck.gaps.languages import can_parse, units_of
from deck.gaps.languages.units import FOCUS, TOP, CodeUnit, doctest_name, line_units

MAX_PARSED = 4 << 20  # characters, old and new together. The rest is compared by line.
_MAX_CANDIDATES = 100  # similar units that are searched for one match
GO_SUBTEST = re.compile(r"^([^\s:]+::(?:Test|Fuzz)\w*)/\S*$")
_DOCTEST_ID = re.compile(r"(\w+)(?:<[^<>]*>|\.rs)?(?: - compile)?$")
_PLACEHOLDER = re.compile(r"%[sdifjop#$]|\$\{[^}]*\}|\$[\w.]+")  # in a name that rows fill in
_FileUnit = tuple[ChangedFile, CodeUnit]
# Units are matched by each key in turn. Those that stayed in place are matched first, so that an
# existing copy of a deleted test is not mistaken for that test.
_MATCH_KEYS: tuple[Callable[[ChangedFile, CodeUnit], Hashable], ...] = (
    lambda file, unit: (file.path, unit.name, unit.body),
    lambda file, unit: (file.path, unit.name, unit.body[:1]),
    lambda _, unit: (unit.name, unit.body),
    lambda _, unit: (unit.name is None, unit.body),
    lambda _, unit: (unit.name is None, unit.body[:1]),
    lambda file, unit: (file.path, unit.name or id(unit)),
)


class FileUnits(NamedTuple):
    """A file with the units of its old and its new text."""

    file: ChangedFile
    old: Sequence[CodeUnit]
    new: Sequence[CodeUnit]


@dataclass(frozen=True, eq=False)
class UnitEdit:
    """A test or a piece of support code that was edited or removed."""

    file: ChangedFile
    name: str | None  # None for a helper, a constant or test data
    line: int  # in the new text, unless the test was removed
    removed: bool
    text: str = ""  # the old line, in a file that deck cannot parse
    focused: bool = False  # it is marked `.only`, which skips the others
    skip_marks: frozenset[str] = frozenset()  # the others that it gained
    is_doctest: bool = False
    drops_tests: bool = False  # support code that only lost rows, or stopped declaring tests


@dataclass(frozen=True)
class TestEdits:
    """Everything that a change does to the test files."""

    __test__ = False

    files: tuple[ChangedFile, ...] = ()
    edits: tuple[UnitEdit, ...] = ()
    moved: Mapping[str, set[str]] = field(default_factory=dict)  # a test's old name -> new names
    names: frozenset[str] = frozenset()  # of the tests in these files, before or after
    may_add_tests: bool = False  # there is new code that could be a test
    adds_tests: bool = False  # there is a new test that deck parsed
    adds_setup: bool = False  # there is new code that runs before an old test or inside it
    inline: frozenset[str] = frozenset()  # the paths of the source files among `files`
    relocated: frozenset[str] = frozenset()  # the paths that unedited tests moved from and to

    def name_of(self, test_id: str) -> str:
        """Return a test's name in its file. Some runners put suite names before it in the id."""
        with_case, without_case = re.sub(r" #\d+$", "", test_id), function_of(test_id)
        if self.names:
            for name in _possible_names(with_case, without_case):
                if name in self.names:
                    return name
            for name, pieces in self._templates:
                if _fills_in(pieces, with_case):
                    return name
        return without_case.rpartition("::")[2]

    @cached_property
    def _templates(self) -> list[tuple[str, list[str]]]:
        """The names with placeholders, each with the text between them, the most exact first."""
        split = ((name, _PLACEHOLDER.split(name)) for name in sorted(self.names))
        found = [each for each in split if each[1][1:] and "".join(each[1]).strip()]
        return sorted(found, key=lambda each: -len("".join(each[1])))[:_MAX_CANDIDATES]

    def lines_with(self, name: str) -> list[UnitEdit]:
        """Return up to three edited lines that contain `name`."""
        return list(islice((edit for edit in self.edits if name in edit.text), 3))

    @cached_property
    def added_lines(self) -> set[str]:
        """The added lines of all the files, with whitespace normalised."""
        return {" ".join(line.text.split()) for file in self.files for line in file.added}

    @cached_property
    def only_adds_tests(self) -> bool:
        """Whether tests were added, none was edited, and lines such as imports only grew."""
        if self.edits or self.adds_setup or not self.adds_tests:
            return False
        return all(
            can_parse(file.path) and _words(e.text for e in file.removed) <= _words(file.lines)
            for file in self.files
            if not file.is_new and file.path not in self.inline
        )


def edits_of(
    files: Iterable[ChangedFile],
    inline: Sequence[FileUnits] = (),
    renames: Mapping[str, str] | None = None,
) -> TestEdits:
    """Compare the old and new text of changed test files. An unreadable file counts as edited.

    `inline` has the tests of source files. The old text already has the new names of `renames`.
    """
    files = tuple(files)
    edited = [file for file in files if file.change.old_blob != file.change.new_blob]
    # A file's name alone can keep its tests from running.
    moved = [f for f in files if f.change.old_blob == f.change.new_blob and can_parse(f.path)]
    split = [*_units([*edited, *moved]), *inline]
    matches = _match_units(split)
    edits = [*_uncovered_edits(split, matches), *_shadowing_edits(split, matches)]
    unreadable = (file for file in edited if None in (file.old, file.new) and not file.is_new)
    edits += [
        UnitEdit(file, None, 1, file.is_deleted)
        for file in unreadable
        if "__pycache__/" not in file.path
    ]
    successors = dict(matches.moved)
    for old, new in (renames or {}).items():
        for before, after in ((old, new), (doctest_name(old), doctest_name(new))):
            if after in matches.names:
                successors[before] = {after, *successors.get(after, ())}
    added = [unit for _, unit in matches.new if unit.kind != "doctest"]
    return TestEdits(
        files=(*files, *(each.file for each in inline)),
        edits=tuple(edits),
        moved=successors,
        names=matches.names.union(successors),
        may_add_tests=bool(added),
        adds_tests=any(unit.name for unit in added),
        adds_setup=matches.has_insertions or any(unit.kind == "automatic" for unit in added),
        inline=frozenset(each.file.path for each in inline),
        relocated=frozenset(matches.relocated - {edit.file.path for edit in edits}),
    )


def function_of(test_id: str) -> str:
    """Return a test id without its case or subtest, or the number of a repeated name."""
    test_id = GO_SUBTEST.sub(r"\1", re.sub(r" #\d+$", "", test_id))
    return re.sub(r"(?<=\w)\[.*\]$", "", test_id, flags=re.DOTALL)


def _possible_names(with_case: str, without_case: str) -> Iterator[str]:
    """Yield the names that a test with this id could have in its file, the likeliest first."""
    is_rust = ".rs::" in with_case
    if "::doc::" not in with_case:
        for text in (with_case, without_case):
            yield from (text[start.end() :] for start in re.finditer(r"^|::| ", text))
    if is_rust:  # rstest makes a module of a test, with a function for each case.
        yield from with_case.split("::")[-2:-1]
    elif match := _DOCTEST_ID.search(with_case[-200:]):
        yield doctest_name(match[1])


def _fills_in(pieces: list[str], test_id: str) -> bool:
    """Return whether an id ends with these pieces of a name, with any text between them."""
    at = 0
    for piece in pieces[:-1]:
        if (found := test_id.find(piece, at)) < 0:
            return False
        at = found + len(piece)
    return test_id[at:].endswith(pieces[-1])


def _uncovered_edits(split: Sequence[FileUnits], matches: "_Matches") -> Iterator[UnitEdit]:
    """Yield an edit for each old unit that no new one covers, unless nothing depended on it."""
    if not matches.uncovered:
        return
    in_use = _words(each.file.new or "" for each in split)
    support = {(file.path, unit.body): unit for file, unit in matches.new if not unit.name}
    for file, unit, edited in matches.uncovered:
        is_doctest = unit.kind == "doctest"
        if is_doctest and "ignore" in unit.skip_marks:
            continue
        if edited:
            marks = unit.marks_gained_in(edited[1])
            edit = UnitEdit(edited[0], unit.name, edited[1].line, False, focused=FOCUS in marks)
            yield replace(edit, skip_marks=marks - {FOCUS}, is_doctest=is_doctest)
        elif unit.name:
            yield UnitEdit(file, unit.name, unit.line, removed=True, is_doctest=is_doctest)
        elif not (unit.kind == "support" and unit.defines and unit.defines not in in_use) or (
            unit.scope and not file.path.endswith(".rs")  # A base class may call a method.
        ):
            later = support.get((file.path, unit.body))
            drops_tests = later.cases <= unit.cases if later else unit.kind == "automatic"
            text = (
                unit.body[0]
                if len(unit.body) == 1 and not unit.body[0].startswith(f"{TOP} ")
                else ""
            )
            line = later.line if later else file.first_difference
            yield UnitEdit(file, None, line, file.is_deleted, text, drops_tests=drops_tests)


def _shadowing_edits(split: Sequence[FileUnits], matches: "_Matches") -> Iterator[UnitEdit]:
    added: dict[str, list[CodeUnit]] = defaultdict(list)
    for file, unit in matches.new:
        if not unit.name:
            added[file.path].append(unit)
    edited = {unit.defines for _, unit, _ in matches.uncovered}
    fresh = {unit.defines for units in added.values() for unit in units} - edited
    for each in split:
        for unit in shadowing_units(each.old, each.new, added[each.file.path], fresh):
            yield UnitEdit(each.file, None, unit.line, removed=False)


def _words(lines: Iterable[str]) -> set[str]:
    return {word for line in lines for word in re.findall(r"\w+", line)}


class _Matches(NamedTuple):
    """The result of matching old units with new ones."""

    # Old units that no new unit covers, each with its edited version if it has one.
    uncovered: list[tuple[ChangedFile, CodeUnit, _FileUnit | None]]
    new: list[_FileUnit]  # new units that cover no old one
    moved: dict[str, set[str]]  # a test's old name -> its new names
    names: frozenset[str]  # of the tests on both sides
    relocated: set[str]
    has_insertions: bool


def _match_units(split: Sequence[FileUnits]) -> _Matches:
    unmatched = [(e.file, unit) for e in split for unit in e.old if unit.kind != "import"]
    new = [(e.file, unit) for e in split for unit in e.new if unit.kind != "import"]
    names = frozenset(unit.name for _, unit in (*unmatched, *new) if unit.name)
    # When two files are merged, one copy of a helper that both had is enough.
    helpers = {_content(unit) for _, unit in new if not unit.name and len(unit.body) > 1}
    pairs: list[tuple[_FileUnit, _FileUnit]] = []
    for key in _MATCH_KEYS:
        unmatched, new = _match_by(unmatched, new, key, pairs)
    moved: dict[str, set[str]] = defaultdict(set)
    relocated = set()
    for (file, unit), (new_file, other) in pairs:
        if unit.name and other.name:
            moved[unit.name].add(other.name)
            relocated |= set() if file is new_file else {file.path, new_file.path}
    # A row that is added to a constant may be part of what an old test expects.
    has_insertions = any(
        b.body[: len(a.body)] != a.body or (not a.name and a.cases != b.cases)
        for (_, a), (_, b) in pairs
    )
    by_name = {unit.name: (file, unit) for file, unit in new if unit.name}
    by_place = {(file.path, unit.name): (file, unit) for file, unit in new if unit.name}
    for (path, name), successor in _renamed_and_edited(unmatched, new, by_name).items():
        by_place[path, name] = successor
        moved[name].add(successor[1].name or name)
    uncovered = [
        (file, unit, by_place.get((file.path, unit.name or "")) or by_name.get(unit.name or ""))
        for file, unit in unmatched
        if unit.name or _content(unit) not in helpers
    ]
    return _Matches(uncovered, new, dict(moved), names, relocated, has_insertions)


def _content(unit: CodeUnit) -> Hashable:
    return unit.body, unit.signature, unit.cases


def _units(files: list[ChangedFile]) -> Iterator[FileUnits]:
    """Split each file into units, or into changed lines if either side cannot be parsed."""
    budget = MAX_PARSED
    for file in files:
        old, new = file.old or "", file.new or ""
        if can_parse(file.path) and len(old) + len(new) <= budget:
            budget -= len(old) + len(new)
            before, after = units_of(file.change.old_path, old), units_of(file.path, new)
            if before is not None and after is not None:
                yield FileUnits(file, before, after)
                continue
        yield FileUnits(file, line_units(file.removed), line_units(file.added))


def _match_by(
    old: list[_FileUnit],
    new: list[_FileUnit],
    key: Callable[[ChangedFile, CodeUnit], Hashable],
    pairs: list[tuple[_FileUnit, _FileUnit]],
) -> tuple[list[_FileUnit], list[_FileUnit]]:
    """Match units that have the same key. Add them to `pairs`, and return the unmatched."""
    available: dict[Hashable, list[_FileUnit]] = defaultdict(list)
    for file_unit in reversed(new if old else []):
        available[key(*file_unit)].append(file_unit)
    unmatched, taken = [], set()
    for file, unit in old:
        candidates = available.get(key(file, unit), [])
        indexes = range(len(candidates) - 1, max(len(candidates) - _MAX_CANDIDATES, 0) - 1, -1)
        at = next((at for at in indexes if unit.is_covered_by(candidates[at][1])), None)
        if at is None:
            unmatched.append((file, unit))
            continue
        other = candidates.pop(at)
        taken.add(id(other[1]))
        pairs.append(((file, unit), other))
    return unmatched, [file_unit for file_unit in new if id(file_unit[1]) not in taken]


def _renamed_and_edited(
    old: list[_FileUnit], new: list[_FileUnit], by_name: Collection[str]
) -> dict[tuple[str, str], _FileUnit]:
    """Find tests that were edited and slightly renamed, so that each counts as one edit."""
    before = {unit.name for _, unit in old}
    added: dict[str, dict[str, _FileUnit]] = defaultdict(dict)
    for file, unit in new:
        if unit.name and unit.name not in before and len(added[file.path]) < _MAX_CANDIDATES:
            added[file.path][unit.name.removeprefix("test")[:200]] = (file, unit)
    successors = {}
    missing = ((file.path, unit) for file, unit in old if unit.name and unit.name not in by_name)
    for path, unit in islice(missing, _MAX_CANDIDATES):
        name = unit.name or ""
        similar_names = get_close_matches(name.removeprefix("test")[:200], added[path], 3, 0.7)
        similar = (n for n in similar_names if _have_similar_bodies(unit, added[path][n][1]))
        if successor := next(similar, None):
            successors[path, name] = added[path].pop(successor)
    return successors


def _have_similar_bodies(unit: CodeUnit, other: CodeUnit) -> bool:
    """Compare the names and values in two bodies."""
    these, those = (_words(line.partition(" ")[2] for line in u.body) for u in (unit, other))
    return len(these & those) >= 0.6 * len(these | those)
