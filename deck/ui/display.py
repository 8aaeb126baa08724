"""What the terminal shows, so that a frame sends only the cells that differ.

Textual sends every line that it draws again, which for one scrolled row is the whole list.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import compress, count, repeat
from operator import ne
from typing import NamedTuple

from rich.color import Color, ColorSystem
from rich.console import Console
from rich.style import Style
from textual._compositor import ChopsUpdate, CompositorUpdate, LayoutUpdate
from textual.strip import Strip

# Terminals disagree on the width of anything else, so such text is always sent whole.
_UNSURE = re.compile(
    "[^ -~\xa0-\xac\xae-\u02ff\u0370-\u0482\u2010-\u2027\u2030-\u205e\u2190-\u27ff]"
)
_SHIFTS = (1, -1, 2, -2, 3, -3)  # a key, or a notch of the wheel
_FEWEST_SCROLLED = 6  # lines
_GAP = 4  # Sending this many cells again costs less than moving past them.
_RESET = "\x1b[0m"


class Pen(NamedTuple):
    attributes: str = ""
    colour: str = "39"
    background: str = "49"


Cell = tuple[str, Pen] | None  # None if nobody knows what the terminal has there
Line = list[Cell]


class Piece(NamedTuple):
    x: int
    y: int
    strip: Strip


class Display:
    def __init__(self) -> None:
        self._lines: list[Line] = []
        self._whole: list[Piece] = []  # the last full frame, until a later one needs its cells

    @property
    def forgotten(self) -> bool:
        return not (self._lines or self._whole)

    def forget(self) -> None:
        """Until the next full frame, everything goes out as Textual made it."""
        self._lines, self._whole = [], []

    def frame(self, update: CompositorUpdate) -> CompositorUpdate:
        """Counts as shown only once it is rendered, since Textual may drop it."""
        return _Frame(self, update)

    def send(self, update: CompositorUpdate, console: Console) -> str:
        """A full frame goes out whole, and so mends whatever else has written to the terminal."""
        if not isinstance(update, ChopsUpdate):
            self.forget()
            if isinstance(update, LayoutUpdate):
                self._whole = [Piece(0, y, Strip.join(one)) for y, one in enumerate(update.strips)]
            erased = [_erase(piece) for piece in self._whole if not _is_sure(piece.strip)]
            return "".join([*erased, update.render_segments(console)])
        if self._whole:
            self._lines = [_cells(piece.strip, console) for piece in self._whole]
            self._whole = []
        pieces = list(_pieces(update))
        if not all(map(self._fits, pieces)):
            self.forget()
            return update.render_segments(console)
        return self._changes(pieces, console)

    def _fits(self, piece: Piece) -> bool:
        end = piece.x + piece.strip.cell_length
        return piece.y < len(self._lines) and end <= len(self._lines[piece.y])

    def _changes(self, pieces: Sequence[Piece], console: Console) -> str:
        before, after = self._lines, self._lines.copy()
        verbatim: list[str] = []
        unsure = {piece.y for piece in pieces if not _is_sure(piece.strip)}
        for x, y, strip in pieces:
            if y in unsure:
                verbatim += _erase(Piece(x, y, strip)), strip.render(console)
                after[y] = [None] * len(before[y])
            else:
                after[y] = after[y].copy()
                after[y][x : x + strip.cell_length] = _cells(strip, console)
        changed = [y for y, line in enumerate(after) if y in unsure or line != before[y]]
        ways = [_repaint(before, after, changed)]
        if len(changed) >= _FEWEST_SCROLLED:
            ways += _scrolled(before, after, range(changed[0], changed[-1] + 1))
        self._lines = after
        return "".join([min(ways, key=len), *verbatim])


class _Frame(CompositorUpdate):
    def __init__(self, display: Display, update: CompositorUpdate) -> None:
        self._display, self._update = display, update

    def render_segments(self, console: Console) -> str:
        return self._display.send(self._update, console)


def _pieces(update: ChopsUpdate) -> Iterator[Piece]:
    for y, left, right in update.spans:
        for end, (x, strip) in zip(update.chop_ends[y], update.chops[y].items(), strict=False):
            if strip is not None and x < right and end > left:
                yield Piece(x, y, strip if end <= right else strip.crop(0, right - x))


def _is_sure(strip: Strip) -> bool:
    text = strip.text
    return len(text) == strip.cell_length and not _UNSURE.search(text)


def _cells(strip: Strip, console: Console) -> Line:
    if not _is_sure(strip):
        return [None] * strip.cell_length
    cells: Line = []
    system = console._color_system or ColorSystem.TRUECOLOR
    for text, style, _ in strip:
        pen, kept = _pen(style, system), text.rstrip(" ")
        cells += zip(kept, repeat(pen))
        cells += [(" ", pen)] * (len(text) - len(kept))  # Most of a screen, so they are shared.
    return cells


@lru_cache(maxsize=1024)
def _pen(style: Style | None, system: ColorSystem) -> Pen:
    def codes(colour: Color | None, *, foreground: bool) -> str:
        return ";".join((colour or Color.default()).downgrade(system).get_ansi_codes(foreground))

    style = style or Style.null()
    return Pen(
        Strip.render_ansi(style.without_color, system),
        codes(style.color, foreground=True),
        codes(style.bgcolor, foreground=False),
    )


def _scrolled(before: Sequence[Line], after: Sequence[Line], rows: range) -> list[str]:
    """Let the terminal move the rows, and then mend what should have stayed."""
    if any(None in after[y] for y in rows):
        return []
    middle = rows[len(rows) // 2 - 1 : len(rows) // 2 + 2]
    moved = {y: list(map(ne, before[y], after[y])) for y in middle}

    def misses(shift: int) -> int:
        if middle[0] + shift not in rows or middle[-1] + shift not in rows:
            return len(middle) * len(after[0])
        return sum(sum(compress(map(ne, before[y + shift], after[y]), moved[y])) for y in middle)

    shift = min(_SHIFTS, key=misses)
    shifted = list(before)
    for y in rows:
        shifted[y] = before[y + shift] if y + shift in rows else [None] * len(before[y])
    # An index at the region's last line, or a reverse index at its first: both are the VT100's.
    edge, step = (rows[-1], "\x1bD") if shift > 0 else (rows[0], "\x1bM")
    scroll = f"\x1b[{rows[0] + 1};{rows[-1] + 1}r{_move(0, edge)}{step * abs(shift)}\x1b[r"
    return [scroll + _repaint(shifted, after, rows)]


def _repaint(before: Sequence[Line], after: Sequence[Line], rows: Iterable[int]) -> str:
    out: list[str] = []
    held = Pen()
    for y in rows:
        line, cursor = after[y], -_GAP - 1
        for x in compress(count(), map(ne, before[y], line)):
            if (cell := line[x]) is None:
                continue
            if x != cursor:
                between = line[cursor:x] if x - cursor <= _GAP else [None]
                alike = [each[0] for each in between if each and each[1] == held]
                out += alike if len(alike) == len(between) else [_move(x, y)]
            if cell[1] != held:
                out.append(_change(held, cell[1]))
            out.append(cell[0])
            held, cursor = cell[1], x + 1
    return "".join(out) + _RESET * (held != Pen())


@lru_cache(maxsize=1024)
def _change(held: Pen, wanted: Pen) -> str:
    codes = []
    if held.attributes != wanted.attributes:
        codes, held = ["0"], Pen()
    codes += [new for old, new in zip(held, wanted, strict=True) if old != new]
    return f"\x1b[{';'.join(codes)}m"


def _erase(piece: Piece) -> str:
    """Text that a terminal draws narrower than it was counted would leave old cells behind."""
    return f"{_move(piece.x, piece.y)}\x1b[{piece.strip.cell_length}X"


def _move(x: int, y: int) -> str:
    return f"\x1b[{y + 1};{x + 1}H"
