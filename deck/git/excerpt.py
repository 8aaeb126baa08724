"""The start of what git prints, for commands whose output and running time have no bound."""

import contextlib
import os
import signal
import subprocess
import threading
from dataclasses import dataclass

from deck.core.diagnostics import error
from deck.git.command import Git


@dataclass(frozen=True)
class Excerpt:
    out: bytes
    code: int | None  # None if git was stopped before it had finished


def excerpt(git: Git, *args: str, limit: int, seconds: float, memory: int = 0) -> Excerpt:
    """At most `limit` bytes, within `seconds` and `memory`. Raises DeckError."""
    if seconds <= 0:
        return Excerpt(b"", None)
    capped = ["sh", "-c", f'ulimit -d {memory >> 10}; exec "$@"', "sh"] if memory else []
    try:
        process = subprocess.Popen(
            [*capped, *git.argv(*args)],
            env=git.env,
            cwd=git.cwd or "/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except (OSError, ValueError) as cause:
        raise error("program_failed", "git", f"It could not start: {cause}.") from None

    def stop() -> None:
        with contextlib.suppress(OSError):
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)

    timer = threading.Timer(seconds, stop)
    timer.daemon = True
    timer.start()
    try:
        with process:
            assert process.stdout
            if len(out := process.stdout.read(limit + 1)) > limit:
                stop()
    finally:
        timer.cancel()
    whole = len(out) <= limit and process.returncode >= 0
    return Excerpt(out[:limit], process.returncode if whole else None)
