"""The stream's format: a marker line, and then one JSON object a line.

A request is `{id, op, channel, ...}`, and its reply `{id, value}` or `{id, error}`. `{channel,
value}` is news of a source, and `{}` is a heartbeat.
"""

import base64
import json
import math
import os
import types
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from deck.core.lexrunner_fields import tame
from deck.store.reader import is_run_id

VERSION = 1
MARKER = b"deck-stream "
MAX_FRAME = 16 << 20
HEARTBEAT_SECONDS = 2.0
_MAX_NUMBER = 1e11  # times and durations beyond it cannot be shown

T = TypeVar("T")


class BadFrameError(Exception):
    """The other side sent what no deck would."""


def frame(**message: object) -> bytes:
    """Raises BadFrameError if it is too long."""
    line = json.dumps(message, separators=(",", ":"), default=_plain).encode() + b"\n"
    if len(line) > MAX_FRAME:
        raise BadFrameError(f"a message of more than {MAX_FRAME:,} bytes")
    return line


def unframe(line: bytes) -> dict[str, Any]:
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict):
        raise BadFrameError(f'the line "{line[:80].decode(errors="replace").strip()}"')
    return message


def is_name(name: str) -> bool:
    """Whether it can be one visible entry of a folder here."""
    try:
        return is_run_id(name) and len(os.fsencode(name)) <= 255
    except UnicodeError:
        return False


def decode(kind: type[T], value: object) -> T:
    """A record whose every field has its declared type. Raises BadFrameError."""
    try:
        return cast(T, _decode(kind, value))
    except (TypeError, ValueError, OverflowError, RecursionError) as cause:
        raise BadFrameError(f"a malformed {kind.__name__.lower()} ({str(cause)[:80]})") from None


def _decode(kind: Any, value: Any) -> Any:
    if kind in (str, bool, int) and type(value) is kind:
        return value
    origin, inner = get_origin(kind), get_args(kind)
    if origin in (Union, types.UnionType):
        return None if value is None else _decode(inner[0], value)
    if origin is Literal and value in inner:
        return value
    if kind is float and type(value) in (int, float):
        return min(max(float(value), 0), _MAX_NUMBER) if math.isfinite(value) else 0.0
    if kind is bytes and isinstance(value, str):
        return base64.b64decode(value, validate=True)
    if kind in (object, Any):
        return tame(value)
    if isinstance(value, dict) and origin in (dict, Mapping):
        return {name: _decode(inner[1], each) for name, each in value.items()}
    if isinstance(value, dict) and is_dataclass(kind):
        known = _types_of(cast(Any, kind))
        given = {name: _decode(known[name], each) for name, each in value.items() if name in known}
        return cast(Any, kind)(**given)
    if isinstance(value, list) and origin is tuple and ... not in inner:
        return tuple(_decode(*pair) for pair in zip(inner, value, strict=True))
    if (
        isinstance(value, list)
        and origin
        and origin is not Literal
        and origin not in (dict, Mapping)
    ):
        return tuple(_decode(inner[0], each) for each in value)
    if isinstance(value, str) and isinstance(kind, type) and issubclass(kind, os.PathLike):
        return cast(Any, kind)(value)
    raise TypeError(f"a {type(value).__name__} is out of place")


@cache
def _types_of(kind: Any) -> dict[str, Any]:
    return get_type_hints(kind)


def _plain(value: Any) -> object:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in fields(value)}
    return dict(value) if isinstance(value, Mapping) else str(value)
