"""A choice of action, and the fields of each action's response."""

import asyncio
from collections.abc import Callable, Mapping, Sequence

from textual.app import ComposeResult
from textual.containers import VerticalScroll

from deck.core.forms import Field, fields_of
from deck.core.runs import Option
from deck.ui.widgets.fields import Choice, FieldRow


class Form(VerticalScroll, can_focus=False, inherit_bindings=False):
    """Every action keeps its own rows, so looking at another loses nothing that was typed."""

    def __init__(self, options: Sequence[Option], changed: Callable[[], None]) -> None:
        super().__init__()
        self._options, self._changed = {each.action: each for each in options}, changed
        fields = {each.action: fields_of(each.response_schema) for each in options}
        titles = [len(field.title) for each in fields.values() for field in each]
        margin = min(max([8, *titles]), 18) + 2
        choice = Choice(list(self._options), options[0].action, changed=self._switch)
        self.action_row = FieldRow(Field("action", "choice", True, ""), margin, choice)
        self._rows = {name: [FieldRow(f, margin) for f in each] for name, each in fields.items()}

    def compose(self) -> ComposeResult:
        yield self.action_row
        for action, rows in self._rows.items():
            for row in rows:
                row.display = action == self.option.action
                yield row

    @property
    def option(self) -> Option:
        return self._options[self.action_row.editor.text]

    @property
    def rows(self) -> list[FieldRow]:
        return [self.action_row, *self._rows[self.option.action]]

    @property
    def current(self) -> FieldRow:
        return next(
            (row for row in self.rows if row.editor is self.screen.focused), self.action_row
        )

    def on_descendant_focus(self) -> None:
        for row in self.rows:
            row.mark_current(row is self.current)

    def go_to(self, row: FieldRow) -> None:
        self.screen.set_focus(row.editor, scroll_visible=False)
        self.call_after_refresh(row.scroll_visible, animate=False)

    def move(self, by: int) -> None:
        self.go_to(self.rows[(self.rows.index(self.current) + by) % len(self.rows)])

    async def typed(self) -> dict[str, str]:
        """Waits for the editors to take in the keys that are still on their way to them."""
        for row in self.rows[1:]:
            taken = asyncio.Event()
            if row.editor.call_later(taken.set):
                await taken.wait()
        return {row.field.name: row.editor.text for row in self.rows[1:]}

    def blame(self, faults: Mapping[str, str]) -> list[str]:
        """Put each fault under its field, and go to the first. Gives those that have no field."""
        rows = {row.field.name: row for row in self.rows[1:]}
        for name, row in rows.items():
            row.blame(faults.get(name))
        if first := next((row for name, row in rows.items() if name in faults), None):
            self.go_to(first)
        return [fault for name, fault in faults.items() if name not in rows]

    def _switch(self) -> None:
        for action, rows in self._rows.items():
            for row in rows:
                row.display = action == self.option.action
        self._changed()
