"""The Diff tab. It reads a diff only while in view, and never shows one of another candidate."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from textual.app import ComposeResult
from textual.widget import Widget

from deck.core.diagnostics import DeckError
from deck.core.merging import Assessment, Candidate
from deck.core.remarks import Remark
from deck.core.runs import Detail, RunKey
from deck.core.text import clean, listed
from deck.ui.background import in_background
from deck.ui.viewer.diff_view import DiffView
from deck.ui.views.ink import MUTED, prose
from deck.ui.widgets.lines import Page
from deck.ui.widgets.tabs import Tab

if TYPE_CHECKING:
    from deck.git.diff import Diff
    from deck.review.desk import Desk


class DiffTab(Tab):
    def __init__(self, desk: Callable[[], "Desk"]) -> None:
        super().__init__()
        self._desk = desk
        self._note, self._view = Page(), DiffView()
        self._wanted: tuple[RunKey, Candidate] | None = None
        self._open_diff: tuple[RunKey, Diff] | None = None
        self._jump: tuple[str, int | None] | None = None

    def compose(self) -> ComposeResult:
        yield from (self._note, self._view)

    @property
    def entry(self) -> Widget:
        return self._view.lines if self.has_class("reading") else self._note

    def show(self, detail: Detail, *, fresh: bool) -> None:
        key, merge = detail.summary.key, detail.change
        if merge is None or not merge.changes:
            self._wanted = None
            conflicts = merge.candidate.conflicts if merge else ()
            cause = f"These files conflict: {listed(conflicts, 20)}." if conflicts else None
            self._say(cause or "There is no change to show.")
        elif (wanted := (key, merge.candidate)) != self._wanted:
            self._wanted, self._jump = wanted, None
            self._say("Reading the diff…")
            read = partial(self._read, key, merge)
            in_background(
                self, read, partial(self._open, wanted, merge.remarks), partial(self._fail, wanted)
            )

    def jump_to(self, path: str, line: int | None) -> None:
        if self.has_class("reading"):
            self.call_after_refresh(self._view.jump_to, path, line)
        else:
            self._jump = path, line

    def on_diff_view_file_viewed(self, event: DiffView.FileViewed) -> None:
        desk = self._desk()
        if self._open_diff and self._open_diff[1] is event.diff and not desk.read_only:
            mark = partial(desk.mark_viewed, self._open_diff[0], event.change, event.viewed)
            in_background(self, mark, lambda _: None, self._warn)

    def _read(self, key: RunKey, merge: Assessment) -> tuple["Diff", frozenset[str]]:
        return self._desk().open_diff(key, merge), self._desk().viewed(key, merge)

    def _open(
        self,
        wanted: tuple[RunKey, Candidate],
        remarks: Sequence[Remark],
        read: tuple["Diff", frozenset[str]],
    ) -> None:
        if wanted != self._wanted:
            read[0].close()
            return
        self._open_diff = wanted[0], read[0]
        self._view.show(*read, remarks)
        self._switch(reading=True)
        if self._jump:
            self.call_after_refresh(self._view.jump_to, *self._jump)
        self._jump = None

    def _fail(self, wanted: tuple[RunKey, Candidate], refusal: DeckError) -> None:
        if wanted == self._wanted:
            self._wanted = None
            self._say(refusal.diagnostic.advice)

    def _warn(self, refusal: DeckError) -> None:
        self.notify(clean(refusal.diagnostic.advice), severity="warning", markup=False)

    def _say(self, text: str) -> None:
        self._note.show(lambda width: prose(text, width, MUTED))
        self._switch(reading=False)

    def _switch(self, *, reading: bool) -> None:
        focused = self.has_focus_within
        self.set_class(reading, "reading")
        if focused:
            self.screen.set_focus(self.entry)
