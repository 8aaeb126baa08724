"""Answers a human step, or takes a decision over. It is frozen on the step that was on screen."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, Vertical
from textual.content import Content
from textual.events import Resize
from textual.screen import ModalScreen

from deck.core.answering import filled_in, overtaken
from deck.core.runs import Detail, PendingDecision
from deck.ui.dialogs.sign_answer import SignAnswerDialog
from deck.ui.views.ink import BAD, MUTED, WARN, hints, ink, line, prose
from deck.ui.views.question import background
from deck.ui.widgets.fields import TextBox
from deck.ui.widgets.form import Form
from deck.ui.widgets.lines import Bar, Page

if TYPE_CHECKING:
    from deck.review.desk import Desk

_WIDE, _MOST_NOTES = 120, 4


class AnswerDialog(ModalScreen[None]):
    """It never signs. It hands a response that fits its schema to the dialog that does."""

    AUTO_FOCUS = ""
    # With priority, each has acted before the next key is read.
    BINDINGS: ClassVar = [
        Binding(keys, action, show=False, priority=True)
        for keys, action in (
            ("escape,ctrl+c", "leave"),
            ("enter", "go_on"),
            ("ctrl+s", "review"),
            ("tab", "move(1)"),
            ("shift+tab", "move(-1)"),
            ("down", "step(1)"),
            ("up", "step(-1)"),
            ("j", "read(1)"),
            ("k", "read(-1)"),
            ("pagedown", "page(1)"),
            ("pageup", "page(-1)"),
        )
    ]

    def __init__(self, desk: "Desk", seen: Detail, asked: PendingDecision) -> None:
        super().__init__()
        self._desk, self._seen, self._asked = desk, seen, asked
        self._page, self._notes, self._keys = Page(id="about"), Page(id="notes"), Bar()
        self._page.can_focus = self._notes.can_focus = False
        self._form = Form(asked.options, self._action_changed)
        self._signing: SignAnswerDialog | None = None
        self._faults: Sequence[str] = ()
        self._too_late: str | None = None
        self._leaving = False

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as frame:
            frame.border_title = ink("Answer" if self._asked.for_human else "Take over")
            yield Container(self._page, Vertical(self._form, self._notes, id="reply"), id="halves")
            yield self._keys

    def on_mount(self) -> None:
        self._form.go_to(self._form.action_row)
        self._action_changed()

    def on_resize(self, event: Resize) -> None:
        self.set_class(event.size.width >= _WIDE, "beside")
        self._form.styles.max_height = max(
            event.size.height - 14 if self.has_class("beside") else event.size.height // 2 - 3, 2
        )

    def on_descendant_focus(self) -> None:
        self._explain()

    def on_text_area_changed(self) -> None:
        self._leaving = False
        self._explain()

    def follow(self, now: Detail | None) -> None:
        """Told of every change to the run. What was written stays, to be copied."""
        self._too_late = self._too_late or overtaken(self._seen, now)
        if self._too_late and self.is_mounted:
            self.query_one(".dialog").add_class("refused")
            self._explain()
        if self._signing:
            self._signing.follow(now)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """In a box, letters are text, and the arrows leave it only at its first and last line."""
        box = self.focused
        if not isinstance(box, TextBox) or action not in ("read", "step"):
            return True
        at_edge = box.navigator.is_last_wrapped_line
        if parameters == (-1,):
            at_edge = box.navigator.is_first_wrapped_line
        return action == "step" and at_edge(box.cursor_location)

    def action_move(self, by: int) -> None:
        self._form.move(by)

    def action_read(self, lines: int) -> None:
        self._page.step(lines)

    def action_page(self, direction: int) -> None:
        self._page.step(direction * max(self._page.size.height - 1, 1))

    def action_step(self, by: int) -> None:
        if self._form.current is self._form.action_row:
            self._page.step(by)
        elif by < 0 or self._form.current is not self._form.rows[-1]:
            self._form.move(by)

    async def action_leave(self) -> None:
        typed = await self._form.typed()
        written = any(typed[row.field.name] != row.field.default for row in self._form.rows[1:])
        if written and not (self._leaving or self._too_late):
            self._leaving = True
            self._explain()
        else:
            self.dismiss()

    async def action_go_on(self) -> None:
        await self._form.typed()
        row = self._form.current
        box = row.editor
        in_list = row.field.kind == "list"
        if in_list and isinstance(box, TextBox) and box.document[box.cursor_location[0]].strip():
            box.insert("\n")
        elif row is self._form.rows[-1]:
            await self.action_review()
        else:
            self._form.move(1)

    async def action_review(self) -> None:
        if self._too_late:
            return
        option = self._form.option
        response, faults = filled_in(option, await self._form.typed())
        self._faults, self._leaving = self._form.blame(faults), False
        self._explain()
        if not faults:
            self._signing = SignAnswerDialog(self._desk, self._seen, self._asked, option, response)
            self.app.push_screen(self._signing, self._back_from_signing)

    def _back_from_signing(self, _: object) -> None:
        signed, self._signing = self._signing and self._signing.signed, None
        if signed:
            self.dismiss()

    def _action_changed(self) -> None:
        self._faults = ()
        self._page.show(partial(background, self._seen, self._asked, self._form.option))
        self._explain()

    def _explain(self) -> None:
        self._notes.show(lambda width: self._note(width)[:_MOST_NOTES])
        drawn = line(ink(" "), hints(self._hints()))
        self._keys.show(lambda width: drawn)

    def _note(self, width: int) -> list[Content]:
        if self._too_late:
            return prose(
                f"{self._too_late} Nothing more can be signed here.", width, lead=ink("✗ ", BAD)
            )
        if self._leaving:
            return prose("Esc again discards what you wrote.", width, lead=ink("▲ ", WARN))
        if self._faults:
            return prose(" ".join(self._faults), width, BAD, lead=ink("✗ ", BAD))
        field = self._form.current.field
        if self._form.current is self._form.action_row:
            return prose(self._form.option.description, width, MUTED)
        shape = f"Takes {field.shape}." if field.kind != "choice" and field.shape != "text" else ""
        return prose(f"{field.description} {shape}".strip(), width, MUTED)

    def _hints(self) -> list[tuple[str, str]]:
        if self._too_late:
            return [("esc", "close")]
        row, rows = self._form.current, self._form.rows
        last, kind = row is rows[-1], row.field.kind
        pairs = {
            ("←→", "choose"): kind == "choice",
            ("enter", "new item" if kind == "list" else "review" if last else "next"): True,
            ("ctrl+j", "new line"): kind in ("text", "json"),
            ("ctrl+s", "review"): kind == "list" or not last,
            ("↑↓" if row is rows[0] else "pgdn", "read"): True,
            ("esc", "cancel"): True,
        }
        return [pair for pair, applies in pairs.items() if applies]
