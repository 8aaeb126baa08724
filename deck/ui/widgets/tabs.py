"""The detail pane's tabs, and their base classes. Diff and Conversation have their own files."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

from textual.app import ComposeResult
from textual.content import Content
from textual.screen import Screen
from textual.widget import Widget

from deck.model.comments import Comment
from deck.model.conversation import Thread
from deck.model.detail import Detail
from deck.model.gaps import Gap
from deck.model.gates import IN_PROGRESS, ContentRef, GateResult
from deck.model.runs import Artifact
from deck.model.weave import WeaveMatrix, WeaveRow
from deck.ui.viewer.log_view import LogView
from deck.ui.views import artifacts, decisions, gaps, gates, overview, timeline, weave
from deck.ui.views.failures import FailureRow
from deck.ui.views.text import BLANK, MUTED, RULE, line, styled
from deck.ui.widgets.lines import TextLine, TextPage
from deck.ui.widgets.rows import RowList

if TYPE_CHECKING:
    from deck.review.service import ReviewService

T = TypeVar("T")
KeyHints = Sequence[tuple[str, str]]  # for the footer: a key, and what it does
# Builds the dialog that edits a comment, given the function that saves it.
CommentDialogFactory = Callable[[Comment, Callable[[Comment], None]], Screen[Any]]

_MARGINS = 3  # of the list below: one on each side, and its scrollbar


class TabContext(NamedTuple):
    """What the detail pane gives to each tab."""

    service: Callable[[], "ReviewService"]
    on_change: Callable[[], None]  # call it when the footer's keys may have changed
    tab_keys: Mapping[str, str]  # the key that opens each tab, by name
    comment_dialog: CommentDialogFactory


class DetailTab(Widget):
    """One tab of the detail pane. To add one, subclass this and list it in `detail.TABS`."""

    SHOWS_AGES: ClassVar[bool] = False  # if so, it is redrawn as time passes
    SHOWS_GATE_TIMES: ClassVar[bool] = False  # if so, it is redrawn each second while a gate runs
    VIEWER_KEYS: ClassVar[KeyHints] = [("/", "search")]  # while its diff or log has the focus

    def __init__(self, context: TabContext) -> None:
        super().__init__()
        self.context = context

    @classmethod
    def applies_to(cls, detail: Detail) -> bool:
        """Return whether the tab has anything to show for the run. If not, it is not listed."""
        return True

    @classmethod
    def badge(cls, detail: Detail) -> str:
        """Return the text that follows the tab's name in the tab bar."""
        return ""

    @classmethod
    def key_hints(cls, detail: Detail) -> KeyHints:
        """Return the tab's own keys, for the footer."""
        return []

    @property
    def entry(self) -> Widget:
        """The widget that gets the focus when the reviewer enters the tab."""
        raise NotImplementedError

    @property
    def is_loading(self) -> bool:
        """Whether the tab is still reading what it will show. Keys wait until it has."""
        return False

    @property
    def open_log(self) -> Widget | None:
        """The lines of the log or file that is shown below the tab's list, if there is one."""
        return None

    @property
    def thread(self) -> Thread | None:
        """The sent comment at the cursor, with its replies."""
        return None

    def open_search(self) -> None:
        """Open the search box of the tab's diff or log."""

    def show(self, detail: Detail, *, fresh: bool) -> None:
        """Show a run. `fresh` means that the tab last showed a different run."""
        raise NotImplementedError

    def show_message(self, write: Callable[[int], Sequence[Content]]) -> bool:
        """Show a message in place of a run, and return True, if this tab can.

        A tab that stays visible saves two layouts on each cursor move.
        """
        return False


class PageTab(DetailTab):
    """A tab that is one page of text. Subclasses define `page`."""

    def __init__(self, context: TabContext) -> None:
        super().__init__(context)
        self._page = TextPage(fills=True)

    def page(self, detail: Detail, width: int) -> Sequence[Content]:
        """Return the tab's text, wrapped to `width`."""
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        yield self._page

    @property
    def entry(self) -> Widget:
        return self._page

    def show(self, detail: Detail, *, fresh: bool) -> None:
        self._page.show(partial(self.page, detail), rewind=fresh)

    def show_message(self, write: Callable[[int], Sequence[Content]]) -> bool:
        self._page.show(write, rewind=True)
        return True


class OverviewTab(PageTab):
    """Whether the run can land, and if not, why not."""

    SHOWS_AGES = SHOWS_GATE_TIMES = True

    def page(self, detail: Detail, width: int) -> Sequence[Content]:
        height = self._page.size.height
        return overview.page(detail, width, tab_keys=self.context.tab_keys, height=height)


