"""Runs one command to its end or its deadline, into a log of bounded size."""

import os
import select
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from deck.verify.interpreter import python_argv

HEAD_BYTES = 2 << 20
TAIL_BYTES = 2 << 20
# Printed from inside the sandbox, to tell a gate that failed from one that never began.
STARTED = "deck-gate-started"
_WIND_DOWN_SECONDS = 15


class Log:
    """Keeps the head and the tail. The head is written through, to be watched as it grows."""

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
            with open(self._path, "ab") as file:
                file.write(data[:room])
        self._tail += data[room:]
        del self._tail[:-TAIL_BYTES]

    def say(self, line: str) -> None:
        fresh = b"" if bytes((self._tail or self._head)[-1:]) in (b"", b"\n") else b"\n"
        self.write(fresh + line.encode(errors="backslashreplace") + b"\n")

    @property
    def is_whole(self) -> bool:
        return self._size == len(self._head) + len(self._tail)

    @property
    def data(self) -> bytes:
        lost = self._size - len(self._head) - len(self._tail)
        cut = f"\ndeck: {lost:,} bytes of output are left out here.\n".encode() if lost else b""
        return bytes(self._head + cut + self._tail)


@dataclass(frozen=True)
class Exit:
    code: int | None  # None after a timeout
    started: bool


def execute(
    argv: Sequence[str], env: Mapping[str, str], cwd: Path, timeout: float, log: Log
) -> Exit:
    """When this returns, none of the command's processes is left."""
    keeper = subprocess.Popen(
        [*python_argv("deck.verify.keeper"), *argv],
        env=env,
        cwd=cwd,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    assert keeper.stdin
    assert keeper.stdout
    output, marker = keeper.stdout.fileno(), f"{STARTED}\n".encode()
    deadline = time.monotonic() + timeout
    started = timed_out = False
    try:
        while time.monotonic() < deadline + _WIND_DOWN_SECONDS:
            if not timed_out and time.monotonic() > deadline and keeper.poll() is None:
                timed_out = True
                keeper.stdin.close()
            if select.select([output], [], [], 0.1)[0]:
                if not (data := os.read(output, 1 << 16)):
                    break
                if not started and marker in data:
                    started, data = True, data.replace(marker, b"", 1)
                log.write(data)
            elif keeper.poll() is not None and not select.select([output], [], [], 0)[0]:
                break
    finally:
        keeper.stdin.close()
        keeper.stdout.close()
        try:
            keeper.wait(_WIND_DOWN_SECONDS)
        except subprocess.TimeoutExpired:
            keeper.kill()
    return Exit(None if timed_out else keeper.wait(), started)
