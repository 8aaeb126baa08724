"""Every key, on one small screen."""

from itertools import groupby, zip_longest
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.events import Resize
from textual.screen import ModalScreen

from deck.ui.keys import KEYS, VIEWER_HELP
from deck.ui.views.ink import ACCENT, BLANK, cell, heading, ink, line, paragraphs
from deck.ui.widgets.lines import Page

_TWO_COLUMNS = 70


class HelpDialog(ModalScreen[None]):
    BINDINGS: ClassVar = [
        Binding("escape,q,question_mark,enter", "dismiss", show=False),
        Binding("j", "step(1)", show=False),
        Binding("k", "step(-1)", show=False),
    ]

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as frame:
            frame.border_title, frame.border_subtitle = ink("Keys"), ink("esc closes")
            yield Page()

    def on_mount(self) -> None:
        self.query_one(Page).show(_page)

    def on_resize(self, event: Resize) -> None:
        self.query_one(Page).styles.max_height = max(event.size.height - 3, 1)

    def action_step(self, lines: int) -> None:
        self.query_one(Page).step(lines)


def _page(width: int) -> list[Content]:
    sections = {
        name: [heading(name), *(_entry(key.shown, key.help) for key in keys)]
        for name, keys in groupby(KEYS, key=lambda key: key.section)
    }
    viewer = [heading("In a diff or log"), *(_entry(*pair) for pair in VIEWER_HELP)]
    deck = [*sections["Deck"], _entry("ctrl+p", "Command palette")]
    move = [*sections["Move"], _entry("1 … 7", "A tab by its place")]
    columns = paragraphs(move, viewer), paragraphs(sections["Review"], deck)
    if width < _TWO_COLUMNS:
        return paragraphs(*columns)
    return [
        line(cell(left, width // 2), right)
        for left, right in zip_longest(*columns, fillvalue=BLANK)
    ]


def _entry(key: str, text: str) -> Content:
    return line(cell(ink(key, f"bold {ACCENT}"), 8), ink(text))