class DecisionsTab(PageTab):
    """The run's pending and past decisions."""

    SHOWS_AGES = True

    shows_schemas = False

    @classmethod
    def applies_to(cls, detail: Detail) -> bool:
        return bool(detail.pending_decision or detail.decisions)

    def page(self, detail: Detail, width: int) -> Sequence[Content]:
        return decisions.page(detail, width, schemas=self.shows_schemas)


class TimelineTab(PageTab):
    """The events in the run's journal."""

    @classmethod
    def applies_to(cls, detail: Detail) -> bool:
        return bool(detail.timeline)

    def page(self, detail: Detail, width: int) -> Sequence[Content]:
        return timeline.timeline_page(detail, width)


class ListTab(DetailTab, Generic[T]):
    """A tab with a short list above, and the selected entry's notes and log below."""

    VIEWER_KEYS: ClassVar[KeyHints] = [("/", "search"), ("W", "wrap")]

    def __init__(
        self, context: TabContext, identify: Callable[[T], Hashable | None], empty_text: str
    ) -> None:
        super().__init__(context)
        self.rows: RowList[T] = RowList(identify, self._show_selected)
        self.reader = LogView()
        self._head, self._rule, self._notes = TextLine(), TextLine(), TextPage()
        self._notes.can_focus = False
        self._empty_text = empty_text
        self._shown_content: tuple[ContentRef, bool] | None = None

    def compose(self) -> ComposeResult:
        yield from (self._head, self.rows, self._rule, self._notes, self.reader)

    @property
    def entry(self) -> Widget:
        return self.rows

    @property
    def open_log(self) -> Widget | None:
        return self.reader.lines if self.has_class("reading") else None

    def open_search(self) -> None:
        self.reader.action_open_search()

    def notes(self, row: T, width: int) -> Sequence[Content]:
        """Return the lines to show below the list for `row`."""
        return ()

    def readable(self, row: T) -> tuple[ContentRef, bool] | None:
        """Return the log or file to show for `row`, and whether to follow its end."""
        return None

    def fill(
        self,
        rows: Sequence[T],
        draw: Callable[[T, int], Content],
        fresh: bool,
        head: Content | None = None,
    ) -> None:
        """Set the list's rows and its column headings. `fresh` selects the first row."""
        self.rows.show(rows, draw)
        top = head if rows else styled(self._empty_text, MUTED)
        self._head.display, self._rule.display = top is not None, bool(rows)
        if top is not None:
            self._head.show(lambda width: line(styled(" "), top))
        self._rule.show(lambda width: styled("─" * width, RULE))
        if fresh:
            self.rows.select_first()
        else:
            self._show_selected()

    def _show_selected(self) -> None:
        row = self.rows.selected
        target = None if row is None else self.readable(row)
        self._notes.show(lambda width: () if row is None else self.notes(row, width))
        self.set_class(target is not None, "reading")
        if target is not None and target != self._shown_content:
            self.reader.show(target[0], follow=target[1])
        self._shown_content = target


class GatesTab(ListTab[gates.GateRow]):
    """The gates, their failing tests and the comparison runs, above a log or a traceback."""

    SHOWS_GATE_TIMES = True

    def __init__(self, context: TabContext) -> None:
        super().__init__(context, gates.identify, "No gate has a result for this run.")

    @classmethod
    def applies_to(cls, detail: Detail) -> bool:
        return bool(detail.all_gates)

    @classmethod
    def key_hints(cls, detail: Detail) -> KeyHints:
        if any(gate.failures for gate in detail.all_gates):
            return [("enter", "log or traceback")]
        return [("enter", "log")] if detail.all_gates else []

    def show(self, detail: Detail, *, fresh: bool) -> None:
        listing = gates.GateList(detail.all_gates)
        self.fill(gates.gate_rows(detail), listing.row, fresh, listing.columns.head())
        if fresh and (failed := next((gate for gate in detail.all_gates if gate.failed), None)):
            self.rows.select(gates.identify(failed))
        if self.has_class("traceback"):
            self._fold_list()

    def notes(self, row: gates.GateRow, width: int) -> Sequence[Content]:
        return () if isinstance(row, Content) else gates.gate_notes(row, width)

    def readable(self, row: gates.GateRow) -> tuple[ContentRef, bool] | None:
        if isinstance(row, FailureRow):
            return (
                (row.traceback, row.ends_with_cause) if row.traceback else self.readable(row.gate)
            )
        gate = row.result if isinstance(row, gates.ComparisonRow) else row
        if not isinstance(gate, GateResult) or gate.log is None:
            return None
        return gate.log, gate.status in IN_PROGRESS or gate.failed

    def on_descendant_focus(self) -> None:
        self._fold_list()

    def on_descendant_blur(self) -> None:
        self._fold_list()

    def _fold_list(self) -> None:
        """Give a traceback the list's room while it has the focus."""
        is_reading = self.screen.focused in self.reader.walk_children()
        folded = is_reading and isinstance(self.rows.selected, FailureRow)
        self.set_class(folded, "traceback")
        self._head.display = not folded

    def jump_to(self, gap: Gap) -> None:
        """Go to the line of the log that shows `gap`."""
        target = ("compared", gap.trial, gap.gate) if gap.trial else (None, gap.gate)
        self.rows.select(target)
        found = self.rows.selected is not None and gates.identify(self.rows.selected) == target
        if found and self.has_class("reading"):
            self.screen.set_focus(self.reader.lines)
            if gap.find:
                self.call_after_refresh(self.reader.jump_to, gap.find)


