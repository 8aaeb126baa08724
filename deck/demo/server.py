"""The demo's `deck mcp` process, under the SDK's client. The agents share one, to start sooner."""

import contextlib
import threading
from typing import TYPE_CHECKING, Any

from deck.demo.stage import Stage
from deck.verify.interpreter import python_argv

if TYPE_CHECKING:
    from anyio.from_thread import BlockingPortal
    from mcp import Client

_CLIENT_NAME = "mcp-agent"


class RefusedError(Exception):
    """Holds the server's diagnostics."""


class Server:
    """It lives as long as the crew's process, and ends when that closes its input."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._lock, self._held = threading.Lock(), contextlib.ExitStack()
        self._open: tuple[BlockingPortal, Client] | None = None

    def connect(self) -> "tuple[BlockingPortal, Client]":
        with self._lock:
            self._open = self._open or self._start()
            return self._open

    def call(self, tool: str, **arguments: object) -> dict[str, Any]:
        """Raises RefusedError."""
        portal, client = self.connect()
        result = portal.call(client.call_tool, tool, arguments)
        reply: dict[str, Any] = result.structured_content or {}
        if result.is_error:
            raise RefusedError(reply.get("diagnostics"))
        return reply

    def _start(self) -> "tuple[BlockingPortal, Client]":
        from anyio.from_thread import start_blocking_portal
        from mcp import Client, StdioServerParameters, stdio_client
        from mcp.types import Implementation

        program, *arguments = [*python_argv("deck.cli"), "mcp"]
        stage = self._stage
        server = StdioServerParameters(
            command=program, args=arguments, cwd=stage.workspace, env=stage.env
        )
        # Apart from the agents' log, where any line counts as a failure.
        log = self._held.enter_context((stage.folder / "server.log").open("w"))
        name = Implementation(name=_CLIENT_NAME, version="1")
        client = Client(stdio_client(server, errlog=log), client_info=name)
        portal = self._held.enter_context(start_blocking_portal())
        self._held.enter_context(portal.wrap_async_context_manager(client))
        return portal, client
