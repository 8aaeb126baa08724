"""What a change does to the text of its tests: which are moved, altered or gone."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from deck.core.gaps.pairing import Placed, pair_units
from deck.core.gaps.texts import Changed
from deck.core.gaps.units import Unit, can_parse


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
    pairing = pair_units(altered)
    edits = [_edit(*each) for each in pairing.lost]
    unread = (file for file in altered if None in (file.old, file.new) and not file.is_new)
    edits += [
        Edit(file, None, 1, file.is_gone) for file in unread if "__pycache__/" not in file.path
    ]
    new = [unit.name for _, unit in pairing.new]
    return TestEdits(files, tuple(edits), pairing.moved, pairing.names, bool(new), any(new))


def function_of(test_id: str) -> str:
    """Without the case of a parametrised test, or the number of a repeated name."""
    return re.sub(r"(?<=\w)\[.*\]$", "", re.sub(r" #\d+$", "", test_id), flags=re.DOTALL)


def _edit(file: Changed, unit: Unit, now: Placed | None) -> Edit:
    if now:
        return Edit(now[0], unit.name, now[1].line, gone=False, focused="only" in now[1].guards)
    line = unit.line if unit.name else file.first_difference
    text = unit.body[0] if unit.name is None and len(unit.body) == 1 else ""
    return Edit(file, unit.name, line, gone=bool(unit.name) or file.is_gone, text=text)


def _words(lines: Iterable[str]) -> set[str]:
    return {word for line in lines for word in re.findall(r"\w+", line)}
