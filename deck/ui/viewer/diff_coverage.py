"""Which parts of a diff have been on screen."""

from collections.abc import Iterable

from rich.cells import cell_len

from deck.ui.viewer.diff_document import DiffDocument

_UNSEEN, _CUT, _SEEN = range(3)


class Coverage:
    def __init__(self, rows: int) -> None:
        self._rows = bytearray(rows)
        self._reach: dict[int, int] = {}  # how many cells of a cut row have been seen

    def add(self, document: DiffDocument, rows: Iterable[int], shift: int, width: int) -> None:
        """A changed line counts only once all of it has shown: its edit may lie past the edge."""
        room = width - document.gutter_width
        for index in (each for each in rows if self._rows[each] != _SEEN):
            row, reach = document.row(index), self._reach.get(index, 0)
            # `‹` and `›` each hide a cell.
            joins = shift + (shift > 0) <= reach
            changed = row.look in ("added", "removed")
            if not changed or (joins and cell_len(row.text) <= shift + room):
                self._rows[index] = _SEEN
            else:
                self._rows[index] = _CUT
                self._reach[index] = max(reach, shift + room - 1) if joins else reach

    def has_all(self, rows: range) -> bool:
        return self._rows.count(_SEEN, rows.start, rows.stop) == len(rows)

    def lacks_only_line_ends(self, rows: range) -> bool:
        return self._rows.find(_UNSEEN, rows.start, rows.stop) < 0 and not self.has_all(rows)
