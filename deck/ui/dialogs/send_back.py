"""Takes the message that goes back to the agent. A failure keeps what was written."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.events import Key
from textual.message import Message
from textual.screen import ModalScreen
from textual.widgets import Static

from deck.core.comments import Comment
from deck.core.diagnostics import DeckError
from deck.core.runs import Detail
from deck.core.text import count
from deck.ui.background import in_background
from deck.ui.views.ink import BAD, MUTED, STRONG, WARN, hints, ink, line
from deck.ui.widgets.fields import TextBox

if TYPE_CHECKING:
    from deck.review.desk import Desk

_LISTED = 5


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
        self._status, self._drafts = Static(), Static(classes="drafts")
        self._sending = False

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as frame:
            frame.border_title = ink("Send back" if self._run.is_request else "Message")
            yield Static(ink(self._run.task or self._run.run_id, STRONG), classes="subject")
            yield self._box
            yield self._drafts
            if gaps := self._open_gaps:
                going = f"{count(gaps, 'open gap')} {'goes' if gaps == 1 else 'go'}"
                yield Static(ink(f"▲ {going} with your message.", WARN))
            yield self._status
            yield Static(hints([("enter", "send"), ("ctrl+j", "new line"), ("esc", "cancel")]))

    def on_mount(self) -> None:
        self.set_focus(self._box)
        in_background(self, partial(self._desk.drafts, self._run.key), self._list, self._failed)

    def _list(self, drafts: Sequence[Comment]) -> None:
        if drafts:
            going = f"{count(len(drafts), 'comment')} {'goes' if len(drafts) == 1 else 'go'}"
            rows = [ink(f"┃ {going} with it, so a message is optional.", WARN)]
            rows += [line(ink(f"  {c.where}  ", MUTED), ink(c.message)) for c in drafts[:_LISTED]]
            if rest := len(drafts[_LISTED:]):
                rows.append(ink(f"  and {rest} more", MUTED))
            self._drafts.update(Content("\n").join(rows))
            self._drafts.display = True

    def on_message_box_sent(self) -> None:
        if not self._sending:
            self._sending = True
            self._status.update(ink("Sending…", MUTED))
            send = partial(self._desk.send_back, self._run.key, self._box.text)
            in_background(self, send, self._sent, self._failed)

    def _sent(self, _: object) -> None:
        sent = "Sent back" if self._run.is_request else "Sent"
        self.app.notify(f"{sent}. The agent finds it in the run's status.", markup=False)
        if self.is_active:
            self.dismiss()

    def _failed(self, refusal: DeckError) -> None:
        self._sending = False
        self._status.update(ink(f"✗ {refusal.diagnostic.advice}", BAD))
