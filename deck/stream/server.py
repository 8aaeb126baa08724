"""Answers one deck on standard input and output, until that deck goes away."""

import contextlib
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from deck.core.diagnostics import DeckError, Diagnostic, error
from deck.store.ssh import wire
from deck.stream.served import Served

_WORKERS = 4


class Server:
    def __init__(self) -> None:
        # A stray print, here or in a child, must not land in the stream.
        self._out = os.dup(sys.stdout.fileno())
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        self._writing, self._over = threading.Lock(), threading.Event()
        self._served: dict[object, Served] = {}

    def run(self) -> None:
        # The login's own output may not have ended its line.
        self._write(b"\n%s%d\n" % (wire.MARKER, wire.VERSION))
        threading.Thread(target=self._beat, daemon=True).start()
        try:
            with ThreadPoolExecutor(_WORKERS) as pool:
                while line := sys.stdin.buffer.readline(wire.MAX_FRAME):
                    request = wire.unframe(line)
                    if request.get("op") == "open":
                        self._open(wire.decode(int, request.get("channel")), request.get("path"))
                    else:
                        pool.submit(self._answer, request)
        except wire.BadFrameError as cause:
            advice = "Another deck runs this command over ssh: `deck HOST:PATH`."
            raise error("bad_stream", "", f"deck stream cannot use {cause}.", advice) from None
        finally:
            self._over.set()
            for served in self._served.values():
                served.close()

    def _open(self, channel: int, path: object) -> None:
        def tell(news: object) -> None:
            self._write(wire.frame(channel=channel, value=news))

        self._served[channel] = Served(wire.decode(str, path), tell)

    def _answer(self, request: dict[str, Any]) -> None:
        reply = partial(wire.frame, id=request.pop("id", None))
        try:
            served, op = self._served[request.pop("channel")], request.pop("op")
            line = reply(value=served.operations[op](**request))
        except DeckError as cause:
            line = reply(error=cause.diagnostic)
        except wire.BadFrameError as cause:
            line = reply(error=Diagnostic("bad_stream", "", f"The stream cannot carry {cause}."))
        except Exception as cause:  # The other deck must not wait for ever.
            line = reply(error=Diagnostic("internal_error", "", f"deck stream failed: {cause!r}."))
        self._write(line)

    def _beat(self) -> None:
        while not self._over.wait(wire.HEARTBEAT_SECONDS):
            self._write(wire.frame())

    def _write(self, line: bytes) -> None:
        """When the link is gone, so is standard input, and that ends the process."""
        rest = memoryview(line)
        with self._writing, contextlib.suppress(OSError):
            while rest:
                rest = rest[os.write(self._out, rest) :]
