"""The user's own records under `$XDG_STATE_HOME/deck`: small versioned JSON files.

A workspace's records are stored under its state key. The key starts as its git common dir and never
changes, so a move rewrites one entry of `LOCATIONS`. A workspace with no entry uses its path.
"""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from deck.model.diagnostics import DeckError, error, too_new
from deck.model.digests import digest
from deck.storage import files
from deck.storage.file_locks import file_lock
from deck.storage.paths import state_dir

STATE_VERSION = 1


@dataclass(frozen=True)
class StateFile:
    """One JSON record in the user's state folder."""

    kind: str  # the folder
    subject: str  # what it is about: a workspace, a forge, a run

    @property
    def path(self) -> Path:
        return state_dir(self.kind) / f"{digest(self.subject)[:24]}.json"

    def read(self) -> dict[str, Any]:
        """Return the record, or {} if there is none. Raises DeckError."""
        path = self.path
        value = files.read_json(path.parent, path.name) or {}
        if value.get("version", STATE_VERSION) != STATE_VERSION:
            raise too_new(path, value["version"])
        return value

    @contextlib.contextmanager
    def editing(self) -> Iterator[dict[str, Any]]:
        """Change the record in place, under a lock. It is written only if it changed."""
        path = self.path
        with file_lock(path.parent / ".lock"):
            value = self.read()
            before = digest(value)
            yield value
            if digest(value) != before:
                value.update(version=STATE_VERSION, subject=self.subject)
                files.replace_json(path.parent, path.name, value=value)


def stored_records(kind: str) -> Iterator[dict[str, Any]]:
    """Yield each readable record of a kind. A broken one is reported where it is used."""
    folder = state_dir() / kind
    for name in files.names(state_dir(), kind):
        with contextlib.suppress(DeckError):
            if name.endswith(".json") and (record := files.read_json(folder, name)):
                yield record


LOCATIONS = StateFile("workspaces", "locations")


@dataclass(frozen=True)
class Location:
    """Where a workspace was last seen."""

    path: str  # its git common dir
    inode: str | None = None  # that folder's device and inode, which a rename keeps
    replaced: bool = False  # another workspace has since moved to that path


def read_locations() -> dict[str, Location]:
    """Return the locations by key. Raises DeckError."""
    try:
        return {key: Location(**each) for key, each in LOCATIONS.read().get("keys", {}).items()}
    except (TypeError, AttributeError):
        advice = "Restore it from a backup, or remove it."
        raise error("missing_key", LOCATIONS.path, "This record is damaged.", advice) from None


def write_locations(changed: dict[str, Location]) -> None:
    with LOCATIONS.editing() as record:
        keys: dict[str, Any] = record.setdefault("keys", {})
        keys.update({key: asdict(each) for key, each in changed.items()})


def key_at(path: str, locations: dict[str, Location]) -> str:
    """Return the state key of the workspace at `path`, or an unused key if none is recorded."""
    for key, each in locations.items():
        if each.path == path and not each.replaced:
            return key
    names = itertools.chain([path], (f"{path}#{n}" for n in itertools.count(2)))
    return next(name for name in names if name not in locations)


def state_key(common_dir: Path) -> str:
    """Return the key under which a workspace's records are stored. Raises DeckError."""
    return key_at(str(common_dir), read_locations())


def workspaces_with_keys() -> list[str]:
    """Return the state keys of the workspaces that have a remembered signing key."""
    return [key for record in stored_records("keys") for key in record.get("workspaces", ())]
