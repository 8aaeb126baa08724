"""Syntax colours and changed words for one page of a patch."""

import contextlib
import difflib
import functools
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from deck.core.patch import ADDED, CONTEXT, HUNK, NO_NEWLINE, REMOVED
from deck.ui.viewer.document import Span

if TYPE_CHECKING:
    from pygments.lexer import Lexer

_LONGEST, _MOST_WORDS = 400, 120  # lexing and comparing can take more than linear time
_WORD = re.compile(r"\w+|\s+|.")
_LOOKS = {
    ("Comment",): "comment",
    ("Comment", "Preproc"): "keyword",
    ("Keyword",): "keyword",
    ("Keyword", "Type"): "type",
    ("Keyword", "Constant"): "number",
    ("Operator", "Word"): "keyword",
    ("Literal", "String"): "string",
    ("Literal", "Number"): "number",
    ("Name", "Function"): "name",
    ("Name", "Decorator"): "name",
    ("Name", "Tag"): "name",
    ("Name", "Attribute"): "name",
    ("Name", "Class"): "type",
    ("Name", "Builtin"): "type",
    ("Name", "Exception"): "type",
    ("Generic", "Heading"): "name",
    ("Generic", "Subheading"): "name",
}


def spans_for(path: str, kinds: Sequence[str], texts: Sequence[str]) -> list[list[Span]]:
    """The spans of each line."""
    spans: list[list[Span]] = [[] for _ in texts]
    name = PurePosixPath(path)
    if lexer := _lexer(f"file{name.suffix}" if name.suffix else name.name):
        for side in _sides(kinds):
            short = [texts[index] if len(texts[index]) <= _LONGEST else "" for index in side]
            # There are hundreds of lexers, and the fault of one should cost only the colours.
            with contextlib.suppress(Exception):
                for index, found in zip(side, _lexed(lexer, short), strict=False):
                    spans[index] = found
    for old, new in _pairs(kinds):
        if max(len(texts[old]), len(texts[new])) <= _LONGEST:
            removed, added = _changed_words(texts[old], texts[new])
            spans[old] += removed
            spans[new] += added
    return spans


@functools.lru_cache(maxsize=64)
def _lexer(name: str) -> "Lexer | None":
    from pygments.lexers import find_lexer_class, find_lexer_class_for_filename, get_all_lexers

    # Pygments' own search compiles every lexer's patterns, and scans the installed packages.
    pattern = f"*{PurePosixPath(name).suffix}"
    plain = [each[0] for each in get_all_lexers(plugins=False) if pattern in each[2]]
    found = find_lexer_class(plain[0]) if len(plain) == 1 else find_lexer_class_for_filename(name)
    return found() if found else None


def _sides(kinds: Sequence[str]) -> Iterator[list[int]]:
    """The old and the new text of each hunk, each of which is a stretch of real code."""
    for _, group in groupby(range(len(kinds)), key=lambda index: kinds[index] == HUNK):
        hunk = list(group)
        if any(kinds[index] == REMOVED for index in hunk):
            yield [index for index in hunk if kinds[index] in (REMOVED, CONTEXT)]
        yield [index for index in hunk if kinds[index] in (ADDED, CONTEXT)]


def _lexed(lexer: "Lexer", lines: Sequence[str]) -> Iterator[list[Span]]:
    """Only positions are taken from the lexer, so it cannot alter or drop text."""
    spans: list[Span] = []
    column = 0
    for _, token, value in lexer.get_tokens_unprocessed("".join(f"{line}\n" for line in lines)):
        look = _LOOKS.get(token[:2]) or _LOOKS.get(token[:1])
        for number, piece in enumerate(value.split("\n")):
            if number:
                yield spans
                spans, column = [], 0
            if look and piece:
                spans.append((column, column + len(piece), look))
            column += len(piece)


def _pairs(kinds: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Each removed line with the added line that takes its place."""
    removed: list[int] = []
    lines = (index for index, kind in enumerate(kinds) if kind != NO_NEWLINE)
    for kind, group in groupby(lines, key=lambda index: kinds[index]):
        run = list(group)
        if kind == ADDED:
            yield from zip(removed, run, strict=False)
        removed = run if kind == REMOVED else []


def _changed_words(old: str, new: str) -> tuple[list[Span], list[Span]]:
    """Nothing for lines that have little in common, where emphasis would only be noise."""
    before, after = _WORD.findall(old), _WORD.findall(new)
    if max(len(before), len(after)) > _MOST_WORDS:
        return [], []
    at_old, at_new = ([0, *accumulate(map(len, words))] for words in (before, after))
    removed: list[Span] = []
    added: list[Span] = []
    for action, a, b, c, d in difflib.SequenceMatcher(None, before, after).get_opcodes():
        if action != "equal":
            removed.append((at_old[a], at_old[b], "removed-word"))
            added.append((at_new[c], at_new[d], "added-word"))
    changed = sum(end - start for start, end, _ in removed + added)
    return (removed, added) if changed * 2 <= len(old.strip()) + len(new.strip()) else ([], [])
