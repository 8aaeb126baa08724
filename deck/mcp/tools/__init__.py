"""Every tool that the server offers. A family is one module with its own `TOOLS`."""

from typing import Any

from deck.mcp.tool import Tool
from deck.mcp.tools import library, merges, plans, pulls, runs, tasks, weave

TOOLS: tuple[Tool[Any], ...] = (
    *runs.TOOLS,
    *merges.TOOLS,
    *pulls.TOOLS,
    *plans.TOOLS,
    *weave.TOOLS,
    *tasks.TOOLS,
    *library.TOOLS,
)
