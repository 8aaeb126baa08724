"""Picks values out of another tool's JSON. A field of the wrong type counts as absent."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

from deck.core.times import parse_time

Fields = Mapping[str, Any]
_MAX_DEPTH = 32


def text(fields: Fields, *names: str) -> str | None:
    """The first of these fields that holds text. A whole number, such as an id, is text too."""
    for name in names:
        value = fields.get(name)
        if isinstance(value, str) or type(value) is int:
            return str(value)
    return None


def mapping(fields: Fields, name: str) -> Fields:
    value = fields.get(name)
    return value if isinstance(value, dict) else {}


def objects(fields: Fields, name: str) -> list[Fields]:
    value = fields.get(name)
    return [one for one in value if isinstance(one, dict)] if isinstance(value, list) else []


def strings(fields: Fields, name: str) -> list[str]:
    value = fields.get(name)
    return [one for one in value if isinstance(one, str)] if isinstance(value, list) else []


def count(fields: Fields, name: str) -> int | None:
    value = _amount(fields.get(name))
    return int(value) if value is not None and value.is_integer() else None


def seconds(fields: Fields, *names: str) -> float | None:
    """The first of these fields that holds a span in milliseconds."""
    spans = (_amount(fields.get(name)) for name in names)
    return next((ms / 1000 for ms in spans if ms is not None), None)


def _amount(value: object) -> float | None:
    """Shell scripts tend to quote their numbers."""
    if isinstance(value, str) and re.fullmatch(r"[0-9]+(\.[0-9]+)?", value.strip()):
        value = float(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if 0 <= value < 1e15 else None


def when(line: Fields) -> float | None:
    return parse_time(line.get("ts")) or parse_time(line.get("timestamp"))


def tame(value: object, depth: int = _MAX_DEPTH) -> object:
    """A value that can be written as JSON again: finite numbers, and not too deep."""
    if isinstance(value, dict):
        return {key: tame(one, depth - 1) for key, one in value.items()} if depth else "…"
    if isinstance(value, list):
        return [tame(one, depth - 1) for one in value] if depth else "…"
    return None if isinstance(value, float) and not math.isfinite(value) else value


def gist(line: Fields, limit: int = 300) -> str:
    """A line of no known shape, as `key: value` pairs."""
    said = ", ".join(
        f"{key}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for key, value in ((key, tame(value, 3)) for key, value in line.items())
        if key not in ("ts", "timestamp", "runId")
    )
    return said if len(said) <= limit else said[: limit - 1] + "…"
