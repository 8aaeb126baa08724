"""Runs the desk's blocking calls in daemon threads, which never delay quitting."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from typing import TypeVar

from textual.message_pump import MessagePump

from deck.core.diagnostics import DeckError, error

T = TypeVar("T")
INTERNAL_ERROR = "internal_error"


def hand_over(node: MessagePump, callback: Callable[..., object], *args: object) -> None:
    """From any thread, have `node` run `callback`. A node that has closed ignores it."""
    with contextlib.suppress(RuntimeError):  # The event loop has ended.
        node.call_later(lambda: callback(*args))


def after(seconds: float, node: MessagePump, callback: Callable[[], object]) -> None:
    """Textual's own timer never fires if its time has passed by the moment that it starts."""
    asyncio.get_running_loop().call_later(seconds, hand_over, node, callback)


def in_background(
    node: MessagePump,
    work: Callable[[], T],
    done: Callable[[T], object],
    failed: Callable[[DeckError], object],
) -> None:
    """Exactly one of `done` and `failed` is called, in turn with the messages of `node`."""

    def attempt() -> None:
        try:
            result = work()
        except DeckError as refusal:
            hand_over(node, failed, refusal)
        except Exception as fault:  # A fault over one run must not take the other runs away.
            message = f"deck failed unexpectedly ({type(fault).__name__}: {fault})."
            hand_over(node, failed, error(INTERNAL_ERROR, "", message, "Please report this."))
        else:
            hand_over(node, done, result)

    threading.Thread(target=attempt, daemon=True).start()


class InTurn:
    """`in_background`, for calls that must happen in the order in which they were made."""

    def __init__(self, node: MessagePump) -> None:
        self._node, self._last = node, threading.Event()
        self._last.set()

    def __call__(
        self,
        work: Callable[[], T],
        done: Callable[[T], object],
        failed: Callable[[DeckError], object],
    ) -> None:
        before, own = self._last, threading.Event()
        self._last = own

        def in_turn() -> T:
            before.wait()
            try:
                return work()
            finally:
                own.set()

        in_background(self._node, in_turn, done, failed)
