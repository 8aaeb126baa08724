"""Lets the screen go first. Threads share one interpreter, so a busy one would delay each key."""

import sys
import threading
import time

_HUSH_SECONDS = 0.02
_SWITCH_SECONDS = 0.001  # the longest that another thread keeps the screen waiting, each time
_until = 0.0


def hush() -> None:
    """A key has come, and its frame is about to be drawn."""
    global _until
    _until = time.monotonic() + _HUSH_SECONDS


def give_way() -> None:
    """Call this between two pieces of background work."""
    left = _until - time.monotonic()
    if left > 0 and threading.current_thread() is not threading.main_thread():
        time.sleep(left)


class _Importing:
    """Finds nothing. It is asked before each module loads, and those take a second in all."""

    def find_spec(self, *_: object) -> None:
        give_way()


def put_the_screen_first() -> None:
    """For a process whose main thread draws."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    sys.meta_path.insert(0, _Importing())
