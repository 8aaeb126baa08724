"""Sets the stage, opens the deck on it, and clears up however that ends.

The deck is the ordinary command in a process of its own. So its environment never held the
user's home, and none of its threads is still writing when the folder is removed.
"""

import contextlib
import signal
import subprocess
import sys

from deck.core.text import clean
from deck.demo.crew import Crew
from deck.demo.stage import Stage
from deck.ui import terminal
from deck.verify.interpreter import python_argv

_FAREWELL = "The demo's repository and key are removed. `deck init` sets up a project of yours."


def run_demo() -> int:
    """The deck's exit code. Raises DeckError."""
    terminal.prepare()
    received: list[int] = []
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
        signal.signal(number, lambda got, _: received.append(got))
    print("Setting up a scratch repository...", flush=True)
    code, trouble = 0, ""
    stage = Stage.create()
    try:
        stage.build()
        if not received:
            crew = Crew(stage)
            try:
                code = _open_deck(stage, received)
            finally:
                trouble = crew.dismiss()
    finally:
        stage.clear()
    with contextlib.suppress(OSError):  # The terminal may be gone.
        if trouble:
            print(f"A scripted agent failed:\n{clean(trouble)}", file=sys.stderr)
        elif not (code or received):
            print(_FAREWELL)
    return 128 + received[0] if received else code or int(bool(trouble))


def _open_deck(stage: Stage, received: list[int]) -> int:
    command = [*python_argv("deck.cli"), "--key", str(stage.key)]
    deck = subprocess.Popen(command, env=stage.env, cwd=stage.workspace)
    while deck.poll() is None and not received:
        with contextlib.suppress(subprocess.TimeoutExpired):
            deck.wait(0.2)
    deck.terminate()  # It restores the terminal. If it has already ended, this does nothing.
    try:
        code = deck.wait(5)
    except subprocess.TimeoutExpired:
        return 1
    return code if code >= 0 else 128 - code
