"""Finds text in a document, and the box that asks for it."""

import re
from collections.abc import Callable
from typing import ClassVar, NamedTuple

from textual.binding import Binding
from textual.message import Message
from textual.widgets import Input

from deck.core.text import one_line
from deck.ui.viewer.document import Document


class Match(NamedTuple):
    row: int
    offset: int
    wrapped: bool


def pattern_for(text: str) -> re.Pattern[str]:
    """Plain text, never a regular expression. Case matters only if it holds a capital."""
    return re.compile(re.escape(one_line(text)), re.IGNORECASE if text == text.lower() else 0)


def find(
    document: Document,
    pattern: re.Pattern[str],
    start: int,
    step: int,
    cancelled: Callable[[], bool],
) -> Match | None:
    """The first row that matches from `start` on, going round the end once. `step` is 1 or -1."""
    document.catch_up()
    height, at = document.height, start
    while abs(at - start) < height and not cancelled():
        first, texts = document.texts_around(at % height)
        inside = range(at % height - first, len(texts) if step > 0 else -1, step)
        for index in inside:
            if index < len(texts) and (found := pattern.search(texts[index])):
                return Match(first + index, found.start(), not 0 <= at < height)
        at += step * max(len(inside), 1)
    return None


class SearchBox(Input):
    BINDINGS: ClassVar = [Binding("escape", "close", "Close search")]

    class Closed(Message):
        pass

    def __init__(self) -> None:
        super().__init__(placeholder="Search for text, then press Enter", compact=True)
        self.select_on_focus = False
        self.cursor_blink = False

    def replace(self, text: str, start: int, end: int) -> None:
        """Pasted text is foreign too."""
        super().replace(one_line(text), start, end)

    def action_close(self) -> None:
        self.post_message(self.Closed())
