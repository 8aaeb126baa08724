"""Reads a file that should hold one JSON object."""

import json
from typing import Any

from deck.lock.document import DocumentError, decode

_MEND = "Mend or remove it."


def json_object(data: bytes) -> dict[str, Any]:
    """Raises DocumentError."""
    text = decode(data)
    try:
        value = _DECODER.decode(text)
    except json.JSONDecodeError as cause:
        raise DocumentError("bad_syntax", _why(cause), _MEND, cause.lineno) from None
    except (ValueError, RecursionError):
        message = "The file nests too deep, or holds too long a number."
        raise DocumentError("too_big", message, _MEND) from None
    if not isinstance(value, dict):
        raise DocumentError("bad_value", "This is JSON, but not an object.", _MEND)
    return value


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Parsers differ on which of two values wins, so neither does."""
    value = dict(pairs)
    if len(value) < len(pairs):
        for key, one in pairs:
            if one is not value[key] and one != value[key]:
                message = f'The key "{key}" appears twice.'
                raise DocumentError("duplicate_key", message, "Keep one of them.")
    return value


def _why(cause: json.JSONDecodeError) -> str:
    before, after = cause.doc[: cause.pos].rstrip(), cause.doc[cause.pos :].strip()
    if not after or cause.msg.startswith("Unterminated"):
        return "The file is cut short." if before or after else "The file is empty."
    if after.startswith("```"):
        return "JSON does not allow a Markdown fence."
    if after.startswith(("//", "/*", "#")):
        return "JSON does not allow comments."
    if (before.endswith(",") and after[0] in "]}") or "trailing comma" in cause.msg:
        return "JSON does not allow a comma before a closing bracket."
    return f"This is not valid JSON, at column {cause.colno}: {cause.msg.removesuffix(' at')}."


_DECODER = json.JSONDecoder(object_pairs_hook=_unambiguous)
