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
        self._write = write
        self.page = Page()
        self._frame = Vertical(self.page, classes="dialog")
        self._frame.border_title = ink(title)

    def compose(self) -> ComposeResult:
        yield self._frame

    def on_mount(self) -> None:
        self.page.show(self._write)
        self.watch(self.page, "show_vertical_scrollbar", self._say_if_it_scrolls)

    def _say_if_it_scrolls(self, scrolls: bool) -> None:
        self._frame.border_subtitle = ink(f"{'↑↓ more to read · ' * scrolls}esc closes")

    def on_resize(self, event: Resize) -> None:
        self.page.styles.max_height = max(event.size.height - 3, 1)

    def action_step(self, lines: int) -> None:
        self.page.step(lines)

    def show_refusal(self, refusal: DeckError) -> None:
        self.page.show(lambda width: prose(f"✗ {refusal.diagnostic.advice}", width, BAD))
