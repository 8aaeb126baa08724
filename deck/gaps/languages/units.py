"""The units that test code is compared by, and the rule for when one checks all that another does.

A unit's body has a line for each statement, nested ones included. A line is its tokens joined by
spaces, after a first word that stands for the statements around it. So an assertion that moves
into an `if` or a `try` is no longer the same line.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from deck.gaps.changed_file import NumberedLine

TOP = "-"  # the first word of a line that is inside no other statement
FOCUS = "only"  # the mark of a test that makes the runner skip the others
UNREPORTED = "unreported:"  # starts a mark that a report does not show as a skip
SKIPPED_LINE = "skipped:"  # starts a line that the runner passes over, in a test that still runs
MOCKS = re.compile(
    r"(?<!\S)(patch|monkeypatch|mocker|setattr|spyOn|stub|doMock|unstable_mockModule"
    r"|mock(Implementation|ReturnValue|ResolvedValue)\w*|sys \. modules|require \. cache"
    r"|(jest|vi) \. mock|mock \. (method|module))(?!\S)"
)
_LEAVES = re.compile(
    r"(?<!\S)(return|continue|break|goto|yield|except|catch|recover|_?exit|Exit|Goexit"
    r"|SkipTest|macro_rules!)(?!\S)"
)
_ASSIGNMENT = re.compile(r"(?:(?:let|mut|const|var) )*([\w ,.*()\[\]{}:'\"]+?) [-+*/|&:]?= ")
_DEFINITION = re.compile(r"(?:async )?(function|fn|def|class|import|from|use|del) ([^(]*)")
_MAX_INSERTED = 200

# `automatic` code runs without being named, as a hook or a statement at the top of a file does.
UnitKind = Literal["test", "doctest", "support", "automatic", "import"]


@dataclass(frozen=True, slots=True)
class CodeUnit:
    """One test, or one piece of support code, without its layout, comments and messages."""

    name: str | None  # None for support code: a helper, a constant or test data
    line: int
    body: tuple[str, ...]  # of an import: the module, and the name in that module
    signature: str = ""  # its arguments and decorators
    cases: frozenset[str] = frozenset()  # a parametrised test's cases, or a table's rows
    skip_marks: frozenset[str] = frozenset()  # such as skip and xfail, including its class's
    kind: UnitKind = "support"
    defines: str = ""  # the name that support code or an import binds
    scope: tuple[str, ...] = ()  # the classes, suites or modules around it
    decides_outcome: bool = False  # it can make the runner pass whatever the tests do

    def is_covered_by(self, other: "CodeUnit") -> bool:
        """Return whether `other` checks everything that this unit does. It may check more."""
        return (
            (self.name is None) == (other.name is None)
            and self.signature == other.signature
            and self.cases <= other.cases
            and other.skip_marks <= self.skip_marks
            and other.decides_outcome <= self.decides_outcome
            and _only_gains_checks(self.body, other.body, is_test=self.name is not None)
        )

    def marks_gained_in(self, other: "CodeUnit") -> frozenset[str]:
        """Return the skip marks that `other`, a later version of this test, has gained."""
        lines = {SKIPPED_LINE + line for line in self.body} - set(self.body)
        partly = {UNREPORTED} if lines.intersection(other.body) else set()
        return other.skip_marks - self.skip_marks | partly


class InlinePart(NamedTuple):
    """Test code in a source file, or the place where it would go if the range is empty."""

    # The scopes around it, and then what it is. The end of a scope has "" there.
    key: tuple[str, ...]
    start: int
    end: int
    units: tuple[CodeUnit, ...] = ()
    is_documentation: bool = False


def doctest_name(item: str) -> str:
    return f"{item} (doctest)"


def import_unit(line: int, name: str, module: str, original: str = "") -> CodeUnit:
    """Return the unit for `name`, which is `original` in `module`, or else the module itself."""
    return CodeUnit(None, line, (module, original), kind="import", defines=name)


def line_units(lines: Iterable[NumberedLine]) -> list[CodeUnit]:
    """Return one unnamed unit for each line that is not blank, for text that deck cannot parse."""
    normalised = ((line.number, " ".join(line.text.split())) for line in lines)
    return [CodeUnit(None, number, (text,)) for number, text in normalised if text]


def _only_gains_checks(old: Sequence[str], new: Sequence[str], *, is_test: bool) -> bool:
    """Return whether `new` has every line of `old`, and none that can stop or fool one of them."""
    if old == new:
        return True
    at, inserted = 0, []
    for line in new:
        if at < len(old) and line == old[at]:
            at += 1
        elif at < len(old) or not is_test or not line.startswith(TOP):
            inserted.append((at, line))
        elif _DEFINITION.match(line, 2) and line.split(" ")[1] in ("function", "fn"):
            inserted.append((0, line))  # It is in scope from the start of the test.
    if at < len(old):
        return False
    if is_test:  # After the last old line, only a loop's next turn is left to affect.
        contexts = {line.partition(" ")[0] for line in old}
        inserted = [e for e in inserted if e[0] < len(old) or e[1].partition(" ")[0] in contexts]
    return len(inserted) <= _MAX_INSERTED and not any(
        _LEAVES.search(line) or MOCKS.search(line) or _rebinds(line, old[at:])
        for at, line in inserted
    )


def _rebinds(line: str, later: Sequence[str]) -> bool:
    """Return whether a line changes a name that one of the `later` lines goes on to read."""
    text = line.partition(" ")[2]
    definition = _DEFINITION.match(text)
    names = set(re.findall(r"\w+", definition[2])) if definition else _assigned(text)[0]
    for each in later:
        if not names:
            break
        text = each.partition(" ")[2]
        assigned, value = _assigned(text)
        is_plain = "." not in text.removesuffix(value) and "[" not in text.removesuffix(value)
        if names.intersection((value if is_plain else text).split(" ")):
            return True
        names -= assigned
    return False


def _assigned(text: str) -> tuple[set[str], str]:
    """Return the names that a statement assigns to, and the rest of the statement."""
    match = _ASSIGNMENT.match(text[:400])
    is_header = text.startswith(("if ", "for ", "with ", "switch ", "while "))
    if not match or is_header or match[1].count("(") != match[1].count(")"):
        return set(), text
    return {each for each in match[1].split(" ") if each.isidentifier()} - {"_"}, text[
        match.end() :
    ]
