"""Keeps this deck's hands off a file that a later one wrote."""

from pathlib import Path

from deck.core.diagnostics import DeckError
from deck.core.versions import newer_version, too_new
from deck.store import files


def newer_file(root: Path, *parts: str, known: int) -> DeckError | None:
    """What to report, if the file is of a later version. Its other faults are for its reader."""
    try:
        version = newer_version(files.read(root, *parts) or b"", known)
    except DeckError:
        return None
    return too_new(root.joinpath(*parts), version) if version else None