class GapsTab(ListTab[Gap]):
    """The gaps, with the selected one's claim and evidence."""

    def __init__(self, context: TabContext) -> None:
        super().__init__(context, lambda gap: gap.id, "No gap was found.")

    @classmethod
    def applies_to(cls, detail: Detail) -> bool:
        return bool(detail.gaps)

    @classmethod
    def badge(cls, detail: Detail) -> str:
        return str(sum(gap.is_open for gap in detail.gaps) or "")

    def _show_selected(self) -> None:
        super()._show_selected()
        self.context.on_change()  # Each gap has its own keys.

    def show(self, detail: Detail, *, fresh: bool) -> None:
        self.fill(detail.gaps, gaps.row, fresh)

    def notes(self, row: Gap, width: int) -> Sequence[Content]:
        return gaps.page(row, width)


class ArtifactsTab(ListTab[artifacts.ArtifactRow]):
    """The run's artifacts, with the selected one's content."""

    def __init__(self, context: TabContext) -> None:
        super().__init__(context, artifacts.identify, "This run has no artifacts.")

    @classmethod
    def applies_to(cls, detail: Detail) -> bool:
        return bool(detail.artifacts)

    @classmethod
    def key_hints(cls, detail: Detail) -> KeyHints:
        return [("enter", "read")] if detail.artifacts else []

    def show(self, detail: Detail, *, fresh: bool) -> None:
        self.fill(artifacts.rows_of(detail.artifacts), artifacts.draw, fresh)

    def readable(self, row: artifacts.ArtifactRow) -> tuple[ContentRef, bool] | None:
        return (row.content, False) if isinstance(row, Artifact) else None


class WeaveTab(ListTab[weave.MatrixRow]):
    """A weave's items against its gates, with the selected item's log."""

    def __init__(self, context: TabContext) -> None:
        super().__init__(context, weave.identify, "This run has woven nothing.")
        self._weave: WeaveMatrix | None = None
        self._layouts: dict[int, weave.MatrixLayout] = {}

    @classmethod
    def applies_to(cls, detail: Detail) -> bool:
        return detail.weave is not None

    @classmethod
    def key_hints(cls, detail: Detail) -> KeyHints:
        return [("enter", "log")] if detail.weave else []

    @property
    def item(self) -> WeaveRow | None:
        return row if isinstance(row := self.rows.selected, WeaveRow) else None

    def show(self, detail: Detail, *, fresh: bool) -> None:
        self._weave, self._layouts = detail.weave, {}
        lines = weave.lines_of(detail.weave) if detail.weave else []
        self.fill(lines, lambda row, width: self._matrix(width).row(row, width), fresh)
        if lines:
            self._head.display = True
            self._head.show(self._heading)
            self._head.refresh()

    def notes(self, row: weave.MatrixRow, width: int) -> Sequence[Content]:
        return weave.notes(row, self._weave, width) if self._weave else ()

    def readable(self, row: weave.MatrixRow) -> tuple[ContentRef, bool] | None:
        gate = weave.shown_gate(row)
        return (gate.log, gate.status in IN_PROGRESS or gate.failed) if gate and gate.log else None

    def _show_selected(self) -> None:
        super()._show_selected()
        self.context.on_change()  # Each line has its own keys.

    def _heading(self, width: int) -> Content:
        return line(styled(" "), self._matrix(width - _MARGINS).head()) if self._weave else BLANK

    def _matrix(self, width: int) -> weave.MatrixLayout:
        assert self._weave
        if width not in self._layouts:
            self._layouts[width] = weave.MatrixLayout.fitting(self._weave, width)
        return self._layouts[width]
