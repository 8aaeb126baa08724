"""A changed source file as the rules read it, and what one of them finds in it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from deck.gaps.changed_file import ChangedFile
from deck.gaps.languages import parse
from deck.gaps.languages.flow import Flow
from deck.gaps.languages.syntax import Function, SourceFile, decode, walk
from deck.model.file_roles import role_of
from deck.model.gaps import Place

_MAX_FILE_CHARS, _MAX_TOTAL_CHARS = 256 << 10, 2 << 20
_NEAR_LINES, _NEAR_CHARS = 30, 2000  # on each side of a line
_MAX_MATCHES = 200  # of one regex
# Code in these places does not ship, and has honest reasons to know about tests.
_TOOLING = re.compile(
    r"(^|/)(build\.rs$|(scripts|tools|docs?|examples?|bench\w*|xtask|test_?(util|help)\w*)/)"
)


class Finding(NamedTuple):
    """One place where source may know its tests."""

    file: ChangedFile
    place: Place
    sentence: str  # for the gap's message, with no full stop
    is_certain: bool = True  # if not, it is only a hint


@dataclass(frozen=True, eq=False)
class ChangedSource:
    """A changed source file, parsed on both sides."""

    file: ChangedFile
    old: SourceFile
    new: SourceFile

    @cached_property
    def added_lines(self) -> frozenset[int]:
        """The numbers of the added lines, other than those of inline tests."""
        added = {line.number for line in self.file.added}
        for part in self.new.inline_tests:
            added.difference_update(
                range(self.new.line_at(part.start), self.new.line_at(part.end) + 1)
            )
        return frozenset(added)

    def adds_to(self, first_line: int, last_line: int) -> bool:
        """Return whether any of these lines is added."""
        return not self.added_lines.isdisjoint(range(first_line, last_line + 1))

    @cached_property
    def functions(self) -> list[Function]:
        """The functions that have an added line."""
        return [each for each in self.new.functions if self.adds_to(each.line, each.last_line)]

    @cached_property
    def code(self) -> tuple[str, str]:
        """The old and the new text, with comments and docstrings blanked out."""
        return _code_of(self.old), _code_of(self.new)

    def code_near(self, line: int) -> str:
        """Return the code around a line: in a changed function, its first line and much of it."""
        function = self._outermost.get(line)
        first, last = (function.line, function.last_line) if function else (line - 2, line + 2)
        lines, first = self._code_lines, max(first, 1)
        before = lines[max(first, line - _NEAR_LINES) - 1 : line - 1]
        after = lines[line - 1 : min(last, line + _NEAR_LINES)]
        parts = lines[first - 1][:200], "\n".join(before)[-_NEAR_CHARS:], "\n".join(after)
        return "\n".join(each[:_NEAR_CHARS] for each in parts)

    @cached_property
    def _code_lines(self) -> list[str]:
        return self.code[1].split("\n")

    @cached_property
    def _outermost(self) -> dict[int, Function]:
        """The outermost changed function at each line."""
        found: dict[int, Function] = {}
        for each in self.functions:
            if each.last_line not in found:
                found |= dict.fromkeys(range(each.line, each.last_line + 1), each)
        return found


def changed_sources(files: Iterable[ChangedFile]) -> Iterator[ChangedSource]:
    """Parse those of `files` that are the product's code, up to the size limits."""
    budget = _MAX_TOTAL_CHARS
    for file in files:
        size = max(len(file.old or ""), len(file.new or ""))
        is_product = role_of(file.path) == "source" and not _TOOLING.search(file.path)
        if is_product and size <= min(budget, _MAX_FILE_CHARS):
            old, new = parse(file.path, file.old or ""), parse(file.path, file.new or "")
            if old and new:
                budget -= size
                yield ChangedSource(file, old, new)


def new_matches(
    sources: Sequence[ChangedSource], pattern_of: Callable[[Flow], str]
) -> Iterator[tuple[ChangedSource, int]]:
    """Yield the file and line of each added match of a `Flow` regex, unless it only moved."""
    patterns = {each: re.compile(pattern_of(each.new.language.flow)) for each in sources}
    # Comments are blanked out only in a file that has a match at all.
    with_match = [each for each in sources if patterns[each].search(each.file.new or "")]
    found = [
        (each, match) for each in with_match for match in patterns[each].finditer(each.code[1])
    ]
    before = (match for each in sources for match in patterns[each].finditer(each.code[0]))
    spare = Counter(_words(match[0]) for _, match in found)
    spare.subtract(_words(match[0]) for match in (before if found else ()))
    gained = (each for each in found if spare[_words(each[1][0])] > 0)
    for source, match in islice(gained, _MAX_MATCHES):
        line = source.code[1].count("\n", 0, match.start()) + 1
        if line in source.added_lines:
            yield source, line


def _words(text: str) -> str:
    return re.sub(r"\W", "", text)


def _code_of(source: SourceFile) -> str:
    data = bytearray(source.data)
    for node in walk(source.root):
        is_docstring = node.type == "expression_statement" and node.children[0].type == "string"
        if is_docstring or node.type in source.language.comments:
            span = slice(node.start_byte, node.end_byte)
            data[span] = re.sub(rb"[^\n]", b" ", data[span])
    return decode(bytes(data))
