"""A dialog that is only read."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.events import Resize
from textual.screen import ModalScreen

from deck.core.diagnostics import DeckError
from deck.ui.views.ink import BAD, ink, prose
from deck.ui.widgets.lines import Page


class PageDialog(ModalScreen[None]):
    BINDINGS: ClassVar = [
        Binding("escape,q,question_mark,enter", "dismiss", show=False),
        Binding("j", "step(1)", show=False, id="step(1)"),
        Binding("k", "step(-1)", show=False, id="step(-1)"),
        Binding("ctrl+d", "step(10)", show=False),
        Binding("ctrl+u", "step(-10)", show=False),
        Binding("g", "step(-100000)", show=False),
        Binding("G", "step(100000)", show=False),
    ]

    def __init__(self, title: str, write: Callable[[int], Sequence[Content]]) -> None:
        super().__init__()
        self._heading, self._write = title, write
        self.page = Page()

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as frame:
            frame.border_title, frame.border_subtitle = (
                ink(self._heading),
                ink("j k scroll · esc closes"),
            )
            yield self.page

    def on_mount(self) -> None:
        self.page.show(self._write)

    def on_resize(self, event: Resize) -> None:
        self.page.styles.max_height = max(event.size.height - 3, 1)

    def action_step(self, lines: int) -> None:
        self.page.step(lines)

    def show_refusal(self, refusal: DeckError) -> None:
        self.page.show(lambda width: prose(f"✗ {refusal.diagnostic.advice}", width, BAD))
