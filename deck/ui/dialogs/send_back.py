"""Takes the message that goes back to the agent. A failure keeps what was written."""

from functools import partial
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.events import Key, Paste
from textual.message import Message
from textual.screen import ModalScreen
from textual.widgets import Static, TextArea

from deck.core.diagnostics import DeckError
from deck.core.runs import Summary
from deck.core.text import clean
from deck.ui.background import in_background
from deck.ui.views.ink import BAD, MUTED, STRONG, hints, ink

if TYPE_CHECKING:
    from deck.review.desk import Desk


class MessageBox(TextArea):
    class Sent(Message):
        pass

    def on_key(self, event: Key) -> None:
        if event.key in ("enter", "ctrl+j", "shift+enter"):
            event.stop().prevent_default()
            if event.key == "enter":
                self.post_message(self.Sent())
            else:
                self.insert("\n")

    def on_paste(self, event: Paste) -> None:
        """What is pasted here is often a piece of an agent's log."""
        event.stop().prevent_default()
        self.insert(clean(event.text.replace("\r\n", "\n").replace("\r", "\n")))


class SendBackDialog(ModalScreen[None]):
    BINDINGS: ClassVar = [Binding("escape", "dismiss", show=False)]

    def __init__(self, desk: "Desk", run: Summary) -> None:
        super().__init__()
        self._desk, self._run = desk, run
        self._box = MessageBox(placeholder="What should the agent change?", compact=True)
        self._box.cursor_blink = self._box.highlight_cursor_line = False
        self._status = Static()
        self._sending = False

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as frame:
            frame.border_title = ink("Send back")
            yield Static(ink(self._run.task or self._run.run_id, STRONG), classes="subject")
            yield self._box
            yield self._status
            yield Static(hints([("enter", "send"), ("ctrl+j", "new line"), ("esc", "cancel")]))

    def on_mount(self) -> None:
        self.set_focus(self._box)

    def on_message_box_sent(self) -> None:
        if (message := self._box.text.strip()) and not self._sending:
            self._sending = True
            self._status.update(ink("Sending…", MUTED))
            send = partial(self._desk.send_back, self._run.key, message)
            in_background(self, send, self._sent, self._failed)

    def _sent(self, _: object) -> None:
        self.app.notify("Sent back. The agent reads it with `deck show`.", markup=False)
        if self.is_active:
            self.dismiss()

    def _failed(self, refusal: DeckError) -> None:
        self._sending = False
        self._status.update(ink(f"✗ {refusal.diagnostic.advice}", BAD))
