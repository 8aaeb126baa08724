"""What a reviewer's answer must satisfy before it is offered for signing."""

from collections.abc import Mapping
from typing import Any

from deck.core.diagnostics import DeckError
from deck.core.forms import WHOLE, fields_of, read_form
from deck.core.procedures.responses import accepted
from deck.core.runs import Detail, Option


def filled_in(option: Option, typed: Mapping[str, str]) -> tuple[Any, dict[str, str]]:
    """The response, and its faults by field. Those of no one field are under WHOLE."""
    if option.response_schema is None:
        return None, {}
    fields = fields_of(option.response_schema)
    response, faults = read_form(fields, typed)
    unread = bool(faults)
    try:
        response = accepted(option, response)
    except DeckError as refusal:
        for fault in refusal.diagnostics:
            name = next((each.name for each in fields if _is_in(fault.path, each.name)), WHOLE)
            # A field that could not be read is missing too, which need not be said twice.
            if name != WHOLE or not unread:
                faults.setdefault(name, fault.message)
    except Exception as cause:  # A draft's schema is the agent's text, and may be no schema at all.
        faults[WHOLE] = f"deck cannot apply this action's schema: {str(cause)[:200]}"
    return response, faults


def overtaken(seen: Detail, now: Detail | None) -> str | None:
    """Why the question in `seen` can no longer be answered, if so."""
    if now is None:
        return "This run has left the queue."
    asked, open_now = seen.pending_decision, now.pending_decision
    if asked and open_now and asked.mark == open_now.mark:
        return None
    if since := now.decisions[len(seen.decisions) :]:
        return f"{since[0].reviewer or 'The agent'} answered first, with {since[0].action}."
    if now.summary.waiting_on is None:
        return f"The run has ended as {now.summary.state}, and its question with it."
    if now.summary.need == "paused":
        return "The run was paused while you were reading."
    return "The run has moved on while you were reading."


def _is_in(path: str, name: str) -> bool:
    starts = (f"response.{name}", f"response['{name}']")
    return any(path == each or path.startswith((f"{each}.", f"{each}[")) for each in starts)
