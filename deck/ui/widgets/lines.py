"""Widgets that draw only the lines in view, and redraw only those that changed."""

from collections.abc import Callable, Hashable, Sequence

from textual.cache import LRUCache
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
        self._drawn = BLANK

    def show(self, draw: Callable[[int], Content]) -> None:
        self._draw = draw
        if not self._drawn.is_same(now := draw(self.size.width)):
            self._drawn = now
            self.refresh()

    def render(self) -> Content:
        self._drawn = self._draw(self.size.width)
        return cell(self._drawn, self.size.width)


class Sheet(ScrollView):
    """Subclasses say what is on a line, and call `redraw` when that may have changed."""

    ALLOW_SELECT = False

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._drawn: dict[int, tuple[int, Content]] = {}  # by screen line
        self._strips: LRUCache[Hashable, Strip] = LRUCache(256)  # Scrolling repaints every line.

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
        width, style = self.size.width, self.style_at(index)
        look = (content.plain, tuple(content.spans), width, style, self.app.theme)
        if (strip := self._strips.get(look)) is None:
            strip = self._strips[look] = strip_of(self, content, width, style)
        return strip

    def redraw(self, length: int) -> None:
        self.virtual_size = Size(0, length)
        for y in range(self.size.height):
            index = y + self.scroll_offset.y
            drawn = self._drawn.get(y)
            if not (drawn and drawn[0] == index and drawn[1].is_same(self.content_at(index))):
                self.refresh_line(index)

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

    def content_at(self, index: int) -> Content:
        return line(ink(" "), self._lines[index]) if index < len(self._lines) else BLANK
