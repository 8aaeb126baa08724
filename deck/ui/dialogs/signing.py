"""A typed dialog that goes on to sign: progress, the passphrase, and what came of it."""

import queue
import threading
from collections.abc import Callable, Sequence
from typing import Literal, TypeVar

from textual.content import Content

from deck.core.diagnostics import DeckError
from deck.ui.background import INTERNAL_ERROR, hand_over, in_background
from deck.ui.dialogs.typed import TypedDialog, edited
from deck.ui.views.ink import ACCENT, BAD, MUTED, ink, line, paragraphs, prose

T = TypeVar("T")
UNKNOWN = "Outcome unknown"


class SigningDialog(TypedDialog):
    """The stage never returns to `typing`, so one dialog signs at most once."""

    def __init__(self, title: str, word: str, verb: str, *, refusal: str) -> None:
        super().__init__(title, word, verb)
        self.stage: Literal["typing", "working", "asking", "ended"] = "typing"
        self.cancel = threading.Event()
        self._refusal = self._verdict = refusal
        self._status = self._question = self._secret = ""
        self._answers: queue.SimpleQueue[str | None] = queue.SimpleQueue()

    @property
    def busy(self) -> bool:
        return self.stage in ("working", "asking")

    def sign(self, work: Callable[[], T], done: Callable[[T], None]) -> None:
        if self.stage == "typing":
            self.stage, self._status = "working", "Checking"
            in_background(self, work, done, self.failed)

    def ask(self, prompt: str) -> str | None:
        """Called on the worker's thread, which waits here for the passphrase or PIN."""
        hand_over(self, self._begin_asking, prompt)
        return self._answers.get()

    def step(self, text: str) -> None:
        """Called on the worker's thread."""
        hand_over(self, self._show_step, text)

    def failed(self, refusal: DeckError) -> None:
        unforeseen = self.busy and refusal.diagnostic.code == INTERNAL_ERROR
        advice = "\n".join(each.advice for each in refusal.diagnostics)
        self.end(advice, UNKNOWN if unforeseen else None)

    def end(self, message: str, verdict: str | None = None) -> None:
        """Show why nothing, or nothing certain, came of it. Only Esc takes this away."""
        self.stage, self._status, self._secret = "ended", message, ""
        self._verdict = verdict or self._refusal
        self.frame.add_class("refused")
        self.redraw()

    def on_unmount(self) -> None:
        self.cancel.set()
        self._answers.put(None)

    def body(self, width: int) -> Sequence[Content]:
        if self.stage != "ended":
            return super().body(width)
        verdict = ink(f"{'?' if self._verdict == UNKNOWN else '✗'} {self._verdict}", f"bold {BAD}")
        return paragraphs([verdict], prose(self._status, width))

    def prompt(self, width: int) -> Sequence[Content]:
        if self.stage == "ended":
            return ()
        if self.stage == "asking":
            dots = ink("•" * min(len(self._secret), width - 4))
            entry = line(ink("› ", ACCENT), dots, ink(" ", "reverse"))
            return [*prose(self._question, width)[:2], entry]
        if self.stage == "working":
            note = "Cancelling, unless it is already being pushed." if self.cancel.is_set() else ""
            return [ink(f"◐ {self._status}…", ACCENT), ink(note, MUTED)]
        return super().prompt(width)

    def keys(self) -> Sequence[tuple[str, str]]:
        return {
            "typing": super().keys(),
            "asking": [("enter", "sign"), ("esc", "cancel")],
            "working": [] if self.cancel.is_set() else [("esc", "cancel the signature")],
            "ended": [("esc", "close")],
        }[self.stage]

    def paste(self, text: str) -> None:
        if self.stage == "asking":  # A passphrase may well come from a password manager.
            self._secret += text.rstrip("\r\n")
        else:
            super().paste(text)

    def press(self, key: str, character: str) -> None:
        if self.stage == "typing":
            super().press(key, character)
        elif key == "escape":
            self._escape()
        elif self.stage == "asking":
            if key != "enter":
                self._secret = edited(self._secret, key, character)
            elif self._secret:  # An Enter that is still held down must not spend an attempt.
                self._answer(self._secret)

    def _escape(self) -> None:
        if self.stage == "ended":
            self.close()
            return
        self.cancel.set()
        if self.stage == "asking":
            self._answer(None)

    def _answer(self, answer: str | None) -> None:
        self.stage, self._secret = "working", ""
        self._answers.put(answer)

    def _begin_asking(self, question: str) -> None:
        if self.cancel.is_set() or not self.busy:
            self._answers.put(None)
        else:
            self.stage, self._question = "asking", question.strip()
            self.redraw()

    def _show_step(self, text: str) -> None:
        if self.busy:
            self._status = text.rstrip(".…")
            self.redraw()
