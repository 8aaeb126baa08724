"""The parts of a form: a box to write in, a choice, and a labelled row that holds either."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.events import Click, Key, Paste
from textual.widget import Widget
from textual.widgets import Static, TextArea

from deck.core.forms import Field
from deck.core.text import clean, one_line
from deck.ui.views.ink import ACCENT, BAD, MUTED, STRONG, ink, line

_BETWEEN = 3


class TextBox(TextArea):
    def __init__(self, text: str = "", *, placeholder: str, one_line: bool = False) -> None:
        super().__init__(clean(text), placeholder=ink(placeholder), compact=True)
        self.cursor_blink = self.highlight_cursor_line = False
        self._one_line = one_line

    def on_key(self, event: Key) -> None:
        if event.key in ("ctrl+j", "shift+enter"):
            event.stop().prevent_default()
            self.insert("" if self._one_line else "\n")
        elif event.key == "backspace":  # As a binding, it would act after the keys that follow it.
            event.stop().prevent_default()
            self.action_delete_left()

    def on_paste(self, event: Paste) -> None:
        """What is pasted here is often a piece of an agent's log."""
        event.stop().prevent_default()
        text = event.text.replace("\r\n", "\n").replace("\r", "\n")
        self.replace((one_line if self._one_line else clean)(text), *self.selection)


class Choice(Widget, can_focus=True):
    """One of a few words. If it is `optional`, stepping past either end chooses none."""

    ALLOW_SELECT = False
    # With priority, the choice has changed before the next key is read.
    BINDINGS: ClassVar = [
        Binding("left,h", "turn(-1)", show=False, priority=True),
        Binding("right,l,space", "turn(1)", show=False, priority=True),
    ]

    def __init__(
        self,
        labels: Sequence[str],
        text: str = "",
        *,
        optional: bool = False,
        changed: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__()
        self._labels, self._optional, self._changed = labels, optional, changed
        self.text = text if text in labels else ""

    def render(self) -> Content:
        rows = self._flow(self.size.width)
        return Content("\n").join(
            [line(*map(self._drawn, row), gap=" " * _BETWEEN) for row in rows]
        )

    def get_content_height(self, container: object, viewport: object, width: int) -> int:
        return len(self._flow(width))

    def action_turn(self, by: int) -> None:
        ring = ["", *self._labels] if self._optional or not self.text else self._labels
        self._choose(ring[(ring.index(self.text) + by) % len(ring)])

    def on_click(self, event: Click) -> None:
        edge = 0
        for row in self._flow(self.size.width)[event.y : event.y + 1]:
            for label in row:
                edge += self._drawn(label).cell_length + _BETWEEN
                if event.x < edge:
                    self._choose(label)
                    return

    def _choose(self, label: str) -> None:
        self.text = label
        self.refresh()
        self._changed()

    def _drawn(self, label: str) -> Content:
        if label != self.text:
            return ink(f"○ {label}", MUTED)
        return ink(f"● {label}", f"bold {ACCENT}" if self.has_focus else STRONG)

    def _flow(self, width: int) -> list[list[str]]:
        rows: list[list[str]] = []
        used = 0
        for label in self._labels:
            size = self._drawn(label).cell_length
            if not rows or used + size > width:
                rows.append([])
                used = 0
            rows[-1].append(label)
            used += size + _BETWEEN
        return rows


class FieldRow(Horizontal):
    """A name, its editor, and under that what is wrong with it."""

    def __init__(self, field: Field, margin: int, editor: Choice | None = None) -> None:
        super().__init__()
        self.field, self.editor = field, editor or _editor_for(field, lambda: self.blame(None))
        self._name_cell = Static(ink(field.title), classes="name")
        self._name_cell.styles.width = margin
        self._edge, self._fault, self._blamed = Static(classes="edge"), Static(), ""
        self._fault.display = False

    def compose(self) -> ComposeResult:
        yield self._edge
        yield self._name_cell
        yield Vertical(self.editor, self._fault)

    def on_text_area_changed(self) -> None:
        if self.editor.text != self._blamed:
            self.blame(None)

    def mark_current(self, current: bool) -> None:
        self.set_class(current, "current")
        self._edge.update("▌" if current else " ")

    def blame(self, fault: str | None) -> None:
        """It stands until the field is changed."""
        self._blamed = self.editor.text
        self._fault.update(ink(f"✗ {fault}", BAD))
        self._fault.display = fault is not None


def _editor_for(field: Field, chosen: Callable[[], None]) -> TextBox | Choice:
    if field.kind == "choice":
        return Choice(
            list(field.choices), field.default, optional=not field.required, changed=chosen
        )
    # The line under the form has the whole shape.
    brief = {"number": field.shape, "list": "one a line", "json": "JSON"}.get(field.kind)
    hint = ", ".join(filter(None, ("required" if field.required else "optional", brief)))
    return TextBox(field.default, placeholder=hint, one_line=field.kind in ("line", "number"))
