"""The bodies of the detail tabs. Each shows one `Detail` and names the widget to focus."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Generic, TypeVar

from textual.app import ComposeResult
from textual.content import Content
from textual.widget import Widget

from deck.core.gates import UNDER_WAY, GateResult
from deck.core.gates import Content as Readable
from deck.core.merging import Gap
from deck.core.runs import Artifact, Detail
from deck.ui.viewer.log_view import LogView
from deck.ui.views import evidence, gaps, history
from deck.ui.views.ink import MUTED, RULE, ink, line
from deck.ui.widgets.lines import Bar, Page
from deck.ui.widgets.rows import Rows

T = TypeVar("T")


class Tab(Widget):
    @property
    def entry(self) -> Widget:
        """Where the focus goes on entering the tab."""
        raise NotImplementedError

    def show(self, detail: Detail, *, fresh: bool) -> None:
        """`fresh` means that the tab last showed another run."""
        raise NotImplementedError

    def say(self, write: Callable[[int], Sequence[Content]]) -> bool:
        """Show a page in place of a run, if it can. Staying in view spares two layouts."""
        return False


class PageTab(Tab):
    def __init__(self, write: Callable[[Detail, int], Sequence[Content]]) -> None:
        super().__init__()
        self._write, self._page = write, Page(fills=True)

    def compose(self) -> ComposeResult:
        yield self._page

    @property
    def entry(self) -> Widget:
        return self._page

    def show(self, detail: Detail, *, fresh: bool) -> None:
        self._page.show(partial(self._write, detail), rewind=fresh)

    def say(self, write: Callable[[int], Sequence[Content]]) -> bool:
        self._page.show(write, rewind=True)
        return True


class ListTab(Tab, Generic[T]):
    """A short list above, and the selected entry's notes and log below."""

    def __init__(self, identify: Callable[[T], Hashable | None], nothing: str) -> None:
        super().__init__()
        self.rows: Rows[T] = Rows(identify, self._follow)
        self.reader = LogView()
        self._head, self._rule, self._notes = Bar(), Bar(), Page()
        self._notes.can_focus = False
        self._nothing = nothing
        self._open: tuple[Readable, bool] | None = None

    def compose(self) -> ComposeResult:
        yield from (self._head, self.rows, self._rule, self._notes, self.reader)

    @property
    def entry(self) -> Widget:
        return self.rows

    def notes(self, row: T, width: int) -> Sequence[Content]:
        return ()

    def readable(self, row: T) -> tuple[Readable, bool] | None:
        """What to read for `row`, and whether it is still growing."""
        return None

    def fill(
        self,
        rows: Sequence[T],
        draw: Callable[[T, int], Content],
        fresh: bool,
        head: Content | None = None,
    ) -> None:
        self.rows.show(rows, draw)
        top = head if rows else ink(self._nothing, MUTED)
        self._head.display, self._rule.display = top is not None, bool(rows)
        if top is not None:
            self._head.show(lambda width: line(ink(" "), top))
        self._rule.show(lambda width: ink("─" * width, RULE))
        if fresh:
            self.rows.select_first()
        else:
            self._follow()

    def _follow(self) -> None:
        row = self.rows.selected
        wanted = None if row is None else self.readable(row)
        self._notes.show(lambda width: () if row is None else self.notes(row, width))
        self.set_class(wanted is not None, "reading")
        if wanted is not None and wanted != self._open:
            self.reader.show(wanted[0], follow=wanted[1])
        self._open = wanted


class GatesTab(ListTab[evidence.GateRow]):
    def __init__(self) -> None:
        super().__init__(evidence.identify, "No gate has a result for this run.")

    def show(self, detail: Detail, *, fresh: bool) -> None:
        columns = evidence.GateColumns.fitting(detail.gates, numbered=True)
        self.fill(evidence.gate_rows(detail), columns.row, fresh, columns.head())
        if fresh and (failed := next((gate for gate in detail.gates if gate.failed), None)):
            self.rows.select(evidence.identify(failed))

    def notes(self, row: evidence.GateRow, width: int) -> Sequence[Content]:
        return () if isinstance(row, Content) else evidence.gate_notes(row, width)

    def readable(self, row: evidence.GateRow) -> tuple[Readable, bool] | None:
        gate = row.result if isinstance(row, evidence.Comparison) else row
        if not isinstance(gate, GateResult) or gate.log is None:
            return None
        return gate.log, gate.status in UNDER_WAY or gate.failed

    def jump_to(self, gap: Gap) -> None:
        """Go to the line of the log that shows `gap`."""
        wanted = ("compared", gap.trial, gap.gate) if gap.trial else (None, gap.gate)
        self.rows.select(wanted)
        found = self.rows.selected is not None and evidence.identify(self.rows.selected) == wanted
        if found and self.has_class("reading"):
            self.screen.set_focus(self.reader.lines)
            if gap.find:
                self.call_after_refresh(self.reader.jump_to, gap.find)


class GapsTab(ListTab[Gap]):
    def __init__(self, moved: Callable[[], None]) -> None:
        super().__init__(lambda gap: gap.id, "No gap was found.")
        self._moved = moved

    def _follow(self) -> None:
        super()._follow()
        self._moved()  # Each gap has its own keys.

    def show(self, detail: Detail, *, fresh: bool) -> None:
        self.fill(detail.gaps, gaps.row, fresh)

    def notes(self, row: Gap, width: int) -> Sequence[Content]:
        return gaps.page(row, width)


class ArtifactsTab(ListTab[Artifact]):
    def __init__(self) -> None:
        super().__init__(lambda artifact: (artifact.name,), "This run has kept no artifact.")

    def show(self, detail: Detail, *, fresh: bool) -> None:
        self.fill(detail.artifacts, history.artifact_row, fresh)

    def readable(self, row: Artifact) -> tuple[Readable, bool] | None:
        return row.content, False
