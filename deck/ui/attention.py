"""Reaches a reviewer who is looking elsewhere: the window's title, the bell, a notification."""

import contextlib
import os
import re
import time
from collections.abc import Callable, Iterator

from deck.core.attention import News, window_title
from deck.core.board import Snapshot
from deck.core.preferences import Preferences, Signal
from deck.core.queue import Counts
from deck.core.text import one_line

_GATHER_SECONDS, _QUIET_SECONDS = 1.0, 10.0
_LONGEST = 120


class Attention:
    """`later` calls a function after so many seconds."""

    def __init__(
        self,
        preferences: Preferences,
        write: Callable[[str], None],
        later: Callable[[float, Callable[[], None]], object],
    ) -> None:
        self._signals, self._titled = preferences.notifications, _has_title(preferences)
        self._write, self._later = write, later
        self._news = News(time.time())
        self._title = ""
        self._due, self._quiet_until = False, 0.0

    def follow(self, snapshot: Snapshot, counts: Counts) -> None:
        if self._titled and (title := window_title(snapshot, counts)) != self._title:
            self._title = title
            self._write(f"\x1b]2;{title}\a")
        if self._signals and self._news.see(snapshot) and not self._due:
            self._due = True
            self._later(max(_GATHER_SECONDS, self._quiet_until - time.monotonic()), self._tell)

    def _tell(self) -> None:
        self._due = False
        if text := self._news.take():
            self._quiet_until = time.monotonic() + _QUIET_SECONDS
            self._write("".join(_sequence(signal, text) for signal in self._signals))


@contextlib.contextmanager
def title_restored(preferences: Preferences) -> Iterator[None]:
    """A terminal with no stack of titles is left with an empty one, and so shows its own."""
    titled = _has_title(preferences)
    if titled:
        os.write(2, b"\x1b[22;0t")
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # The terminal may be gone.
            if titled:
                os.write(2, b"\x1b]2;\a\x1b[23;0t")


def _has_title(preferences: Preferences) -> bool:
    return preferences.window_title and not os.environ.get("TERM", "").startswith(("linux", "vt"))


def _sequence(signal: Signal, text: str) -> str:
    if signal == "bell":
        return "\a"
    # A semicolon would begin another field, and some desktops read a notification as markup.
    text = re.sub("[;<>&]", " ", one_line(text[:_LONGEST]))
    sequence = f"\x1b]9;deck: {text}\a" if signal == "osc9" else f"\x1b]777;notify;deck;{text}\a"
    return f"\x1bPtmux;\x1b{sequence}\x1b\\" if os.environ.get("TMUX") else sequence
