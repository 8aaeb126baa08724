"""Tells a record that a later deck wrote from one that is broken."""

import json

from deck.core.diagnostics import DeckError, error

NEWER = "newer_version"


def newer_version(data: bytes | str, known: int) -> int | None:
    """The version of a JSON object, or of the first of several, if it is later than `known`."""
    text = data if isinstance(data, str) else data.decode(errors="replace")
    try:
        version = json.JSONDecoder().raw_decode(text.lstrip())[0]["version"]
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
    return version if type(version) is int and version > known else None


def too_new(path: object, version: object) -> DeckError:
    message = f"This is format version {version}, which this deck cannot read."
    return error(NEWER, path, message, "Upgrade deck.")
