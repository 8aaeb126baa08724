"""Widgets that draw only the lines in view, and redraw only those that changed."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from textual.cache import LRUCache
from textual.content import Content
from textual.geometry import Region, Size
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
        self._drawn = BLANK

    def show(self, draw: Callable[[int], Content]) -> None:
        self._draw = draw
        if not self._drawn.is_same(now := draw(self.size.width)):
            self._drawn = now
            self.refresh()

    def render(self) -> Content:
        self._drawn = self._draw(self.size.width)
        return cell(self._drawn, self.size.width)


class _Frame(NamedTuple):
    """What the lines of one frame share, and Textual would work out anew for each."""

    top: int
    width: int
    room: int
    style: Style
    theme: str


class Sheet(ScrollView):
    """Subclasses say what is on a line, and call `redraw` when that may have changed."""

    ALLOW_SELECT = False

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._drawn: dict[int, tuple[int, Content]] = {}  # by screen line
        self._strips: LRUCache[Hashable, Strip] = LRUCache(128)  # Scrolling repaints every line.
        self._frame: _Frame | None = None

    @property
    def room(self) -> int:
        """The width for text, between a margin on each side."""
        return max(self.scrollable_content_region.width - 2, 0)

    def content_at(self, index: int, room: int) -> Content:
        raise NotImplementedError

    def style_at(self, index: int) -> Style | None:
        """None for the widget's own."""
        return None

    def render_lines(self, crop: Region) -> list[Strip]:
        self._frame = self._measured()
        try:
            return super().render_lines(crop)
        finally:
            self._frame = None

    def _measured(self) -> _Frame:
        theme = self.app.theme
        return _Frame(self.scroll_offset.y, self.size.width, self.room, self.visual_style, theme)

    def render_line(self, y: int) -> Strip:
        top, width, room, style, theme = self._frame or self._measured()
        content, style = self.content_at(top + y, room), self.style_at(top + y) or style
        self._drawn[y] = top + y, content
        look = (content.plain, tuple(content.spans), width, style, theme)
        if (strip := self._strips.get(look)) is None:
            strip = self._strips[look] = strip_of(self, content, width, style)
        return strip

    def redraw(self, length: int) -> None:
        self.virtual_size = Size(0, length)
        if not self.size.height:  # Out of view, and Textual would bring back the lines it kept.
            self.refresh()
        top, room = self.scroll_offset.y, self.room
        for index in range(top, top + self.size.height):
            drawn = self._drawn.get(index - top)
            if not (drawn and drawn[0] == index and drawn[1].is_same(self.content_at(index, room))):
                self.refresh_line(index)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        """Textual would draw every line again, and its bar. The lines that stay need only move."""
        by, edge, cache = round(new_value) - round(old_value), self.gutter.top, self._styles_cache
        rows = range(self.size.height)
        staying = {
            y - by: (drawn, cache._cache[edge + y])
            for y, drawn in self._drawn.items()
            if y in rows and y - by in rows and drawn[0] == round(old_value) + y
            if edge + y in cache._cache and not cache.is_dirty(edge + y)
        }
        if by:
            self.refresh(self.size.region)
            for y, (drawn, strip) in staying.items():
                self._drawn[y], cache._cache[edge + y] = drawn, strip
                cache._dirty_lines.discard(edge + y)
        if self.show_vertical_scrollbar:
            self.call_later(setattr, self.vertical_scrollbar, "position", new_value)

    def paint_now(self) -> None:
        """Ahead of whatever else has changed, which Textual would lay out and draw first."""
        screen = self.screen
        if screen.is_active and not screen._layout_required and not screen._scroll_required:
            screen._compositor.update_widgets({self})
            update = screen._compositor.render_update(screen_stack=self.app._background_screens)
            self.app._display(screen, update)

    def step(self, lines: int) -> None:
        self.scroll_to(y=self.scroll_offset.y + lines, animate=False, immediate=True)


class Page(Sheet, can_focus=True):
    """Text that is wrapped to fit, and scrolls."""

    def __init__(self, *, id: str | None = None, fills: bool = False) -> None:
        """`fills` promises that its height is never its text's, which spares a layout."""
        super().__init__(id=id)
        self._fills = fills
        self._write: Callable[[int], Sequence[Content]] = lambda width: ()
        self._lines: Sequence[Content] = ()

    def show(self, write: Callable[[int], Sequence[Content]], *, rewind: bool = False) -> None:
        self._write = write
        self.on_resize()
        if rewind:
            self.scroll_to(y=0, animate=False, immediate=True)

    def on_resize(self) -> None:
        before, self._lines = self._lines, self._write(self.room) if self.room else ()
        if len(before) != len(self._lines) and not self._fills:
            # While a layout is pending, Textual keeps the height that it measured before this.
            self.call_after_refresh(self.refresh, layout=True)
        self.redraw(max(len(self._lines), self.size.height * self._fills))

    def content_at(self, index: int, room: int) -> Content:
        return line(ink(" "), self._lines[index]) if index < len(self._lines) else BLANK
