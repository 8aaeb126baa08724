"""Runs one command until it exits or times out, and captures a log of bounded size."""

import contextlib
import json
import os
import select
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from deck.gates.outcome import GateOutcome

_BOOT = (
    "import importlib, json, sys; sys.path[:] = json.loads(sys.argv[2]); "
    "sys.exit(importlib.import_module(sys.argv[1]).main(sys.argv[3:]))"
)

HEAD_BYTES = 2 << 20
TAIL_BYTES = 2 << 20
# Printed from inside the sandbox, to tell a gate that failed from one that never began.
STARTED = "deck-gate-started"
_SHUTDOWN_SECONDS = 15
_CHECK_SECONDS = 0.25


def python_argv(module: str) -> list[str]:
    """Return the command line that calls `main(arguments)` in `module`."""
    try:
        here = os.getcwd()
    except FileNotFoundError:  # A deleted folder cannot shadow a module.
        here = ""
    path = [entry for entry in sys.path if os.path.isabs(entry) and os.path.realpath(entry) != here]
    # For a deck that runs from its own checkout; last, so that it shadows nothing.
    path.append(str(Path(__file__).parents[2]))
    return [sys.executable, "-I", "-c", _BOOT, module, json.dumps(path)]


class BoundedLog:
    """A log that keeps only its head and tail. The head goes to a file, to be watched live."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._head = bytearray()
        self._tail = bytearray()
        self._size = 0
        path.write_bytes(b"")

    def write(self, data: bytes) -> None:
        self._size += len(data)
        room = HEAD_BYTES - len(self._head)
        if room:
            self._head += data[:room]
            with (
                contextlib.suppress(OSError),  # Only the live view: the evidence has its own copy.
                open(self._path, "ab") as file,
            ):
                file.write(data[:room])
        self._tail += data[room:]
        del self._tail[:-TAIL_BYTES]

    def write_line(self, line: str) -> None:
        """Add one of deck's own messages, on a line of its own."""
        separator = b"" if bytes((self._tail or self._head)[-1:]) in (b"", b"\n") else b"\n"
        self.write(separator + line.encode(errors="backslashreplace") + b"\n")

    @property
    def is_whole(self) -> bool:
        """Whether no output was dropped."""
        return self._size == len(self._head) + len(self._tail)

    @property
    def data(self) -> bytes:
        lost = self._size - len(self._head) - len(self._tail)
        cut = f"\ndeck: {lost:,} bytes of output are left out here.\n".encode() if lost else b""
        return bytes(self._head + cut + self._tail)


class ProcessExit(NamedTuple):
    """A command's exit code, and whether it started inside the sandbox."""

    code: int | None  # None if it was stopped
    started: bool
    stopped: "GateOutcome | None" = None  # why, unless it was for its timeout


def execute(
    argv: Sequence[str],
    env: Mapping[str, str],
    cwd: Path,
    timeout: float,
    write: Callable[[bytes], None],
    check: "Callable[[int], GateOutcome | None]",
) -> ProcessExit:
    """Run a command under the supervisor. None of its processes is left when this returns.

    `check` is called now and then with the supervisor's process id, and can stop the command.
    """
    supervisor = subprocess.Popen(
        [*python_argv("deck.gates.supervisor"), *argv],
        env=env,
        cwd=cwd,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    assert supervisor.stdin
    assert supervisor.stdout
    output, marker = supervisor.stdout.fileno(), f"{STARTED}\n".encode()
    deadline = time.monotonic() + timeout
    next_check, stopped = time.monotonic() + _CHECK_SECONDS, None
    started = timed_out = False
    try:
        while time.monotonic() < deadline + _SHUTDOWN_SECONDS:
            if not (timed_out or stopped) and time.monotonic() > next_check:
                if stopped := check(supervisor.pid):
                    deadline = time.monotonic()
                next_check = time.monotonic() + _CHECK_SECONDS
            if not timed_out and time.monotonic() > deadline and supervisor.poll() is None:
                timed_out = True
                supervisor.stdin.close()
            if select.select([output], [], [], 0.1)[0]:
                if not (data := os.read(output, 1 << 16)):
                    break
                if not started and marker in data:
                    started, data = True, data.replace(marker, b"", 1)
                write(data)
            elif supervisor.poll() is not None and not select.select([output], [], [], 0)[0]:
                break
    finally:
        supervisor.stdin.close()
        supervisor.stdout.close()
        try:
            supervisor.wait(_SHUTDOWN_SECONDS)
        except subprocess.TimeoutExpired:
            supervisor.kill()
    return ProcessExit(None if timed_out else supervisor.wait(), started, stopped)
