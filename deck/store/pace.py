"""Lets the screen go first. Threads share one interpreter, so a busy one would delay each key."""

import time

_HUSH_SECONDS = 0.02
_until = 0.0


def hush() -> None:
    """A key has come, and its frame is about to be drawn."""
    global _until
    _until = time.monotonic() + _HUSH_SECONDS


def give_way() -> None:
    """Call this between two pieces of background work."""
    if (left := _until - time.monotonic()) > 0:
        time.sleep(left)
