"""Writes, edits or deletes the draft on one line. A failure keeps what was written."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Static

from deck.core.comments import Comment
from deck.core.diagnostics import DeckError
from deck.ui.background import in_background
from deck.ui.dialogs.send_back import MessageBox
from deck.ui.views.ink import BAD, MUTED, STRONG, hints, ink


class CommentDialog(ModalScreen[None]):
    BINDINGS: ClassVar = [
        Binding("escape", "dismiss", show=False),
        Binding("ctrl+x", "delete", show=False, priority=True),
    ]

    def __init__(self, comment: Comment, save: Callable[[Comment], None]) -> None:
        """`save` blocks."""
        super().__init__()
        self._comment, self._save = comment, save
        self._box = MessageBox(comment.message, placeholder="What is wrong with this line?")
        self._status = Static()
        self._saving = False

    def compose(self) -> ComposeResult:
        comment = self._comment
        delete = [("ctrl+x", "delete")] if comment.message else []
        keys = [("enter", "keep as a draft"), ("ctrl+j", "new line"), *delete, ("esc", "cancel")]
        with Vertical(classes="dialog") as frame:
            frame.border_title = ink("Comment")
            yield Static(ink(comment.where, STRONG), classes="one-line")
            yield Static(ink(f"> {comment.quote.strip()}", MUTED), classes="subject")
            yield self._box
            yield self._status
            yield Static(hints(keys))

    def on_mount(self) -> None:
        self.set_focus(self._box)
        self._box.move_cursor(self._box.document.end)

    def on_message_box_sent(self) -> None:
        self._keep(self._box.text)

    def action_delete(self) -> None:
        if self._comment.message:
            self._keep("")

    def _keep(self, message: str) -> None:
        if not self._saving:
            self._saving = True
            save = partial(self._save, replace(self._comment, message=message))
            in_background(self, save, self._saved, self._failed)

    def _saved(self, _: None) -> None:
        if self.is_active:
            self.dismiss()

    def _failed(self, refusal: DeckError) -> None:
        self._saving = False
        self._status.update(ink(f"✗ {refusal.diagnostic.advice}", BAD))
