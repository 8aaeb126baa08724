"""What a viewer shows: rows of cleaned text, with looks that the theme turns into styles."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from deck.core.text import clean

Span = tuple[int, int, str]  # start, end, look
Part = tuple[str, str]  # text, look

_UNUSUAL = re.compile(r"\t|\n|[^\t\n -~]+")
# Ordinary in prose, but in code they make two names look alike or carry a hidden payload.
_BLANK = re.compile(
    "[\xad\u034f\u115f\u1160\u180e\u200c\u200d\u2061-\u2064\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)


class Row(NamedTuple):
    text: str = ""
    spans: tuple[Span, ...] = ()
    gutter: tuple[Part, ...] = ()  # stays put when the text is scrolled sideways
    look: str = ""  # of the whole row


class Document:
    """A few rows in hand. Larger documents override all of this."""

    def __init__(self, rows: Sequence[Row] = ()) -> None:
        self._rows = rows

    @property
    def height(self) -> int:
        return len(self._rows)

    def row(self, index: int) -> Row:
        return self._rows[index]

    def texts_around(self, index: int) -> tuple[int, list[str]]:
        """For searching, from any thread: a page of texts, and the index of its first row."""
        return 0, [row.text for row in self._rows]

    def catch_up(self) -> None:
        """Block until `height` is final."""


def notice(*lines: str, look: str = "muted") -> Document:
    return Document([joined([(line, look)])._replace(gutter=((" ", ""),)) for line in lines])


def joined(parts: Iterable[Part]) -> Row:
    text, spans = "", []
    for part, look in parts:
        spans.append((len(text), len(text) + len(part), look))
        text += part
    return displayed(text, spans)


def displayed(text: str, spans: Iterable[Span] = (), *, tab: int = 4, code: bool = True) -> Row:
    """Clean foreign text and expand its tabs. What is spelled out gets a look of its own."""
    if text.isascii() and text.isprintable():
        return Row(text, tuple(spans))
    pieces: list[str] = []
    escapes: list[Span] = []
    ends, growths = [0], [0]
    column = 0
    for found in _UNUSUAL.finditer(text):
        pieces.append(text[ends[-1] : found.start()])
        column += len(pieces[-1])
        if found[0] == "\t":
            shown = " " * (tab - column % tab)
        elif (shown := _spelled(found[0], code)) != found[0]:
            start = found.start() + growths[-1]
            escapes.append((start, start + len(shown), "escape"))
        pieces.append(shown)
        column += cell_len(shown)
        ends.append(found.end())
        growths.append(growths[-1] + len(shown) - len(found[0]))

    def moved(offset: int) -> int:
        return offset + growths[bisect_right(ends, offset) - 1]

    kept = [(moved(start), moved(end), look) for start, end, look in spans]
    return Row("".join(pieces) + text[ends[-1] :], (*kept, *escapes))


def byte_size(size: int) -> str:
    return "1 byte" if size == 1 else f"{size:,} bytes"


def _spelled(text: str, code: bool) -> str:
    text = clean(text).replace("\n", "\\n")
    return _BLANK.sub(lambda found: ascii(found[0])[1:-1], text) if code else text
