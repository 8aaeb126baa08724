"""The Weave tab: the matrix above, and the selected line's reason and log below."""

from collections.abc import Callable, Sequence

from textual.content import Content

from deck.core.gates import UNDER_WAY
from deck.core.gates import Content as Readable
from deck.core.runs import Detail
from deck.core.weaving.matrix import Row, Weave
from deck.ui.views import weave
from deck.ui.views.ink import BLANK, ink, line
from deck.ui.widgets.tabs import ListTab

_MARGINS = 3  # of the list below: one on each side, and its scrollbar


class WeaveTab(ListTab[weave.Line]):
    def __init__(self, moved: Callable[[], None]) -> None:
        super().__init__(weave.identify, "This run has woven nothing.")
        self._moved = moved
        self._weave: Weave | None = None
        self._fitted: dict[int, weave.Matrix] = {}

    @property
    def item(self) -> Row | None:
        return row if isinstance(row := self.rows.selected, Row) else None

    def show(self, detail: Detail, *, fresh: bool) -> None:
        self._weave, self._fitted = detail.weave, {}
        lines = weave.lines_of(detail.weave) if detail.weave else []
        self.fill(lines, lambda row, width: self._matrix(width).row(row, width), fresh)
        if lines:
            self._head.display = True
            self._head.show(self._heading)
            self._head.refresh()

    def notes(self, row: weave.Line, width: int) -> Sequence[Content]:
        return weave.notes(row, self._weave, width) if self._weave else ()

    def readable(self, row: weave.Line) -> tuple[Readable, bool] | None:
        gate = weave.shown_gate(row)
        return (gate.log, gate.status in UNDER_WAY or gate.failed) if gate and gate.log else None

    def _follow(self) -> None:
        super()._follow()
        self._moved()  # Each line has its own keys.

    def _heading(self, width: int) -> Content:
        return line(ink(" "), self._matrix(width - _MARGINS).head()) if self._weave else BLANK

    def _matrix(self, width: int) -> weave.Matrix:
        assert self._weave
        if width not in self._fitted:
            self._fitted[width] = weave.Matrix.fitting(self._weave, width)
        return self._fitted[width]
