"""The queue's marks, and the two acts on a weave: starting one, and dropping an item."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING

from textual.content import Content

from deck.core.diagnostics import DeckError
from deck.core.runs import RunKey, Summary
from deck.core.text import clean
from deck.ui.background import in_background
from deck.ui.layout import Layout
from deck.ui.views import queue

if TYPE_CHECKING:
    from deck.core.merging import Candidate
    from deck.review.desk import Desk

_READ_ONLY = "This deck is read-only. Start it without --read-only to act."
Draw = Callable[[queue.Row, int], Content]


class Weaving:
    def __init__(self, screen: Layout, desk: Callable[[], Desk]) -> None:
        self._screen, self._desk = screen, desk
        self._marked: dict[RunKey, None] = {}
        self._started: RunKey | None = None  # to be selected once it is in the queue
        self._asking = False

    def keys(self, place: str) -> list[tuple[str, str]]:
        """For the footer, ahead of the run's own."""
        if place == "queue" and self._marked:
            return [("w", f"weave {len(self._marked)}"), ("space", "mark"), ("esc", "unmark")]
        item = self._screen.pane.item_in_view if place == "weave" else None
        own = [("d", "its diff")] if item and item.change else []
        return own + ([("D", "drop")] if item and not self._why_not_drop() else [])

    def drawing(self, draw: Draw) -> Draw:
        """The marks get a column only while there are any."""

        def with_marks(row: queue.Row, width: int) -> Content:
            if not (self._marked and isinstance(row, Summary)):
                return draw(row, width)
            from deck.ui.views import weave

            return weave.marked(draw(row, width - 2), row.key in self._marked)

        return with_marks if self._marked else draw

    def follow(self, runs: Iterable[Summary]) -> None:
        """After the queue is drawn. A mark goes when its request closes."""
        if not (self._marked or self._started):
            return
        rows = {run.key: run for run in runs}
        self._marked = {k: None for k in self._marked if k in rows and not _why_not_mark(rows[k])}
        self._screen.queue.update()
        if (key := self._started) and key in rows:
            self._started, screen = None, self._screen
            if screen.is_current and not screen.in_detail:
                screen.queue.select(key)
                screen.pane.open("weave")

    def mark(self) -> None:
        screen, row = self._screen, self._screen.queue.selected
        if not isinstance(row, Summary):
            screen.notice.say("Select a request first.")
        elif reason := _READ_ONLY if self._desk().read_only else _why_not_mark(row):
            screen.notice.say(reason)
        else:
            if self._marked.pop(row.key, True):
                self._marked[row.key] = None
            screen.queue.step(1)
            screen.show_queue()

    def unmark(self) -> bool:
        """Says whether there were marks."""
        had, self._marked = bool(self._marked), {}
        self._screen.show_queue()
        return had

    def weave(self) -> None:
        if len(self._marked) < 2:
            self._screen.notice.say("Mark two requests or more first, with space in the queue.")
        elif not self._asking:
            self._asking = True
            read = partial(self._desk().weavable, list(self._marked))
            in_background(self._screen, read, self._confirm, self._failed)

    def drop(self) -> None:
        from deck.ui.dialogs.weaving import DropDialog

        screen = self._screen
        detail, item = screen.pane.detail, screen.pane.item_in_view
        if reason := self._why_not_drop():
            screen.notice.say(reason)
        elif detail and detail.weave and item:
            work = partial(self._desk().drop, detail.summary.key, item.name)
            said = partial(screen.notify, clean(f"Dropped {item.name}."), markup=False)
            act = partial(in_background, screen, work, lambda _: said(), self._failed)
            screen.app.push_screen(DropDialog(detail.weave, item, act))

    def _why_not_drop(self) -> str | None:
        detail, item = self._screen.pane.detail, self._screen.pane.item_in_view
        if not (detail and detail.weave and item):
            return "Select an item first, in the Weave tab."
        if self._desk().read_only:
            return _READ_ONLY
        if not (detail.summary.waiting_on and detail.weave.makes_umbrella):
            return "This run has no open umbrella to drop it from."
        if item.status == "merged" or (item.aside and not item.woven):
            return "This item is not in the umbrella."
        return None

    def _confirm(self, seen: dict[RunKey, Candidate]) -> None:
        from deck.ui.dialogs.weaving import WeaveDialog

        def start() -> None:
            self._asking = True
            work = partial(self._desk().weave, seen)
            in_background(self._screen, work, self._began, self._failed)

        self._asking = False
        if self._screen.is_active:
            self._screen.app.push_screen(WeaveDialog(list(seen.values()), start))

    def _began(self, key: RunKey) -> None:
        self._started, self._asking = key, False
        self.unmark()

    def _failed(self, refusal: DeckError) -> None:
        self._asking = False
        self._screen.notice.say(refusal.diagnostic.advice[:600])


def _why_not_mark(run: Summary) -> str | None:
    if run.view_only:
        return "This run is view-only: deck shows what it reports, and cannot act on it."
    return None if run.is_request and run.waiting_on else "Only an open request can be woven."
