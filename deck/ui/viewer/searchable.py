"""Lines with a search box and a line that says how the search went."""

from dataclasses import dataclass
from typing import ClassVar, Self

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.message import Message
from textual.widgets import Input, Static
from textual.worker import get_current_worker

from deck.core.text import one_line
from deck.ui.viewer.document import Document
from deck.ui.viewer.lines import Lines
from deck.ui.viewer.search import Match, SearchBox, find, pattern_for


class Searchable(Vertical):
    BINDINGS: ClassVar = [
        # Priority moves the focus before the next key is routed, so that what is typed right after
        # the slash never reaches the app as commands.
        Binding("slash", "open_search", "Search", priority=True),
        Binding("n", "next_match(1)", "Next match", show=False),
        Binding("N", "next_match(-1)", "Previous match", show=False),
    ]

    @dataclass
    class Searched(Message, bubble=False):
        serial: int
        match: Match | None

    def __init__(self, lines: Lines, *, id: str | None, classes: str | None) -> None:
        super().__init__(id=id, classes=classes)
        self.lines = lines
        self._box = SearchBox()
        self._bar = Horizontal(Static("/"), self._box, classes="search-bar")
        self._bar.display = False
        self._outcome = Static(classes="search-outcome")
        self._outcome.display = False
        self._sought = ""
        self._serial = 0  # only the latest search may move the view

    def compose(self) -> ComposeResult:
        yield self.lines
        yield self._outcome
        yield self._bar

    def focus(self, scroll_visible: bool = True) -> Self:
        self.lines.focus(scroll_visible)
        return self

    def load(self, document: Document, *, keep_place: bool = False) -> None:
        self._serial += 1
        self._outcome.display = False
        self.lines.load(document, keep_place=keep_place)

    def search(self, text: str, start: int, step: int = 1) -> None:
        """An empty text ends the search."""
        self._serial += 1
        self._sought = one_line(text)
        self.lines.pattern = pattern = pattern_for(text) if text else None
        self.lines.refresh()
        if pattern is None:
            self._outcome.display = False
            return
        self._say("Searching…")
        document, serial = self.lines.document, self._serial

        def look() -> None:
            worker = get_current_worker()
            match = find(
                document,
                pattern,
                start,
                step,
                lambda: worker.is_cancelled or serial != self._serial,
            )
            self.post_message(self.Searched(serial, match))

        self.run_worker(look, group="search", thread=True)

    def on_searchable_searched(self, searched: Searched) -> None:
        if searched.serial != self._serial:
            return
        if searched.match is None:
            self._say("No match", missed=True)
            return
        self._say("Went round the end" if searched.match.wrapped else "n next · N previous")
        self.lines.reveal(searched.match.row, searched.match.offset)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """In the box, a slash is text."""
        return action != "open_search" or self.screen.focused is not self._box

    def action_open_search(self) -> None:
        self._outcome.display, self._bar.display = False, True
        self._box.value = ""
        self.screen.set_focus(self._box)

    def action_next_match(self, step: int) -> None:
        marked, start = self.lines.marked, self.lines.top
        if marked is not None and marked in self.lines.in_sight:
            start = marked + step
        self.search(self._sought, start, step)

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()

    def on_input_blurred(self, event: Input.Blurred) -> None:
        event.stop()
        self._bar.display = self.screen.focused is self._box

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self._close_box()
        self.search(event.value, self.lines.top)

    def on_search_box_closed(self, event: SearchBox.Closed) -> None:
        event.stop()
        self._close_box()
        self.search("", 0)

    def _close_box(self) -> None:
        self.screen.set_focus(self.lines)
        self._bar.display = False

    def _say(self, outcome: str, *, missed: bool = False) -> None:
        self._outcome.update(Content(f"{outcome}   /{self._sought}"))
        self._outcome.set_class(missed, "-missed")
        self._outcome.display = True
