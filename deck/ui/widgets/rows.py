"""A list whose selection follows an identity, never a row number."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import chain, zip_longest
from typing import ClassVar, Generic, TypeVar

from textual.content import Content
from textual.events import Click
from textual.geometry import Size
from textual.message import Message
from textual.style import Style

from deck.ui.background import after
from deck.ui.views.ink import ACCENT, BLANK, MUTED, cell, ink, line
from deck.ui.widgets.lines import Sheet

T = TypeVar("T")
_KEPT_LINES = 200
_MEASURE_SECONDS = 3.0


class Rows(Sheet, Generic[T], can_focus=True):
    """When the selected row vanishes nothing is selected, so no key can hit its neighbour.

    `identify` gives None for a row that cannot be selected. `moved` is a call, not a message,
    so that whatever depends on the selection has changed before the next key is read.
    """

    COMPONENT_CLASSES: ClassVar = {"rows--selected"}

    class Opened(Message):
        """A row was double-clicked."""

    def __init__(
        self,
        identify: Callable[[T], Hashable | None],
        moved: Callable[[], None],
        *,
        id: str | None = None,
    ) -> None:
        super().__init__(id=id)
        self._identify, self._moved = identify, moved
        self._draw: Callable[[T, int], Content] = lambda row, width: BLANK
        self._rows: Sequence[T] = ()
        self._lines: dict[tuple[int, int], tuple[T, Content]] = {}  # by a row's id, and the width
        self._identity: Hashable | None = None
        self._index = 0  # where the selection is, or last was
        self._present = False
        self._measuring = False
        self.touched = False  # whether the user has moved the selection

    @property
    def selected(self) -> T | None:
        return self._rows[self._index] if self._present else None

    @property
    def vanished(self) -> bool:
        return self._identity is not None and not self._present

    def show(self, rows: Sequence[T], draw: Callable[[T, int], Content]) -> None:
        was_in_view = 0 <= self._index - self.scroll_offset.y < self.size.height
        if not _same_drawing(draw, self._draw):
            self._lines.clear()
        self._rows, self._draw = rows, draw
        self._present = False
        if self._identity is None:
            self._settle(0, 1)
        else:
            self._find(self._identity)
        self.redraw(self._length())
        if was_in_view:
            self._reveal()

    def update(self) -> None:
        """Draw the rows anew, though they are the same."""
        self._lines.clear()
        self.redraw(self._length())

    def select(self, identity: Hashable) -> None:
        self._find(identity)
        self._after_move()

    def select_first(self) -> None:
        self._identity, self._present = None, False
        self._settle(0, 1)
        self._after_move()

    def step(self, lines: int) -> None:
        self.touched = True
        start = self._index + (lines if self._present or abs(lines) > 1 else min(lines, 0))
        self._settle(start, 1 if lines > 0 else -1)
        self._after_move(by_key=True)

    def content_at(self, index: int, room: int) -> Content:
        if index >= len(self._rows):
            return BLANK
        row = self._rows[index]
        if (kept := self._lines.get((id(row), room))) is None:
            if len(self._lines) > _KEPT_LINES:
                self._lines.clear()
            drawn = line(ink(" "), cell(self._draw(row, room), room))
            kept = self._lines[id(row), room] = row, drawn
        if self._present and index == self._index:
            return line(ink("▌", ACCENT if self.has_focus else MUTED), kept[1][1:])
        return kept[1]

    def style_at(self, index: int) -> Style | None:
        selected = self._present and index == self._index
        return self.get_visual_style("rows--selected") if selected else None

    def on_resize(self) -> None:
        if self._index < self.size.height:  # It may have scrolled only because it was smaller.
            self.scroll_to(y=0, animate=False, immediate=True, force=True)
        self._reveal()

    def on_click(self, event: Click) -> None:
        offset = event.get_content_offset(self)
        index = offset.y + self.scroll_offset.y if offset else len(self._rows)
        if index < len(self._rows) and (identity := self._identify(self._rows[index])):
            self.touched = True
            self.select(identity)
            if event.chain == 2:
                self.post_message(self.Opened())

    def _length(self) -> int:
        """A new length costs a layout. Far from the end it only moves the bar, so it can wait."""
        known, length = self.virtual_size.height, len(self._rows)
        in_reach = max(self.scroll_offset.y, self._index) + 2 * self.app.size.height
        if known == length or min(known, length) < in_reach:
            return length
        if not self._measuring:
            self._measuring = True
            after(_MEASURE_SECONDS, self, self._measure)
        return known

    def _measure(self) -> None:
        self._measuring = False
        self.redraw(len(self._rows))

    def _find(self, identity: Hashable) -> None:
        """Outwards from where the selection was, since a row seldom moves far."""
        start = min(self._index, len(self._rows))
        pairs = zip_longest(range(start, len(self._rows)), range(start - 1, -1, -1))
        for index in chain.from_iterable(pairs):
            if index is not None and self._identify(self._rows[index]) == identity:
                self._identity, self._index, self._present = identity, index, True
                return

    def _settle(self, start: int, direction: int) -> None:
        """Select the first selectable row from `start` onwards, or else the nearest behind it."""
        start = max(0, min(start, len(self._rows) - 1))
        for way in (direction, -direction) if self._rows else ():
            for index in range(start, len(self._rows) if way > 0 else -1, way):
                if (identity := self._identify(self._rows[index])) is not None:
                    self._identity, self._index, self._present = identity, index, True
                    return

    def _after_move(self, *, by_key: bool = False) -> None:
        self.virtual_size = Size(0, self._length())
        self._reveal()
        self.redraw(self._length())
        if by_key:
            self.paint_now()
        self._moved()

    def _reveal(self) -> None:
        """Keep the line above in view too: it may be the row's heading."""
        height, top = self.size.height, self.scroll_offset.y
        wanted = max(min(top, self._index - 1), self._index - height + 1, 0)
        if self._present and height and wanted != top:
            self.scroll_to(y=wanted, animate=False, immediate=True, force=True)


def _same_drawing(one: object, other: object) -> bool:
    """Only where every setting is a value that cannot have changed since."""
    if not (isinstance(one, partial) and isinstance(other, partial)):
        return False
    fixed = all(isinstance(each, Hashable) for each in (*one.args, *one.keywords.values()))
    return fixed and (one.func, one.args, one.keywords) == (other.func, other.args, other.keywords)
