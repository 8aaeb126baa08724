"""Keeps the detail pane on the selected row, and notices when a candidate moves under it."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from deck import pace
from deck.core.diagnostics import DeckError
from deck.core.runs import Detail, RunKey, Summary
from deck.core.text import one_line
from deck.ui.background import in_background
from deck.ui.views.ink import MUTED, ink, short
from deck.ui.views.queue import problem_page
from deck.ui.widgets.detail import DetailPane

if TYPE_CHECKING:
    from deck.review.desk import Desk

_AT_ONCE = 2  # for each source, so that one slow run holds up no other


class Reading:
    """The pane never holds a detail of any run but `run`, so keys may act on what it holds."""

    def __init__(
        self, pane: DetailPane, desk: Callable[[], "Desk"], changed: Callable[[], None]
    ) -> None:
        self._pane, self._desk, self._changed = pane, desk, changed
        self._under_way: set[RunKey] = set()
        self._due = False  # whether `run` has changed since its last read began
        self._first_heads: dict[RunKey, str] = {}
        self.run: Summary | None = None

    def follow(self, run: Summary | None, changed: frozenset[RunKey] = frozenset()) -> None:
        before, self.run = self.run, run
        if run is None:
            return
        if before is None or before.key != run.key:
            self._pane.say(lambda width: [ink("Reading…", MUTED)], Detail(run))
        if run != before or run.key in changed:
            self._due = True
            self._read_if_due()

    def earlier_head(self, detail: Detail) -> str | None:
        """The head that this run had when it was first on screen, if it has another now."""
        first = self._first_heads.get(detail.summary.key)
        return first if detail.merge and first != detail.merge.candidate.head else None

    def _read_if_due(self) -> None:
        """A held key passes many rows, and only the one that it stops at is worth reading."""
        if not (self.run and self._due) or (key := self.run.key) in self._under_way:
            return
        if sum(each.source == key.source for each in self._under_way) < _AT_ONCE:
            self._due = False
            self._under_way.add(key)
            arrived = partial(self._arrived, key)
            in_background(self._pane, partial(self._detail, key), arrived, arrived)

    def _detail(self, key: RunKey) -> Detail:
        pace.give_way()
        return self._desk().detail(key)

    def _arrived(self, key: RunKey, result: Detail | DeckError) -> None:
        self._under_way.remove(key)
        if self.run and self.run.key == key:
            if isinstance(result, DeckError):
                self._pane.say(partial(problem_page, result.diagnostic), Detail(self.run))
            else:
                self._notice_move(result)
                self._pane.show(result)
            self._changed()
        self._read_if_due()

    def _notice_move(self, detail: Detail) -> None:
        now = detail.merge.candidate if detail.merge else None
        shown = self._pane.detail
        was = shown.merge.candidate.head if shown and shown.merge else None
        if now and now.head:
            self._first_heads.setdefault(detail.summary.key, now.head)
            if was and was != now.head:
                text = (
                    f"{now.branch} moved while you were reading: {short(was)} → {short(now.head)}"
                )
                self._pane.notify(one_line(text), severity="warning", markup=False)
