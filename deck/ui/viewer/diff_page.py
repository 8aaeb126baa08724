"""Turns one page of a file's patch into rows, for one column or for two."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, groupby
from typing import NamedTuple

from deck.git.diff import Diff
from deck.git.patch import PIECE_BYTES, PatchPage
from deck.model.changes import LINK
from deck.model.moves import LineId, MovedLine
from deck.model.patch_lines import ADDED, CONTEXT, HUNK, NO_NEWLINE, REMOVED, PatchLine
from deck.model.text import count
from deck.ui.viewer.document import Span, ViewerRow, displayed, joined
from deck.ui.viewer.line_pairs import Pair, aligned, changed_words
from deck.ui.viewer.syntax import FileColours, page_colours
from deck.ui.views.text import Part

_SIGNS = {ADDED: ("+", "green", "added"), REMOVED: ("−", "red", "removed")}
_MOVED_SIGNS = {ADDED: ("»", "magenta", "moved"), REMOVED: ("«", "magenta", "moved")}
_CONFLICT_MARKERS = ("<<<<<<< ", "=======", ">>>>>>> ")
_MAX_PAIRED_BYTES = PIECE_BYTES - 8  # a longer line may go on in the next row


class DiffRow(NamedTuple):
    """A row of a hunk, with the captions that say where it was moved and what it was there."""

    row: ViewerRow
    old_gutter: tuple[Part, ...]  # for an unchanged line in the left column
    above: tuple[ViewerRow, ...] = ()
    below: tuple[ViewerRow, ...] = ()


class DiffPage:
    """One page of a patch. With `split`, each removed line comes just before the one beside it.

    An `at` argument is a row's position in the page.
    """

    def __init__(self, diff: Diff, file: int, page: PatchPage, digits: int, *, split: bool) -> None:
        self._diff, self._file, self._page = diff, file, page
        self._digits, self._split = digits, split
        self._change = diff.changes[file]
        self._lines = diff.patch.read(page)  # This and the other private lists are in git's order.
        self._texts = list(self._line_texts())
        self._order: Sequence[int] = range(len(self._lines))
        if split:
            self._order = [index for pair in self._pairs for index in pair if index is not None]
        self._rows: dict[int, DiffRow] = {}
        self.colours: FileColours | None = None
        self.lines = [self._lines[index] for index in self._order]

    @property
    def texts(self) -> list[str]:
        """The text of each row, as it is shown."""
        return [displayed(self._texts[index]).text for index in self._order]

    def edit_number(self, at: int) -> int | None:
        """Return how many of the file's edit rows come before this one. None if it is not one."""
        index = self._order[at]
        return None if self._lines[index].kind in (CONTEXT, HUNK) else self._edits_before[index]

    def is_paired(self, at: int) -> bool:
        """Whether the row shares its screen line with the row before or after it."""
        return self._split and self._order[at] in self._partners

    def is_old(self, at: int) -> bool:
        """Whether the row belongs to the old side alone."""
        return self._side(self._order[at]) == REMOVED

    def use_colours(self, colours: FileColours) -> None:
        """Take the syntax colours of the whole file. Until then, the page is lexed by itself."""
        self.colours = colours
        if colours.old or colours.new:
            self._rows.clear()

    def row(self, at: int) -> DiffRow:
        """Return a styled row."""
        if at not in self._rows:
            self._rows[at] = self._styled(self._order[at])
        return self._rows[at]

    @cached_property
    def _edits_before(self) -> list[int]:
        is_edit = (line.kind not in (CONTEXT, HUNK) for line in self._lines)
        return list(accumulate(is_edit, initial=self._page.edit_rows))

    @cached_property
    def _pairs(self) -> list[Pair]:
        """Every line, in the order for two columns. An unchanged line is listed once."""
        pairs: list[Pair] = []
        indexes = range(len(self._lines))
        for is_edit, group in groupby(indexes, key=lambda index: self._side(index) in _SIGNS):
            run = list(group)
            if not is_edit or any(self._is_piece(index) for index in run):
                pairs += ((None, index) for index in run)
                continue
            old, new = ([i for i in run if self._side(i) == side] for side in (REMOVED, ADDED))
            texts = ([self._texts[index] for index in side] for side in (old, new))
            pairs += (
                (None if a is None else old[a], None if b is None else new[b])
                for a, b in aligned(*texts)
            )
        return pairs

    @cached_property
    def _partners(self) -> dict[int, int]:
        both = [(old, new) for old, new in self._pairs if old is not None and new is not None]
        return dict(both) | {new: old for old, new in both}

    @cached_property
    def _page_colours(self) -> list[list[Span]]:
        return page_colours(self._change.path, [line.kind for line in self._lines], self._texts)

    def _side(self, index: int) -> str:
        """Return a line's kind. A remark on a missing newline has that of the line above it."""
        kind = self._lines[index].kind
        return self._lines[index - 1].kind if kind == NO_NEWLINE and index else kind

    def _is_piece(self, index: int) -> bool:
        line = self._lines[index]
        return line.continued or len(line.data) > _MAX_PAIRED_BYTES

    def _line_texts(self) -> Iterator[str]:
        mode, next_line = "", self._page.next_line
        for line in self._lines:
            text = _decoded(line.data)
            if line.kind == HUNK:
                text = _hunk_heading(text, line.new - next_line)
            elif line.kind == NO_NEWLINE:
                text = "The link points there" if mode == LINK else text.lstrip()
            mode = self._change.old_mode if line.kind == REMOVED else self._change.new_mode
            next_line = line.new + (line.kind in (ADDED, CONTEXT))
            yield text

    def _moved(self, line: PatchLine) -> MovedLine | None:
        moves = self._diff.moves
        side = {ADDED: moves.added, REMOVED: moves.removed}.get(line.kind, {})
        return side.get(LineId(self._file, line.number))

    def _styled(self, index: int) -> DiffRow:
        line, text = self._lines[index], self._texts[index]
        moved = self._moved(line)
        is_copy = moved is not None and moved.other == line.data
        signs = _MOVED_SIGNS if is_copy else _SIGNS
        sign, colour, tint = signs.get(line.kind, (" ", "muted", ""))
        spans = [] if is_copy else [*self._syntax(index), *self._changed_words(index, moved)]
        old = str(line.old) if line.kind in (REMOVED, CONTEXT) else ""
        new = str(line.new) if line.kind in (ADDED, CONTEXT) else ""
        if line.continued:
            old, new = "", "↪"
        elif line.kind == HUNK:
            new, tint = "⋯", "hunk"
        elif line.kind == NO_NEWLINE:
            sign, colour, tint = "↑", "yellow", "yellow"
        elif self._diff.groups.get(self._file) == "conflict" and text.startswith(_CONFLICT_MARKERS):
            sign, colour, tint, spans = "!", "yellow", "marker", []
        numbers = [new or old] if self._split else [old, new]
        row = displayed(text, spans)._replace(
            gutter=self._gutter(numbers, sign, colour), style_name=tint
        )
        above, below = self._captions(line, moved, len(numbers)) if moved else ((), ())
        return DiffRow(row, self._gutter([old or new], sign, colour), above, below)

    def _gutter(self, numbers: Sequence[str], sign: str, colour: str) -> tuple[Part, ...]:
        return (("".join(f" {each:>{self._digits}}" for each in numbers) + f" {sign} ", colour),)

    def _syntax(self, index: int) -> Sequence[Span]:
        line = self._lines[index]
        if line.kind in (HUNK, NO_NEWLINE) or line.continued:
            return ()
        whole = self.colours and (self.colours.old if line.kind == REMOVED else self.colours.new)
        if whole and line.number <= len(whole):
            return whole[line.number - 1]
        return self._page_colours[index]

    def _changed_words(self, index: int, moved: MovedLine | None) -> list[Span]:
        line, text = self._lines[index], self._texts[index]
        if moved:
            other = _decoded(moved.other)
        elif line.kind in _SIGNS and index in self._partners:
            partner = self._lines[self._partners[index]]
            if partner.kind not in _SIGNS or self._moved(partner):
                return []
            other = _decoded(partner.data)
        else:
            return []
        if line.kind == REMOVED:
            return changed_words(text, other, always=bool(moved))[0]
        return changed_words(other, text, always=bool(moved))[1]

    def _captions(
        self, line: PatchLine, moved: MovedLine, columns: int
    ) -> tuple[tuple[ViewerRow, ...], tuple[ViewerRow, ...]]:
        """Return the label over a moved block, and the old text under a line that was edited."""
        above, below = [], []
        block, is_added = moved.block, line.kind == ADDED
        here, there = (block.target, block.source) if is_added else (block.source, block.target)
        if here.number == line.number:
            change = self._diff.changes[there.file]
            path = change.old_path if is_added else change.path
            where = f"line {there.number}" if there.file == here.file else f"{path}:{there.number}"
            label = f"{count(block.lines, 'line')} moved {'from' if is_added else 'to'} {where}"
            edits = [f"{block.edited} edited"] * bool(block.edited)
            edits += [f"indented {'more' if block.shift > 0 else 'less'}"] * bool(block.shift)
            row = joined([(label, "magenta"), *((f", {each}", "yellow strong") for each in edits)])
            above.append(row._replace(gutter=self._gutter([""] * columns, "┌", "magenta")))
        if is_added and moved.is_edited:
            before = _shifted(_decoded(moved.other), block.shift)
            row = displayed(before, changed_words(before, _decoded(line.data), always=True)[0])
            gutter = self._gutter(["", "was"][-columns:], "−", "red")
            below.append(row._replace(gutter=gutter, style_name="removed"))
        return tuple(above), tuple(below)


def _decoded(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _shifted(text: str, shift: int) -> str:
    """Indent a line as its block was, so that it lines up with the line that it became."""
    code = text.lstrip(" \t")
    indent = text[: len(text) - len(code)]
    return (indent[:shift] if shift < 0 else indent + (indent[-1:] or " ") * shift) + code


def _hunk_heading(text: str, skipped: int) -> str:
    """Say how many lines come before a hunk unshown, and in which function it starts."""
    if skipped <= 0:
        return "Start of the file"
    function = text.partition("@@")[2].strip()
    return f"{count(skipped, 'line')} not shown{f' · {function}' if function else ''}"
