"""A diff with the reviewer's comments set in between its rows."""

import textwrap
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

from deck.core.comments import Comment, quote_of
from deck.core.patch import ADDED, REMOVED
from deck.ui.viewer.diff_document import DiffDocument
from deck.ui.viewer.document import Document, Row, joined

_WIDTH = 60  # so that a comment fits 80 columns


class CommentedDiff(Document):
    """A row of `plain` has its own index there, and a larger one here."""

    def __init__(
        self, plain: DiffDocument, drafts: Sequence[Comment] = (), sent: Sequence[Comment] = ()
    ) -> None:
        self.plain = plain
        rows = []
        for comment, is_draft in [*((c, False) for c in sent), *((c, True) for c in drafts)]:
            anchor, on_its_line = _place(plain, comment)
            drawn = _rows(comment, plain.gutter_width, is_draft=is_draft, on_its_line=on_its_line)
            rows += [(anchor, row, comment if is_draft else None) for row in drawn]
        rows.sort(key=lambda each: each[0])
        self._anchors = [anchor for anchor, _, _ in rows]  # the plain row that each stands under
        self._indexes = [anchor + 1 + number for number, anchor in enumerate(self._anchors)]
        self._added = {at: each[1:] for at, each in zip(self._indexes, rows, strict=True)}

    @property
    def height(self) -> int:
        return self.plain.height + len(self._anchors)

    def to_plain(self, index: int) -> int:
        """For a comment's row, the row that it stands under."""
        return index - bisect_right(self._indexes, index)

    def from_plain(self, index: int) -> int:
        return index + bisect_left(self._anchors, index)

    def plain_rows(self, rows: range) -> list[int]:
        return [self.to_plain(row) for row in rows if row not in self._added]

    def file_at(self, index: int) -> int:
        return self.plain.file_at(self.to_plain(index))

    def start(self, file: int) -> int:
        return self.from_plain(self.plain.starts[file])

    def draft_at(self, index: int) -> Comment | None:
        """The draft on that row, or else under the line that the row belongs to."""
        if index in self._added and (draft := self._added[index][1]):
            return draft
        if (found := self.plain.line_at(self.to_plain(index))) is None:
            return None
        below = range(self.from_plain(found[0]) + 1, self.from_plain(found[0] + 1))
        return next(filter(None, (self._added[row][1] for row in below)), None)

    def row(self, index: int) -> Row:
        added = self._added.get(index)
        return added[0] if added else self.plain.row(self.to_plain(index))

    def texts_around(self, index: int) -> tuple[int, list[str]]:
        first, texts = self.plain.texts_around(self.to_plain(index))
        rows = range(self.from_plain(first), self.from_plain(first + len(texts)))
        own = iter(texts)
        return rows.start, [self._added[r][0].text if r in self._added else next(own) for r in rows]


def _place(plain: DiffDocument, comment: Comment) -> tuple[int, bool]:
    """Under its line; else under its file's heading; else at the very end."""
    changes = plain.diff.changes
    named = (f for f, each in enumerate(changes) if comment.path in (each.path, each.old_path))
    if (file := next(named, None)) is None:
        return plain.height - 1, False
    change, lines = changes[file], list(plain.lines(file))
    if comment.blob == change.new_blob:
        found = [row for row, line in lines if line.kind != REMOVED and line.new == comment.line]
    elif comment.blob == change.old_blob:
        found = [row for row, line in lines if line.kind != ADDED and line.old == comment.line]
    else:
        found = [
            row
            for row, line in lines
            if comment.is_telling and quote_of(line.data) == comment.quote
        ]
    return (found[0], True) if len(found) == 1 else (plain.first_hunk(file) - 1, False)


def _rows(comment: Comment, gutter: int, *, is_draft: bool, on_its_line: bool) -> Iterator[Row]:
    tag, look = ("draft", "yellow") if is_draft else ("sent", "blue")
    texts = [
        (text, "")
        for paragraph in comment.message.split("\n")
        for text in textwrap.wrap(paragraph, _WIDTH) or [""]
    ]
    if not on_its_line:
        texts.insert(0, (comment.caption, "muted"))
    for number, part in enumerate(texts):
        margin = f"{'' if number else tag:>{gutter - 3}} ┃ "
        yield joined([part])._replace(gutter=((margin, look),), look="note")
