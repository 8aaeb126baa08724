"""The main screen's panes, and the keys that move between and within them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from textual.app import ComposeResult
from textual.containers import Container, Horizontal
from textual.events import Resize
from textual.screen import Screen
from textual.widgets import Input, Static

from deck.model.diagnostics import Diagnostic
from deck.model.gaps import Gap
from deck.ui.views import queue
from deck.ui.views.text import WARN, cell, styled
from deck.ui.widgets.detail import DetailPane
from deck.ui.widgets.lines import LineView, NoticeLine, TextLine
from deck.ui.widgets.rows import RowList

if TYPE_CHECKING:
    from deck.model.comments import Comment
    from deck.review.service import ReviewService


_WIDE_COLUMNS = 120
_ALL_LINES = 10**9
_QUEUE_FRAME = 5  # columns: the border, the margins and the scrollbar
_MAX_QUEUE_COLUMNS, _MAX_QUEUE_LINES = 76, 40
_SPARE_COLUMNS, _SPARE_LINES = 12, 2  # that the queue may waste before it shrinks


class PaneScreen(Screen[None]):
    """The panes and navigation of the main screen. `QueueScreen` adds the data.

    A wide terminal shows the queue and the detail side by side. In a narrow one, entering the
    detail zooms it.
    """

    AUTO_FOCUS = "#queue"

    def __init__(self, service: Callable[[], ReviewService]) -> None:
        super().__init__()
        self.header, self.banner, self.footer = (
            TextLine(id="header"),
            TextLine(id="alarm"),
            TextLine(id="footer"),
        )
        self.hosts = TextLine(id="hosts")
        self.queue: RowList[queue.QueueRow] = RowList(
            queue.identify, self.selection_moved, continues=queue.is_second_line, id="queue"
        )
        self.queue.border_title = "Queue"
        self._queue_size = 0  # its width on a wide screen, and otherwise its height
        self.notice = NoticeLine()
        self.pane = DetailPane(service, self.show_keys, _comment_dialog)
        self.filter = Input(
            placeholder="words, -word, is:gap, repo:NAME, @saved",
            compact=True,
            select_on_focus=False,
        )
        self.filter.cursor_blink = False
        self._filter_line = Horizontal(Static("/", markup=False), self.filter, id="filter")
        self.filter_hint = TextLine(id="filter-hint")

    def compose(self) -> ComposeResult:
        self.set_class(
            self.app.size.width >= _WIDE_COLUMNS, "wide"
        )  # Cheaper now than after mounting.
        yield self.header
        yield self.hosts
        yield self.banner
        yield self._filter_line
        yield self.filter_hint
        yield Container(self.queue, self.pane, id="body")
        yield self.footer
        yield self.notice

    def selection_moved(self) -> None:
        """Update whatever depends on the selected row."""
        raise NotImplementedError

    def show_queue(self) -> None:
        """Rebuild the queue's rows."""
        raise NotImplementedError

    def show_keys(self) -> None:
        """Update the footer."""
        raise NotImplementedError

    @property
    def zoomed(self) -> bool:
        return self.queue.has_class("away")

    @zoomed.setter
    def zoomed(self, zoomed: bool) -> None:
        self.queue.set_class(zoomed, "away")  # A class on the screen would restyle every widget.

    @property
    def in_detail(self) -> bool:
        return self.focused is not None and self.pane in self.focused.ancestors

    @property
    def in_viewer(self) -> bool:
        """Whether a log or diff has the focus. These have their own keys to move and search."""
        return self.in_detail and not isinstance(self.focused, LineView)

    def on_resize(self, event: Resize) -> None:
        if (wide := event.size.width >= _WIDE_COLUMNS) != self.has_class("wide"):
            self.set_class(wide, "wide")
            self._queue_size = 0
            self.show_queue()

    def fit_queue(self, rows: Sequence[queue.QueueRow], columns: queue.QueueColumns) -> None:
        """Give the queue the room that `rows` need. The style sheet limits its share."""
        wide = self.has_class("wide")
        if wide:
            needed, spare = queue.width_needed(rows, columns) + _QUEUE_FRAME, _SPARE_COLUMNS
            needed = min(needed + -needed % 4, _MAX_QUEUE_COLUMNS)
        else:
            needed, spare = min(len(rows), _MAX_QUEUE_LINES), _SPARE_LINES
        size = self._queue_size
        # It shrinks neither for a small change nor under a filter, so that the detail stays put.
        if needed > size or (needed < size - spare and not self.filter.value):
            self._queue_size = needed
            self.queue.styles.width = needed if wide else None
            self.queue.styles.height = None if wide else needed
            if not self.zoomed:  # It resizes the diff.
                self.pane.mark_unattended()

    def on_descendant_focus(self) -> None:
        self.show_keys()

    def on_row_list_opened(self) -> None:
        self.action_open()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.input is self.filter:
            self._filter_line.display = bool(self.filter.value.strip())
            self.set_focus(self.queue)

    def show_filter_hints(self, hints: Sequence[Diagnostic]) -> None:
        """Show the first warning about the filter's text, if there is one."""
        self.filter_hint.display = bool(hints)
        if hints:
            self.filter_hint.show(lambda width: cell(styled(f"▲ {hints[0].advice}", WARN), width))

    def use_filter(self, text: str) -> None:
        self.filter.value = text
        self.filter.cursor_position = len(text)
        self._open_filter()
        self.set_focus(self.queue)

    def _open_filter(self) -> None:
        self.zoomed, self._filter_line.display = False, True

    def enter_detail(self) -> None:
        """Focus the detail. A diff gets the whole screen at any width, so less code is cut off."""
        if self.pane.current == "diff" or not self.has_class("wide"):
            self.zoomed = True
        self.set_focus(self.pane.entry)

    def action_step(self, lines: int) -> None:
        (self.focused if isinstance(self.focused, LineView) else self.queue).step(lines)

    def action_page(self, direction: int) -> None:
        self.action_step(direction * max((self.focused or self.queue).size.height // 2, 1))

    def action_edge(self, direction: int) -> None:
        self.action_step(direction * _ALL_LINES)

    def action_turn(self, by: int) -> None:
        self.pane.cycle_tab(by)
        self._zoom_entered_diff()

    def action_tab(self, name: str) -> None:
        self.pane.open(name)
        self._zoom_entered_diff()

    def _zoom_entered_diff(self) -> None:
        if self.in_detail and self.pane.current == "diff":
            self.zoomed = True

    def show_overview(self) -> None:
        """Return to the queue, with the Overview tab beside it."""
        self.zoomed = False
        self.set_focus(self.queue)
        self.pane.open("overview")

    def action_open(self) -> None:
        if not self.in_detail:
            self.pane.mark_attended()
            self.enter_detail()
        elif gap := self.pane.gap_in_view:
            self.follow_gap(gap)
        elif self.pane.current == "conversation" and (thread := self.pane.thread_in_view):
            self._follow_comment(thread.comment)
        elif self.pane.detail and (log := self.pane.tab.open_log):
            self.set_focus(log)

    def _follow_comment(self, comment: Comment) -> None:
        change = self.pane.detail.change if self.pane.detail else None
        if change and (change.changes or change.candidate.conflicts):
            self.pane.follow_comment(comment)
            self.zoomed = True
        else:
            self.notice.show_message("This run has no diff to go to.")

    def action_gap_log(self) -> None:
        if gap := self.pane.gap_in_view:
            self.follow_gap(gap, to_log=True)
        else:
            self.notice.show_message("Select a gap first, in the Gaps tab.")

    def follow_gap(self, gap: Gap, *, to_log: bool = False) -> None:
        """Go to the gap's hunk, or to its log line."""
        if not (gap.gate or (gap.path and not to_log)):
            self.notice.show_message(
                f"This gap has no {'log' if to_log else 'hunk or log'} to go to."
            )
            return
        self.enter_detail()
        self.pane.follow_gap(gap, to_log=to_log)
        if self.pane.current == "diff":
            self.zoomed = True

    def action_back(self) -> None:
        if self.pane.came_from and self.in_detail:
            self.pane.open(self.pane.came_from)
            self.zoomed = not self.has_class("wide")
            return
        if self.in_viewer and self.pane.detail and self.pane.tab.open_log:
            self.set_focus(self.pane.entry)
            return
        if not self.in_detail:
            self.filter.clear()
            self._filter_line.display = False
        self.zoomed = False
        self.set_focus(self.queue)

    def action_zoom(self) -> None:
        if self.zoomed:
            self.zoomed = False
        else:
            self.zoomed = True
            self.pane.mark_attended()
            if not self.in_detail:
                self.set_focus(self.pane.entry)

    def action_filter(self) -> None:
        if self.in_viewer and self.pane.detail:
            self.pane.tab.open_search()
        else:
            self._open_filter()
            self.set_focus(self.filter)


def _comment_dialog(comment: Comment, save: Callable[[Comment], None]) -> Screen[None]:
    from deck.ui.dialogs.feedback import CommentDialog

    return CommentDialog(comment, save)
