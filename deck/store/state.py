"""The user's own records under `$XDG_STATE_HOME/deck`: small versioned JSON files."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deck.core.diagnostics import DeckError
from deck.core.digests import digest
from deck.core.versions import too_new
from deck.paths import state_dir
from deck.store import files
from deck.store.preferences import load_preferences

STATE_VERSION = 1


@dataclass(frozen=True)
class StateFile:
    kind: str  # the folder
    subject: str  # what it is about: a workspace, a forge, a run

    @property
    def path(self) -> Path:
        return state_dir(self.kind) / f"{digest(self.subject)[:24]}.json"

    def read(self) -> dict[str, Any]:
        path = self.path
        value = files.read_json(path.parent, path.name) or {}
        if value.get("version", STATE_VERSION) != STATE_VERSION:
            raise too_new(path, value["version"])
        return value

    @contextlib.contextmanager
    def editing(self) -> Iterator[dict[str, Any]]:
        """Change the record in place, under a lock. It is written only if it changed."""
        from filelock import FileLock

        path = self.path
        with FileLock(path.parent / ".lock"):
            value = self.read()
            before = digest(value)
            yield value
            if digest(value) != before:
                value.update(version=STATE_VERSION, subject=self.subject)
                files.replace_json(path.parent, path.name, value=value)


def remember_key(key: Path, workspace: Path) -> None:
    """Make `key` the default for this workspace, and for any that has none of its own."""
    with StateFile("keys", "reviewer").editing() as record:
        record["latest"] = record.setdefault("workspaces", {})[str(workspace)] = str(key)


def remembered_key(workspace: Path | None) -> Path | None:
    """The config's, else the one from `init`. `workspace` is its git common dir."""
    with contextlib.suppress(DeckError):  # The deck and `validate` tell of a fault in it.
        if named := load_preferences().key:
            return Path(os.path.expanduser(named))
    record = StateFile("keys", "reviewer").read()
    key = record.get("workspaces", {}).get(str(workspace)) or record.get("latest")
    return Path(key) if key else None
