"""Small files that only name something kept elsewhere, such as a branch's open run."""

import json
from pathlib import Path

from deck.core.diagnostics import DeckError
from deck.core.versions import newer_version, too_new
from deck.store import files

POINTER_VERSION = 1
_MAX_BYTES = 64 << 10


def read_pointer(root: Path, *parts: str) -> list[str]:
    """One that is missing or broken names nothing. Raises DeckError for a newer one."""
    try:
        data = files.read(root, *parts, limit=_MAX_BYTES) or b""
    except DeckError:
        return []
    if version := newer_version(data, POINTER_VERSION):
        raise too_new(root.joinpath(*parts), version)
    try:
        return [name for name in json.loads(data)["names"] if isinstance(name, str)]
    except (ValueError, TypeError, KeyError, RecursionError):
        return []


def write_pointer(root: Path, *parts: str, names: list[str]) -> None:
    """Raises DeckError, and so leaves a newer one as it is."""
    read_pointer(root, *parts)
    files.replace_json(root, *parts, value={"version": POINTER_VERSION, "names": names})
