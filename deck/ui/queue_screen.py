"""Keeps the main screen's panes in step with the review service's snapshots."""

import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from textual.widgets import Input

from deck.config.preferences import Preferences
from deck.model.diagnostics import Diagnostic
from deck.model.filters import parse_filter
from deck.model.queue import Queue, QueueSnapshot
from deck.model.runs import RunKey, Summary
from deck.review.listing import RunListing
from deck.sessions.rows import run_showing, with_sessions
from deck.ui.actions import ReviewActions
from deck.ui.background import SnapshotFeed, call_after_delay, call_from_thread, in_background
from deck.ui.batch_actions import BatchActions
from deck.ui.detail_loader import DetailLoader
from deck.ui.gate_focus import GateFocus
from deck.ui.key_guard import KeyGuard
from deck.ui.keys import (
    footer_keys,
)
from deck.ui.layout import PaneScreen
from deck.ui.notifications import Notifier
from deck.ui.rebinding import keymap
from deck.ui.session_actions import add_terminal_hint, selected_session
from deck.ui.views import bars, queue, sessions
from deck.ui.views.bars import host_line
from deck.ui.views.text import MUTED, wrapped
from deck.ui.weave_actions import WeaveActions
from deck.ui.widgets.detail import import_tabs

if TYPE_CHECKING:
    from deck.review.service import ReviewService


_AGE_TICK_SECONDS = 10
_PAUSE_SECONDS = 0.1  # after a snapshot, so that a stream of changes leaves time for keys


