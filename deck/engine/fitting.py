"""Cuts a status down to size. What an agent must act on goes last."""

from collections.abc import Callable
from typing import Any

from deck.core.bounds import bounded, first_that_fit, shared, size_of
from deck.core.shapes import Json


def fitted(status: Json) -> Json:
    """`truncated` names the fields that were cut."""
    reply, truncated = dict(status), []
    for name, value in status.items():
        budget, cut = _BUDGETS.get(name, (1_000, bounded))
        if size_of(value) > budget:
            reply[name] = cut(value, budget)
            truncated.append(name)
    return {**reply, "truncated": truncated}


def _options(options: list[Json], budget: int) -> list[Json]:
    """Every action stays on offer. A schema is whole or absent: half of one would mislead."""
    bare = [{**each, "responseSchema": None} for each in options]
    schemas = sum(size_of(each["responseSchema"]) for each in options)
    share = max(budget - schemas, budget // 3) // len(options)
    rows = [shared(each, share) | {"action": each["action"]} for each in bare]
    if size_of(rows) > budget:
        return [{"action": each["action"]} for each in options]
    room = budget - size_of(rows)
    for row, option in zip(rows, options, strict=True):
        if (size := size_of(option["responseSchema"])) <= room:
            row["responseSchema"], room = option["responseSchema"], room - size
    return rows


def _gates(gates: list[Json], budget: int) -> list[Json]:
    passed = [{"name": g["name"], "status": "pass"} for g in gates if g["status"] == "pass"]
    return _records([*(g for g in gates if g["status"] != "pass"), *passed], budget)


def _gaps(gaps: list[Json], budget: int) -> list[Json]:
    order = {"blocking": 0, "review": 1}
    return _records(sorted(gaps, key=lambda gap: order.get(gap["severity"], 2)), budget)


def _latest(rows: list[Json], budget: int) -> list[Json]:
    """The newest gets most of the room."""
    newest = shared(rows[-1], budget * 3 // 4)
    return [*_records(rows[-2::-1], budget - size_of([newest]))[::-1], newest]


def _feedback(rows: list[Json], budget: int) -> list[Json]:
    """The newest review's comments come first. `moreComments` counts those that did not fit."""
    newest = _review(rows[-1], budget * 9 // 10)
    if not newest.get("comments"):  # Only they need so much room.
        budget = 4_000
    older = [_review(each, 1_500) for each in rows[-2::-1]]
    return [*first_that_fit(older, budget - size_of([newest]))[::-1], newest]


def _review(said: Json, budget: int) -> Json:
    if not (comments := said.get("comments")):
        return shared(said, min(3_000, budget))
    rest = shared({**said, "comments": []}, min(3_000, budget // 2))
    room = budget - size_of(rest) - 30
    if size_of(comments) > room:
        comments = _records([{**each, "quote": each["quote"][:80]} for each in comments], room)
    return {**rest, "comments": comments, "moreComments": len(said["comments"]) - len(comments)}


def _records(rows: list[Json], budget: int) -> list[Json]:
    share = max(budget // max(len(rows), 1) - 2, 700)
    return first_that_fit([r if size_of(r) <= share else shared(r, share) for r in rows], budget)


# In characters of JSON. Claude Code cuts a reply at 25,000 tokens.
_BUDGETS: dict[str, tuple[int, Callable[[Any, int], Any]]] = {
    "context": (20_000, shared),
    "nextOptions": (12_000, _options),
    "feedback": (10_000, _feedback),
    "gates": (4_000, _gates),
    "gaps": (3_000, _gaps),
    "grounding": (8_000, shared),
    "weave": (12_000, shared),
    "blockers": (2_500, _records),
    "merge": (2_500, shared),
    "decisions": (2_000, _latest),
    "pendingDecision": (2_000, shared),
    "persona": (2_000, shared),
}
