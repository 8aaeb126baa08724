"""A real `deck mcp` process under the SDK's real client.

with connected(world) as agent:
    run = agent.call("start_run", mode="worker", procedure="implementation", repo=".")
    agent.decides(run["runId"], "abort")
"""

import contextlib
import json
import os
from dataclasses import dataclass

from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import Client, StdioServerParameters, stdio_client
from mcp.types import Implementation

from tests.world import DECK, eventually

CLIENT_NAME = "test-agent"


@dataclass
class Connection:
    portal: BlockingPortal
    client: Client

    def result(self, tool, arguments):
        """The SDK's own result, whose text must say what its structured content does."""
        result = self.portal.call(self.client.call_tool, tool, arguments)
        assert json.loads(result.content[0].text) == result.structured_content
        return result

    def call(self, tool, /, **arguments):
        result = self.result(tool, arguments)
        assert not result.is_error, result.content[0].text
        return result.structured_content

    def refusal(self, tool, /, **arguments):
        """The first diagnostic of a call that must be refused."""
        result = self.result(tool, arguments)
        assert result.is_error, result.content[0].text
        return result.structured_content["diagnostics"][0]

    def settled(self, run_id):
        """The run's status, once no gate is running."""
        return eventually(
            lambda: (now := self.call("get_status", runId=run_id))["waitingOn"] != "gates" and now
        )

    def starts(self, procedure, mode="contributor", task=None, **params):
        order = {"mode": mode, "procedure": procedure, "task": task, "params": params}
        return self.settled(self.call("start_run", repo=".", **order)["runId"])

    def decides(self, run_id, action, response=None, **more):
        self.call("submit_decision", runId=run_id, action=action, response=response, **more)
        return self.settled(run_id)


@contextlib.contextmanager
def connected(world, *, handshake="auto", cwd=None, env=None, command=(*DECK, "mcp")):
    """`handshake` is "auto" for the newest protocol, or "legacy" for `initialize`."""
    server = StdioServerParameters(
        command=command[0],
        args=list(command[1:]),
        cwd=cwd or world.workspace.path,
        env={**os.environ, **(env or {})},
    )
    client = Client(
        stdio_client(server, errlog=None),
        mode=handshake,
        client_info=Implementation(name=CLIENT_NAME, version="1"),
        read_timeout_seconds=120,
    )
    with start_blocking_portal() as portal:
        session = portal.wrap_async_context_manager(client)
        session.__enter__()
        try:
            yield Connection(portal, client)
        finally:
            # Told of a failed assertion, the client would wrap it in exception groups.
            session.__exit__(None, None, None)
