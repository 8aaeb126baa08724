"""LexRunner's names for the tools, for prompts that were written for it."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from deck.mcp.tool import Tool

_PREFIX = "mcp_lexrunner_"
_FAMILIES = ("plan_", "gate_", "weave_")  # These differ only by the prefix.
_TASKS = ("create_task_snapshot", "submit_task_receipt", "get_task_status", "list_pending_tasks")
_OTHERS = {
    "start_run": f"{_PREFIX}run_start",
    "get_status": f"{_PREFIX}run_status",
    "submit_decision": f"{_PREFIX}run_decision",
    "list_runs": f"{_PREFIX}run_list",
    **{name: f"lexrunner_{name}" for name in _TASKS},
}


def lexrunner_name(name: str) -> str | None:
    return _PREFIX + name if name.startswith(_FAMILIES) else _OTHERS.get(name)


def aliases_of(tools: Iterable[Tool[Any]]) -> list[Tool[Any]]:
    return [
        replace(tool, name=alias, description=f"Another name for {tool.name}. {tool.description}")
        for tool in tools
        if (alias := lexrunner_name(tool.name))
    ]
