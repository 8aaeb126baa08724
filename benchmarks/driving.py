"""Launches deck and its baselines in a pseudo-terminal, and times what reaches the screen."""

import os
import re
import sys
import time
from pathlib import Path

from tests.ptydrive import PtyProcess

COLS, ROWS = 120, 40
PATIENCE = 3600
DECK = Path(sys.executable).with_name("deck")
_QUEUE_COLS = 56
_TOP = 6
_KEY_GAP = 0.08
_MOVE = re.compile(rb"\x1b\[(\d+);(\d+)H")
_TALLY = re.compile(r"(\d+) (?:needs? you|in rework|running|done)")


def launch(*argv, cwd=None):
    """With bytecode cached, as after an install."""
    return PtyProcess(argv, cols=COLS, rows=ROWS, cwd=cwd, env={"PYTHONDONTWRITEBYTECODE": None})


def baseline(name, *args):
    return launch(sys.executable, Path(__file__).with_name(f"{name}_app.py"), *args)


def counted(screen):
    return sum(map(int, _TALLY.findall(screen.partition("\n")[0])))


def loaded(screen):
    header = screen.partition("\n")[0]
    return "deck" in header and "loading" not in header


def selected(screen):
    """The start of the selected row's task."""
    found = re.search(r"^│▌.{12}(\S+ \S+ \S+)", screen, re.MULTILINE)
    return found and found[1]


def press(terminal, key):
    """Seconds until the cursor is on another row, and the bytes then spent on the queue."""
    before, start = selected(terminal.text()), terminal.bytes_read
    terminal.send(key)
    seconds = terminal.wait_until(lambda screen: selected(screen) not in (before, None), 20)
    time.sleep(_KEY_GAP)
    parts = _MOVE.split(terminal.raw[start:])[1:]
    spans = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    inside = (text for y, x, text in spans if 1 < int(y) < ROWS and int(x) <= _QUEUE_COLS)
    return seconds, sum(len(text) + 8 for text in inside)


def wander(terminal, going_on):
    """Down ten rows and up again, for as long as `going_on(keys so far)` holds."""
    presses = []
    while going_on(len(presses)):
        # While it loads, the selected row may have risen to the top.
        row = terminal.text().partition("▌")[0].count("\n")
        key = "k" if len(presses) // 10 % 2 and row > _TOP else "j"
        try:
            presses.append(press(terminal, key))
        except TimeoutError:
            if key == "j" or terminal.text().partition("▌")[0].count("\n") > _TOP:
                raise
    return presses


def load():
    return f"load {os.getloadavg()[0]:.1f}"