class QueueScreen(PaneScreen):
    """Loads the review service, and shows its rows and the selected run. It has no keys."""

    def __init__(
        self,
        open_service: Callable[[], "ReviewService"],
        listing: RunListing | None,
        preferences: Preferences,
        notifier: Notifier,
    ) -> None:
        self._feed = SnapshotFeed(
            open_service, listing, partial(call_from_thread, self, self._snapshot_arrived)
        )
        super().__init__(self._feed.service)
        self._loader = DetailLoader(self.pane, self._feed.service, self._pane_changed)
        self._actions = ReviewActions(self, self._feed.service)
        self._weave_actions = WeaveActions(self, self._feed.service)
        self._batch_actions = BatchActions(self, self._feed.service)
        self._new_run: RunKey | None = None
        self._gate_focus = GateFocus(self, self._feed.service)
        self._snapshot = QueueSnapshot(loading=True)
        self._runs = Queue()
        self._paused_until = 0.0
        self._needing_reviewer: list[RunKey] = []  # in the order of the rows
        self._after_reload: Callable[[], None] | None = None
        self._has_rows = False
        self.guard = KeyGuard()
        self._saved_filters, self._notifier = preferences.filters, notifier

    def on_mount(self) -> None:
        in_background(self, self._feed.start_listing, self._listing_started, self.app.exit)
        self._feed.wait_for_first_rows()  # That is faster than drawing an empty frame first.
        self._take_snapshot()
        self.set_interval(_AGE_TICK_SECONDS, self.queue.update)
        self.set_interval(_AGE_TICK_SECONDS, self.pane.show_ages)
        self.set_interval(_AGE_TICK_SECONDS, self._show_hosts)
        self.set_interval(_AGE_TICK_SECONDS * 6, self._expire_sessions)
        self.set_interval(1, self._show_gate_times)

    def _show_gate_times(self) -> None:
        if any(run.activity and run.activity.since for run in self._runs.open_runs):
            self.queue.update()
        self.pane.show_gate_times()

    def _listing_started(self, _: None) -> None:
        def load_the_rest() -> None:
            self._feed.open_service()
            import_tabs()

        self.call_after_refresh(in_background, self, load_the_rest, self._loaded, self.app.exit)

    async def _loaded(self, _: None) -> None:
        await self.pane.add_tabs()
        self._loader.start()
        self._gate_focus.start()
        in_background(self, self._feed.start_service, lambda _: None, self.app.exit)

    def on_unmount(self) -> None:
        self._feed.stop()

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.input is self.filter:
            self.show_queue()
            if self.queue.selected is None:
                self.queue.select_first()

    def selection_moved(self, changed: frozenset[RunKey] = frozenset()) -> None:
        row = self.queue.selected
        run = row if isinstance(row, Summary) and not row.is_session else None
        self._loader.select(run, changed)
        self._gate_focus.follow(run.key if run else None, self._needing_reviewer)
        if self.pane.detail is None or run is None:
            self.guard.run_hidden()
            self._after_reload = None
        if isinstance(row, Diagnostic):
            self.pane.show_message(partial(queue.problem_page, row))
        elif run is None and (session := selected_session(self)):
            self.pane.show_message(partial(sessions.page, session))
        elif row is None:
            self._explain_no_selection()
            self._actions.run_changed(None)
        elif self.pane.detail is None:
            return  # The footer changes with the pane, when the loader shows something.
        self.show_keys()

    def _pane_changed(self) -> None:
        if self.pane.detail:
            self.guard.run_shown(time.monotonic())
            self._actions.run_changed(self.pane.detail)
        if not self._loader.is_loading and (then := self._after_reload):
            self._after_reload = None
            then()
        self.show_keys()

    def _reload(self, key: RunKey, then: Callable[[], None]) -> None:
        """Read a run again if it is still selected, and then call `then`. Keys wait meanwhile."""
        if self._loader.run and self._loader.run.key == key:
            self._after_reload = then
            self._loader.reload()

    def show_keys(self) -> None:
        self.pane.mark_entered(self.in_detail)
        place = "filter" if self.focused is self.filter else "queue"
        pairs = footer_keys(
            self.pane.current if self.in_detail else place,
            self.pane.detail,
            self.pane.current,
            self.pane.gap_in_view,
            read_only=self._feed.read_only,
            in_viewer=self.in_viewer,
            thread=self.pane.thread_in_view,
        )
        pairs[:0] = self._weave_actions.keys(self.pane.current if self.in_detail else place)
        if place == "queue" and not (self.in_detail and self.pane.current != "overview"):
            add_terminal_hint(self, pairs)
        self.footer.show(partial(bars.footer, pairs, typing=place == "filter"))

    def _select_new_run(self, key: RunKey) -> None:
        """Select a run that this deck has just started, once it is in the queue."""
        self._new_run = key
        self.show_queue()

    def _snapshot_arrived(self) -> None:
        if (pause := self._paused_until - time.monotonic()) > 0:
            call_after_delay(pause, self, self._take_snapshot)
        else:
            self._take_snapshot()

    def _take_snapshot(self) -> None:
        began = time.monotonic()
        keep_first_selected = (
            self._snapshot.loading and not self.queue.touched and not self.in_detail
        )
        self._snapshot, changed = self._feed.take()
        self._show_snapshot(changed, select_first=keep_first_selected and self.is_current)
        self._paused_until = began + max(_PAUSE_SECONDS, min(4 * (time.monotonic() - began), 1))

    def _show_snapshot(
        self, changed: frozenset[RunKey] = frozenset(), *, select_first: bool = False
    ) -> None:
        snapshot = self._snapshot
        self._runs.take(with_sessions(snapshot.runs, snapshot.sessions, time.time()))
        self.header.show(partial(bars.header, snapshot, self._runs.counts(), self._feed.read_only))
        self._notifier.follow(snapshot, self._runs.counts())
        self._show_hosts()
        if self.banner.display != bool(snapshot.alarms):  # It resizes the diff.
            self.pane.mark_unattended()
        self.banner.display = bool(snapshot.alarms)
        if snapshot.alarms:
            alarms = sorted(snapshot.alarms, key=lambda alarm: not alarm.blocks)
            self.banner.show(partial(bars.banner, alarms))
        self.show_queue(changed, select_first=select_first)

    def _expire_sessions(self) -> None:
        if any(row.is_session for row in self._runs.open_runs):
            self._show_snapshot()

    def _show_hosts(self) -> None:
        if hosts := self._snapshot.hosts:
            self.hosts.display = True
            self.hosts.show(partial(host_line, hosts, time.time()))

    def show_queue(
        self, changed: frozenset[RunKey] = frozenset(), *, select_first: bool = False
    ) -> None:
        runs = self._snapshot.runs
        query = parse_filter(self.filter.value, self._saved_filters)
        self.show_filter_hints(query.hints)
        sections = self._runs.arrange(self._snapshot.problems, query)
        wide = self.has_class("wide")
        rows = queue.rows_of(sections, wide=wide)
        columns = queue.columns_for(self._runs.open_runs, self._runs.repos, wide=wide)
        self._has_rows = bool(runs or self._runs.open_runs or self._snapshot.problems)
        self._needing_reviewer = [
            run.key
            for section in sections
            if section.group == "human"
            for run in section.entries
            if isinstance(run, Summary) and not run.prompt
        ]
        self.fit_queue(rows, columns)
        draw = partial(queue.draw, columns=columns)
        selected = self.queue.selected
        self.queue.show(rows, self._weave_actions.with_mark_column(draw))
        self._follow_session(selected)
        self._weave_actions.queue_changed(runs)
        if (new := self._new_run) and any(run.key == new for run in runs):
            self._new_run = None
            self.queue.select(new)
            self.guard.moved_to_run(time.monotonic())
        # Not while loading: each change of a class on the screen restyles every widget.
        self.set_class(not (self._has_rows or self._snapshot.loading), "vacant")
        if select_first:
            self.queue.select_first()
        self.selection_moved(changed)

    def _follow_session(self, was_selected: queue.QueueRow) -> None:
        """If the selected session has given up its own row for its run's, select that."""
        if not (self.queue.vanished and isinstance(was_selected, Summary)):
            return
        session = was_selected.session if was_selected.is_session else None
        if session and (row := run_showing(session, self._runs.open_runs)):
            self.queue.select(row.key)
            self.guard.moved_to_run(time.monotonic())

    def _explain_no_selection(self) -> None:
        """Say in the detail pane why no row is selected."""
        if self._snapshot.loading:
            text = "Loading…"
        elif self.has_class("vacant"):
            outside = self._snapshot.outside_repository
            self.pane.show_message(
                partial(queue.empty_page, self._feed.sources, outside_repository=outside)
            )
            return
        elif self.queue.vanished:
            text = "The selected row is gone. Pick another with j or k."
        elif self.filter.value:
            text = "Nothing matches the filter. Esc clears it."
        else:
            text = "Every run is archived. Filter for archived to see them."
        self.pane.show_message(lambda width: wrapped(keymap().worded(text), width, MUTED))
