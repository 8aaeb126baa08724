"""A scrolling widget that turns rows into strips, in the theme's colours."""

from collections.abc import Iterable
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from rich.text import Span as RichSpan
from rich.text import Text
from textual.cache import LRUCache
from textual.scroll_view import ScrollView
from textual.strip import Strip

from deck.ui.viewer.document import Row, Span

_LOOKS = """
    muted strong escape more match current-match selected heading hunk cursor note
    added removed added-word removed-word comment keyword string number name type
    red green yellow blue magenta cyan
"""


class Painted(ScrollView):
    COMPONENT_CLASSES: ClassVar = {f"viewer--{look}" for look in _LOOKS.split()}
    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self._looks: dict[str, Style] = {}
        self._strips: LRUCache[object, Strip] = LRUCache(256)

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._looks.clear()
        self._strips.clear()

    def paint(self, row: Row, shift: int = 0) -> Strip:
        """`row`, moved `shift` cells to the left. A mark shows where text is out of sight."""
        key = (row, shift, self.scrollable_content_region.width)
        if (strip := self._strips.get(key)) is None:
            strip = self._strips[key] = self._paint(*key)
        return strip

    def _paint(self, row: Row, shift: int, width: int) -> Strip:
        base = self.rich_style + self._look(row.look)
        gutter = Strip([Segment(text, base + self._look(look)) for text, look in row.gutter])
        room = max(width - gutter.cell_length, 2)
        # Styling is the costly part, so what lies far to the right is left out first.
        near = row.text[: 2 * (shift + room)]
        body = self._styled(near, row.spans, base)
        left = int(shift > 0 and bool(near))
        right = int(body.cell_length > shift + room or len(near) < len(row.text))
        more = base + self._look("more")
        strips = [
            gutter,
            Strip([Segment("‹" * left, more)]),
            body.crop_extend(shift + left, shift + room - right, base),
            Strip([Segment("›" * right, more)]),
        ]
        return Strip.join(strips).adjust_cell_length(width, base)

    def _styled(self, text: str, spans: Iterable[Span], base: Style) -> Strip:
        styled = [
            RichSpan(start, min(end, len(text)), self._look(look))
            for start, end, look in spans
            if look and start < min(end, len(text))
        ]
        segments = Text(text, spans=styled).render(self.app.console)
        return Strip(list(Segment.apply_style(segments, base)))

    def _look(self, name: str) -> Style:
        """Only what the style sheet sets for this look, so that looks can be layered."""
        if not name:
            return Style.null()
        if " " in name:
            return Style.chain(*map(self._look, name.split()))
        if name not in self._looks:
            rules = self.get_component_styles(f"viewer--{name}")
            whole = self.get_component_rich_style(f"viewer--{name}")
            self._looks[name] = rules.text_style + Style.from_color(
                whole.color if rules.has_rule("color") else None,
                whole.bgcolor if rules.has_rule("background") else None,
            )
        return self._looks[name]
