"""Keeps a reply small enough for a model's context."""

import json
from collections.abc import Mapping
from typing import Any

_LIMITS = ((16_000, 100), (8_000, 50), (3_000, 30), (1_000, 15), (300, 8), (100, 4), (40, 1))


def size_of(value: object) -> int:
    return len(json.dumps(value))


def bounded(value: Any, budget: int) -> Any:
    """`value`, with its long texts and lists cut until its JSON fits."""
    if size_of(value) <= budget or not isinstance(value, str | dict | list | tuple):
        return value
    for characters, items in _LIMITS:
        if size_of(cut := _cut(value, characters, items, 12)) <= budget:
            return cut
    return type(value)()


def shared(fields: Mapping[str, Any], budget: int) -> dict[str, Any]:
    """Bounds each field apart, so that a huge one costs a small one nothing. No field is lost."""
    room, kept = budget - size_of(dict.fromkeys(fields)), {}
    for done, name in enumerate(sorted(fields, key=lambda each: size_of(fields[each]))):
        kept[name] = bounded(fields[name], room // (len(fields) - done))
        room -= size_of(kept[name])
    return {name: kept[name] for name in fields}


def first_that_fit(rows: list[Any], budget: int) -> list[Any]:
    room = budget
    for count, row in enumerate(rows):
        if (room := room - size_of(row) - 2) < 0:
            return rows[:count]
    return rows


def _cut(value: Any, characters: int, items: int, depth: int) -> Any:
    if isinstance(value, str) and len(value) > characters:
        return f"{value[:characters]}… [{len(value) - characters} more characters]"
    if not isinstance(value, dict | list | tuple):
        return value
    if not depth:
        return "…"
    if isinstance(value, dict):
        first = list(value.items())[: max(items, 30)]
        kept = {name[:200]: _cut(each, characters, items, depth - 1) for name, each in first}
        return (
            kept if len(first) == len(value) else {**kept, "…": f"{len(value) - len(first)} more"}
        )
    listed = [_cut(each, characters, items, depth - 1) for each in value[:items]]
    # A list of records keeps its shape, so it gets no marker.
    if len(value) > items and isinstance(value[0], dict):
        return listed
    return listed if len(value) <= items else [*listed, f"… [{len(value) - items} more]"]
