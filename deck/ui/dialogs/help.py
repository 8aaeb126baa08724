"""Every key."""

from itertools import groupby, zip_longest

from textual.content import Content

from deck.core.keys import VIEWER_HELP
from deck.ui.dialogs.page import PageDialog
from deck.ui.rebinding import keymap
from deck.ui.views.ink import ACCENT, BLANK, cell, heading, ink, line, paragraphs

_TWO_COLUMNS = 70


class HelpDialog(PageDialog):
    def __init__(self) -> None:
        super().__init__("Keys", _page)


def _page(width: int) -> list[Content]:
    sections = {
        name: [heading(name), *(_entry(key.shown, key.help) for key in keys)]
        for name, keys in groupby(keymap().table(), key=lambda key: key.section)
    }
    viewer = [heading("In a diff or log"), *(_entry(*pair) for pair in VIEWER_HELP)]
    deck = [*sections["Deck"], _entry("ctrl+p", "Command palette")]
    move = [*sections["Move"], _entry("1 … 8", "A tab by its place")]
    columns = paragraphs(move, viewer, sections["Weave"]), paragraphs(sections["Review"], deck)
    if width < _TWO_COLUMNS:
        return paragraphs(*columns)
    return [
        line(cell(left, width // 2), right)
        for left, right in zip_longest(*columns, fillvalue=BLANK)
    ]


def _entry(key: str, text: str) -> Content:
    return line(cell(ink(key, f"bold {ACCENT}"), 8), ink(text))
