"""Widgets that draw only the lines in view, and redraw only those that changed."""

from collections.abc import Callable, Sequence

from textual.content import Content
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.style import Style
from textual.visual import Visual
from textual.widget import Widget

from deck.ui.views.ink import BLANK, cell, ink, line


def strip_of(widget: Widget, content: Content, width: int, style: Style) -> Strip:
    strips = Visual.to_strips(widget, cell(content, width), width, 1, style, apply_selection=False)
    return strips[0] if strips else Strip.blank(width, style.rich_style)


class Bar(Widget):
    """One line, drawn for whatever width it has."""

    ALLOW_SELECT = False

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._draw: Callable[[int], Content] = lambda width: BLANK

    def show(self, draw: Callable[[int], Content]) -> None:
        before, self._draw = self._draw(self.size.width), draw
        if not before.is_same(draw(self.size.width)):
            self.refresh()

    def render(self) -> Content:
        return cell(self._draw(self.size.width), self.size.width)


class Sheet(ScrollView):
    """Subclasses say what is on a line, and call `redraw` when that may have changed."""

    ALLOW_SELECT = False

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._drawn: dict[int, tuple[int, Content]] = {}  # by screen line

    @property
    def room(self) -> int:
        """The width for text, between a margin on each side."""
        return max(self.scrollable_content_region.width - 2, 0)

    def content_at(self, index: int) -> Content:
        raise NotImplementedError

    def style_at(self, index: int) -> Style:
        return self.visual_style

    def render_line(self, y: int) -> Strip:
        index = y + self.scroll_offset.y
        content = self.content_at(index)
        self._drawn[y] = index, content
        return strip_of(self, content, self.size.width, self.style_at(index))

    def redraw(self, length: int) -> None:
        self.virtual_size = Size(0, length)
        for y in range(self.size.height):
            index = y + self.scroll_offset.y
            drawn = self._drawn.get(y)
            if not (drawn and drawn[0] == index and drawn[1].is_same(self.content_at(index))):
                self.refresh_line(index)

    def step(self, lines: int) -> None:
        self.scroll_to(y=self.scroll_offset.y + lines, animate=False, immediate=True)


class Page(Sheet, can_focus=True):
    """Text that is wrapped to fit, and scrolls."""

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._write: Callable[[int], Sequence[Content]] = lambda width: ()
        self._lines: Sequence[Content] = ()

    def show(self, write: Callable[[int], Sequence[Content]], *, rewind: bool = False) -> None:
        self._write = write
        self.on_resize()
        if rewind:
            self.scroll_to(y=0, animate=False, immediate=True)

    def on_resize(self) -> None:
        self._lines = self._write(self.room) if self.room else ()
        self.redraw(len(self._lines))

    def content_at(self, index: int) -> Content:
        return line(ink(" "), self._lines[index]) if index < len(self._lines) else BLANK
