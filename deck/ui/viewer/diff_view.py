"""A candidate's diff: the file list, one continuous patch, and which files have been viewed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.message import Message

from deck.core.changes import FileChange
from deck.core.remarks import Remark
from deck.git.diff import Diff
from deck.ui.viewer.diff_document import DiffDocument
from deck.ui.viewer.document import Document, Row, notice
from deck.ui.viewer.file_list import FileList
from deck.ui.viewer.lines import Lines
from deck.ui.viewer.searchable import Searchable

_WIDE, _TALL = 100, 30


class PatchLines(Lines):
    """The heading of the file being read stays on the top row."""

    def scrollable_rows(self) -> int:
        """Enough to bring the last file to the top, like any other."""
        if not isinstance(self.document, DiffDocument):
            return self.document.height
        return max(self.document.height, self.document.starts[-2] + self.container_size.height)

    def measure(self) -> None:
        self.at_tail = False  # a diff never grows
        super().measure()

    def row_at(self, y: int) -> Row:
        if y == 0 and isinstance(self.document, DiffDocument):
            return self.document.heading(self.document.file_at(self.top))
        row = super().row_at(y)
        if self.top + y != self.marked or not row.gutter:
            return row
        (first, look), *rest = row.gutter  # The line that was jumped to.
        return row._replace(gutter=(("▶", "yellow"), (first[1:], look), *rest))


class DiffView(Searchable):
    BINDINGS: ClassVar = [
        Binding("J", "next_file(1)", "Next file"),
        Binding("K", "next_file(-1)", "Previous file"),
        Binding("space", "toggle_viewed", "Viewed"),
        Binding("f", "toggle_files", "File list"),
    ]

    @dataclass
    class FileViewed(Message):
        """Both ends of a file's patch have been on screen, or its tick was toggled by hand."""

        change: FileChange
        viewed: bool
        diff: Diff  # the one that was on screen, which may have been replaced since

    def __init__(self, *, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(PatchLines(), id=id, classes=classes)
        self.files = FileList()
        self._document: DiffDocument | None = None
        self._current = 0
        self._begun: set[int] = set()
        self._settled: set[int] = set()  # files that only the reviewer's hand may tick from now on
        self._files_wanted: bool | None = None

    def compose(self) -> ComposeResult:
        yield self.files
        yield from super().compose()

    def show(
        self, diff: Diff | None, viewed: frozenset[str], remarks: Sequence[Remark] = ()
    ) -> None:
        """Takes `diff` over and closes the one before. The same change keeps the position."""
        before = self._document.diff if self._document else None
        if self._document and diff is before:
            self._document.viewed = set(viewed)
            self._redraw()
            return
        if before:
            before.close()
        if diff and not diff.changes:
            diff.close()
        self._document = DiffDocument(diff, viewed, remarks) if diff and diff.changes else None
        if not (same := bool(diff and before and diff.changes == before.changes)):
            self._current, self._begun, self._settled = 0, set(), set()
        nothing = notice("This candidate changes no files.") if diff else Document()
        self.load(self._document or nothing, keep_place=same)
        self.files.load(self._document)
        self.files.point_at(self._current)
        self._arrange()

    def jump_to(self, path: str, line: int | None = None) -> None:
        """Go to a file, by its new or old path, or to a line of it. Others are ignored."""
        if self._document is None:
            return
        changes = self._document.diff.changes
        paths = [change.path for change in changes] + [change.old_path for change in changes]
        if path in paths:
            file = paths.index(path) % len(changes)
            self._go_to_file(file)
            if line is not None:
                self.lines.reveal(self._document.row_of(file, line))

    def on_resize(self) -> None:
        self._arrange()

    def on_unmount(self) -> None:
        if self._document:
            self._document.diff.close()

    def on_file_list_chosen(self, chosen: FileList.Chosen) -> None:
        chosen.stop()
        self._go_to_file(chosen.file)
        self.focus()

    def on_lines_drawn(self, drawn: Lines.Drawn) -> None:
        drawn.stop()
        if (document := self._document) is not drawn.document or not document or not drawn.rows:
            return
        if document.diff.patch.closed:  # its rows were drawn blank
            return
        if (current := document.file_at(self.lines.top)) != self._current:
            self._current = current
            self.files.point_at(current)
        rows = drawn.rows
        for file in range(document.file_at(rows[0]), document.file_at(rows[-1]) + 1):
            if document.starts[file] in rows:
                self._begun.add(file)
            # The top row lies under the heading. And an end alone is what a jump leaves in sight.
            ended = document.last_row(file) in rows[1:] and file in self._begun
            if ended and file not in self._settled:
                self._mark(document, file, viewed=True)

    def action_next_file(self, step: int) -> None:
        if self._document:
            file = self._document.file_at(self.lines.top)
            inside = self.lines.top > self._document.starts[file]
            self._go_to_file(file if inside and step < 0 else file + step)

    def action_toggle_viewed(self) -> None:
        if document := self._document:
            file = document.file_at(self.lines.top)
            self._mark(
                document, file, viewed=document.diff.changes[file].path not in document.viewed
            )

    def action_toggle_files(self) -> None:
        self._files_wanted = not self.files.display
        self._arrange()

    def _go_to_file(self, file: int) -> None:
        if self._document and 0 <= file < len(self._document.diff.changes):
            self.lines.go_to(self._document.starts[file])

    def _mark(self, document: DiffDocument, file: int, *, viewed: bool) -> None:
        self._settled.add(file)
        change = document.diff.changes[file]
        if viewed != (change.path in document.viewed):
            document.viewed ^= {change.path}
            self.post_message(self.FileViewed(change, viewed, document.diff))
            self._redraw()

    def _redraw(self) -> None:
        self.lines.refresh()
        self.files.refresh()

    def _arrange(self) -> None:
        wide = self.size.width >= _WIDE
        self.set_class(wide, "-wide")
        fits = wide or self.size.height >= _TALL
        wanted = fits if self._files_wanted is None else self._files_wanted
        self.files.display = wanted and self._document is not None
