"""One run of ssh, from the login to the end of its stream."""

import contextlib
import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from typing import Any

from deck.core.diagnostics import DeckError, error
from deck.core.hosts import SSH, destination
from deck.store.config import load_config
from deck.store.ssh import failures, wire

LOGIN_SECONDS = 30.0
SILENT_SECONDS = 4 * wire.HEARTBEAT_SECONDS
_KEPT_BYTES = 4096  # of noise, and of what ssh says


class Session:
    """One thread reads. Any may `send` and `end`. Methods raise DeckError once it is over."""

    def __init__(self, host: str) -> None:
        self.noise = b""
        self.heard_at = time.time()
        self._host, self._said, self._unread = host, b"", bytearray()
        self._writing = threading.Lock()
        argv = [*SSH, "-C", "--", destination(host), f"{load_config().deck_on(host)} stream"]
        try:
            self._ssh = subprocess.Popen(
                argv,
                env={**os.environ, "SSH_ASKPASS_REQUIRE": "never"},
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,  # so that it cannot prompt over the screen
            )
        except (OSError, ValueError) as cause:
            message = f"ssh could not start: {cause}."
            raise error("program_failed", host, message, "Install OpenSSH.") from None
        assert self._ssh.stdin
        assert self._ssh.stdout
        assert self._ssh.stderr
        self._in, self._out, self._err = self._ssh.stdin, self._ssh.stdout, self._ssh.stderr
        self._open = [self._out, self._err]

    def greet(self) -> None:
        """Skip whatever the login prints, up to the marker."""
        deadline = time.monotonic() + LOGIN_SECONDS
        while (line := self._line(deadline)) is not None:
            if not line.startswith(wire.MARKER):
                self.noise = (self.noise + line)[:_KEPT_BYTES].lstrip()
                continue
            version = line.removeprefix(wire.MARKER).strip().decode(errors="replace")[:20]
            if version != str(wire.VERSION):
                raise DeckError(failures.other_version(self._host, version))
            self._said = b""
            return
        status, said = self._last_words()
        raise DeckError(failures.before_marker(self._host, status, said))

    def messages(self) -> Iterator[dict[str, Any]]:
        while (line := self._line(None)) is not None:
            yield wire.unframe(line)
        raise DeckError(failures.lost(self._host, self._last_words()[1]))

    def send(self, line: bytes) -> None:
        """A write that fails is left for the reader to explain."""
        rest = memoryview(line)
        with self._writing, contextlib.suppress(OSError, ValueError):
            while rest:
                rest = rest[self._in.write(rest) :]

    def end(self) -> None:
        if self._ssh.poll() is None:
            with contextlib.suppress(OSError):
                os.killpg(self._ssh.pid, signal.SIGKILL)

    def close(self) -> None:
        self.end()
        self._ssh.wait()
        with self._writing:
            for pipe in (self._in, self._out, self._err):
                pipe.close()

    def _line(self, deadline: float | None) -> bytes | None:
        """None at the end. With no deadline, only silence counts: a long line may come slowly."""
        searched = 0
        while (end := self._unread.find(b"\n", searched)) < 0:
            if (searched := len(self._unread)) > wire.MAX_FRAME:
                raise wire.BadFrameError(f"a line of more than {wire.MAX_FRAME:,} bytes")
            if not self._fill(deadline or time.monotonic() + SILENT_SECONDS):
                return None
        line = bytes(self._unread[: end + 1])
        del self._unread[: end + 1]
        return line

    def _fill(self, deadline: float) -> bool:
        while self._out in self._open:
            if (left := deadline - time.monotonic()) <= 0:
                raise DeckError(failures.unreachable(self._host, "It has stopped answering"))
            for pipe in select.select(self._open, [], [], left)[0]:
                if not (data := pipe.read(1 << 16)):
                    self._open.remove(pipe)
                elif pipe is self._err:
                    self._said = (self._said + data)[-_KEPT_BYTES:]
                else:
                    self._unread += data
                    self.heard_at = time.time()
                    return True
        return False

    def _last_words(self) -> tuple[int | None, str]:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._ssh.wait(2)
        if select.select([self._err], [], [], 0)[0]:
            self._said += self._err.read(1 << 16)
        return self._ssh.returncode, self._said[-_KEPT_BYTES:].decode(errors="replace")
