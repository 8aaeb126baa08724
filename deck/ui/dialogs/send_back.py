"""Takes the message that goes back to the agent. A failure keeps what was written."""

from functools import partial
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.events import Key
from textual.message import Message
from textual.screen import ModalScreen
from textual.widgets import Static

from deck.core.diagnostics import DeckError
from deck.core.runs import Detail
from deck.core.text import count
from deck.ui.background import in_background
from deck.ui.views.ink import BAD, MUTED, STRONG, WARN, hints, ink
from deck.ui.widgets.fields import TextBox

if TYPE_CHECKING:
    from deck.review.desk import Desk


class MessageBox(TextBox):
    class Sent(Message):
        pass

    def on_key(self, event: Key) -> None:
        if event.key == "enter":
            event.stop().prevent_default()
            self.post_message(self.Sent())


class SendBackDialog(ModalScreen[None]):
    BINDINGS: ClassVar = [Binding("escape", "dismiss", show=False)]

    def __init__(self, desk: "Desk", seen: Detail) -> None:
        super().__init__()
        self._desk, self._run = desk, seen.summary
        self._open_gaps = sum(gap.is_open for gap in seen.gaps)
        self._box = MessageBox(placeholder="What should the agent change?")
        self._status = Static()
        self._sending = False

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as frame:
            frame.border_title = ink("Send back" if self._run.is_request else "Message")
            yield Static(ink(self._run.task or self._run.run_id, STRONG), classes="subject")
            yield self._box
            if gaps := self._open_gaps:
                going = f"{count(gaps, 'open gap')} {'goes' if gaps == 1 else 'go'}"
                yield Static(ink(f"▲ {going} with your message.", WARN))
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
        sent = "Sent back" if self._run.is_request else "Sent"
        self.app.notify(f"{sent}. The agent finds it in the run's status.", markup=False)
        if self.is_active:
            self.dismiss()

    def _failed(self, refusal: DeckError) -> None:
        self._sending = False
        self._status.update(ink(f"✗ {refusal.diagnostic.advice}", BAD))
