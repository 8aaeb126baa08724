"""Serves the table of tools over stdio, in either protocol handshake."""

import asyncio
import traceback
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from deck import __version__
from deck.core.diagnostics import DeckError, error, unknown_name
from deck.core.shapes import Json
from deck.core.text import one_line
from deck.engine.engine import Engine
from deck.mcp.instructions import INSTRUCTIONS
from deck.mcp.replies import refusal, reply
from deck.mcp.tool import Caller, Tool
from deck.mcp.tools import TOOLS
from deck.mcp.tools.aliases import aliases_of
from deck.store import files

Context = ServerRequestContext[Any]


def serve(engine: Engine, worker: Executor, *, lexrunner_names: bool = False) -> None:
    """Until the client closes stdin. `worker` has one thread: an engine takes a call at a time."""
    tools = {tool.name: tool for tool in (*TOOLS, *aliases_of(TOOLS if lexrunner_names else ()))}

    async def list_tools(_: Context, __: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_described(tool) for tool in tools.values()])

    async def call_tool(context: Context, call: types.CallToolRequestParams) -> Any:
        given, client = call.arguments or {}, context.session.client_params
        caller = Caller(engine, one_line(client.client_info.name[:100]) if client else None)
        try:
            if (tool := tools.get(call.name)) is None:
                raise DeckError(
                    unknown_name("unknown_tool", "name", "tool", call.name[:100], tools)
                )
            return reply(await _answer(caller, worker, tool, given))
        except Exception as cause:
            return refusal(_explained(cause, call.name).diagnostics, given.get("runId"))

    server = Server(
        "deck",
        version=__version__,
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    asyncio.run(_run(server))


async def _run(server: Server[Any]) -> None:
    # While this is open, stray output, a child's too, goes to stderr.
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


async def _answer(caller: Caller, worker: Executor, tool: Tool[Any], given: Json) -> Json:
    arguments = tool.read(given)
    if tool.at_once and (known := tool.at_once(caller, arguments)) is not None:
        return known
    return await asyncio.wrap_future(worker.submit(tool.answer, caller, arguments))


def _explained(cause: Exception, tool: str) -> DeckError:
    if isinstance(cause, DeckError):
        return cause
    if isinstance(cause, OSError):
        return files.explain(cause, Path(str(cause.filename or ".")), writing=True)
    traceback.print_exception(cause)
    message = f"deck itself failed: {type(cause).__name__}: {str(cause)[:300]}."
    advice = "Read the run's status before you try again. The server's stderr has the details."
    return error("internal_error", tool, message, advice)


def _described(tool: Tool[Any]) -> types.Tool:
    hints = types.ToolAnnotations(
        read_only_hint=tool.read_only,
        destructive_hint=False,
        idempotent_hint=tool.idempotent or tool.read_only,
        open_world_hint=tool.open_world,
    )
    return types.Tool(
        name=tool.name,
        title=tool.title,
        description=tool.description,
        input_schema=tool.schema(),
        annotations=hints,
    )
