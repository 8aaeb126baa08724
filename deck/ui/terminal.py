"""What the deck needs of its terminal, and how it leaves when that is taken away."""

import codecs
import contextlib
import io
import locale
import os
import select
import signal
import sys
import threading
from collections.abc import Callable, Iterator

from deck import pace
from deck.core.diagnostics import error
from deck.ui.glyphs import in_ascii

_GRACE_SECONDS = 3


def prepare() -> None:
    """Refuse a pipe or a dumb terminal. Must run before Textual is imported."""
    # Textual draws on stderr.
    if not all(map(os.isatty, (0, 1, 2))) or os.environ.get("TERM") == "dumb":
        advice = "Use `deck status` in a pipe, a script or a dumb terminal."
        raise error("no_terminal", "", "The deck needs an interactive terminal.", advice)
    if isinstance(sys.__stderr__, io.TextIOWrapper):
        codecs.register_error("deck-ascii", in_ascii)
        utf8 = _encoding() == "utf-8"
        encoding, errors = ("utf-8", "replace") if utf8 else ("ascii", "deck-ascii")
        sys.__stderr__.reconfigure(encoding=encoding, errors=errors)
    os.environ.setdefault("ESCDELAY", "50")
    if os.environ.get("NO_COLOR") == "":  # The convention ignores an empty value; Textual does not.
        del os.environ["NO_COLOR"]


def read_keys_leniently() -> None:
    """Textual takes all input for UTF-8, and crashes on a byte that is not."""
    from textual.drivers import linux_driver

    linux_driver.getincrementaldecoder = lambda _: _Input  # type: ignore[attr-defined,assignment]


class _Input:
    def __init__(self) -> None:
        encoding = "utf-8" if _encoding() == "ascii" else _encoding()
        self._decoder = codecs.getincrementaldecoder(encoding)(errors="ignore")

    def decode(self, data: bytes, final: bool = False) -> str:
        if b"\x1b[<35;" not in data:  # A pointer that only passes by must not stall the loading.
            pace.hush()
        return self._decoder.decode(data, final)


def _encoding() -> str:
    """By the locale's name, since a host often lacks the locale that SSH has passed on."""
    names = [os.environ.get(name, "") for name in ("LC_ALL", "LC_CTYPE", "LANG")]
    if sys.flags.utf8_mode and names[1] in ("C.UTF-8", "C.utf8", "UTF-8"):
        del names[1]  # Python sets this itself where it finds no locale.
    name = next(filter(None, names), "C.UTF-8").partition("@")[0]
    if name in ("C", "POSIX"):
        return "ascii"
    try:
        return codecs.lookup(name.partition(".")[2] or locale.getencoding()).name
    except LookupError:
        return "ascii"


def has_few_colours() -> bool:
    """With 16 colours, a theme's amber and red would both round to the same red."""
    rich = os.environ.get("COLORTERM") or any(
        mark in os.environ.get("TERM", "") for mark in ("256", "direct", "kitty", "alacritty")
    )
    return "NO_COLOR" in os.environ or not rich


@contextlib.contextmanager
def leaving_on_signals(leave: Callable[[int], None]) -> Iterator[None]:
    """Call `leave(exit code)` on a signal or a hang-up, so that the terminal is restored."""
    numbers = (signal.SIGHUP, signal.SIGTERM, signal.SIGINT)
    before = [signal.signal(number, lambda got, _: leave(128 + got)) for number in numbers]
    left = threading.Event()
    threading.Thread(target=_await_hang_up, args=(leave, left), daemon=True).start()
    try:
        yield
    finally:
        left.set()
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


def _await_hang_up(leave: Callable[[int], None], left: threading.Event) -> None:
    """A closed terminal does not always send SIGHUP, and Textual then spins on the dead input."""
    poller = select.poll()
    poller.register(0, select.POLLHUP)
    # macOS cannot poll a terminal and answers POLLNVAL at once; there the signal must do.
    if any(events & select.POLLHUP for _, events in poller.poll()) and not left.is_set():
        leave(128 + signal.SIGHUP)
        if not left.wait(_GRACE_SECONDS):
            os._exit(128 + signal.SIGHUP)
