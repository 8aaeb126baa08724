"""Takes a response as agents really send it, and holds it against its schema."""

import json
import re
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from deck.core.diagnostics import DeckError, Diagnostic, error, unknown_name
from deck.core.procedures.envelope import read_envelope
from deck.core.procedures.model import Schema
from deck.core.procedures.validators import UnsafeSchemaError, validator_of
from deck.core.runs import Option

MAX_RESPONSE_BYTES = 256 << 10
_MAX_DEPTH = 32


def chosen(options: Iterable[Option], action: str, state: str) -> Option:
    """Raises DeckError for an action that is not on offer."""
    by_name = {option.action: option for option in options}
    if action in by_name:
        return by_name[action]
    hint = unknown_name("", "", "", action[:100], by_name).suggestion
    raise DeckError(
        Diagnostic(
            "action_not_allowed",
            "action",
            f'"{action[:100]}" is not one of the options in the state {state}.',
            hint if by_name else "No action is open now. Read the status again later.",
            actual=action[:100],
            candidates=tuple(by_name),
        )
    )


def accepted(option: Option, response: object, **beside: object) -> Any:
    """The response as it is recorded. `beside` may fill fields that the schema names."""
    check_size(response, "response")
    schema = option.response_schema
    if schema is None:
        return response
    if option.envelope:
        response = read_envelope(option.envelope, response, schema)
    if schema.get("type") == "object":
        response = _as_object(response)
    if isinstance(response, dict):
        named = {n: v for n, v in beside.items() if n in schema.get("properties", {})}
        response = {**{n: v for n, v in named.items() if v is not None}, **response}
    check(schema, response, "invalid_response", "response")
    return response


def check(schema: Schema, value: Any, code: str, path: str) -> None:
    """Raises DeckError with up to ten faults."""
    from referencing.exceptions import Unresolvable

    try:
        first = islice(validator_of(schema).iter_errors(value), 1000)
        faults = sorted(first, key=lambda each: each.json_path)[:10]
    except (Unresolvable, RecursionError, UnsafeSchemaError) as cause:
        message = f"Its schema cannot be followed: {str(cause)[:200]}."
        raise error("invalid_schema", path, message, "Run `deck validate`.") from None
    found = [
        Diagnostic(
            code,
            path + fault.json_path.removeprefix("$"),
            f"{fault.message[-300:]}.",
            "Correct it and send it again.",
            expected=json.dumps({str(fault.validator): fault.validator_value})[:300],
            actual=json.dumps(fault.instance)[:200],
        )
        for fault in faults
    ]
    if found:
        raise DeckError(*found)


def check_size(value: object, path: str) -> None:
    level, depth = [value], 0
    while level and depth <= _MAX_DEPTH:
        inner = (each.values() if isinstance(each, Mapping) else each for each in _holders(level))
        level, depth = [item for items in inner for item in items], depth + 1
    try:
        fits = not level and len(json.dumps(value, allow_nan=False)) <= MAX_RESPONSE_BYTES
    except (TypeError, ValueError):
        raise error("bad_value", path, "This is not JSON.", "Send plain JSON values.") from None
    if not fits:
        message = f"It is over {MAX_RESPONSE_BYTES >> 10} KB or {_MAX_DEPTH} levels deep."
        raise error("too_big", path, message, "Send less, and commit long text as a file.")


def _holders(values: list[object]) -> list[Any]:
    return [each for each in values if isinstance(each, Mapping | list | tuple)]


def _as_object(response: object) -> object:
    """Some clients send an object as its JSON text, and nothing where no field is needed."""
    if response is None or response == "":
        return {}
    if isinstance(response, str) and re.match(r"\s*\{", response):
        try:
            parsed = json.loads(response)
        except (ValueError, RecursionError):
            return response
        check_size(parsed, "response")
        return parsed
    return response
