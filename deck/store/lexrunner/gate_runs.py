"""Finds LexRunner's gate runs, which may lie anywhere in a workspace."""

import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from deck.core.lexrunner_gates import GATE_RUN_PREFIX, PROFILES
from deck.store import files
from deck.store.reader import Place

MANIFEST = "gate-evidence-manifest.json"

_SIGNS = (".lexrunner", *PROFILES)
_USUAL = (("gates",), ("artifacts",), *((name, "runner", "gates") for name in PROFILES))
_SKIPPED = frozenset({".git", "node_modules", "site-packages", "__pycache__", ".tox", ".nox"})
_MAX_FOLDERS = 5000
_MAX_DEPTH = 6
_SEARCH_SECONDS = 30
_QUICK_SEARCH = 0.02


class GateRuns:
    """The workspace is searched seldom; folders known to take gate runs are listed each time."""

    def __init__(self, top: Path) -> None:
        self.top = top
        self._lock = threading.Lock()
        self._parents: set[tuple[str, ...]] = set(_USUAL)
        self._found: dict[str, Place] = {}
        self._links: dict[str, frozenset[str]] = {}
        self._sought: set[str] = set()
        self._next_search = self._earliest_search = 0.0

    def refresh(self) -> dict[str, Place]:
        """Every gate run, by the name of its folder."""
        with self._lock:
            if not any(os.path.isdir(self.top / sign) for sign in _SIGNS):
                self._found = {}
                return {}
            if (started := time.monotonic()) >= self._next_search:
                self._parents.update(_search(self.top))
                spent = time.monotonic() - started
                self._next_search = started + max(_SEARCH_SECONDS, spent * 500)
                self._earliest_search = started + (spent * 10 if spent > _QUICK_SEARCH else 0)
            self._found = {
                name: Place(self.top, (*parent, name))
                for parent in sorted(self._parents)
                for name in _folders(self.top, parent)
                if name.startswith(GATE_RUN_PREFIX)
            }
            return self._found

    def find(self, name: str) -> Place | None:
        """A name that is new brings the next search forward, once."""
        if name not in self._found and name not in self._sought:
            self._sought.add(name)
            if name not in self.refresh():
                self._next_search = self._earliest_search
                self.refresh()
        return self._found.get(name)

    def known(self, name: str) -> Place | None:
        return self._found.get(name)

    def parents(self) -> list[str]:
        return sorted({os.path.dirname(place.path) for place in self._found.values()})

    def link(self, run_id: str, names: frozenset[str]) -> None:
        if names:
            self._links[run_id] = names
        else:
            self._links.pop(run_id, None)

    def links_of(self, run_id: str) -> frozenset[str]:
        return self._links.get(run_id, frozenset())

    def linked(self) -> set[str]:
        return {name for names in self._links.copy().values() for name in names}


def _search(top: Path) -> Iterator[tuple[str, ...]]:
    """The folders that hold gate runs, the shallowest first."""
    queue: list[tuple[str, ...]] = [()]
    for parts in queue:
        if parts and os.path.lexists(os.path.join(top, *parts, "pyvenv.cfg")):
            continue
        names = _folders(top, parts)
        if any(name.startswith(GATE_RUN_PREFIX) for name in names):
            yield parts
        if len(parts) < _MAX_DEPTH and parts != (".lexrunner", "runs"):
            inner = [one for one in names if not one.startswith(GATE_RUN_PREFIX)]
            inner = [one for one in inner if one not in _SKIPPED]
            queue += [(*parts, name) for name in inner[: _MAX_FOLDERS - len(queue)]]


def _folders(top: Path, parts: tuple[str, ...]) -> list[str]:
    try:
        with files.folder(top, *parts) as held, os.scandir(held) as entries:
            return sorted(entry.name for entry in entries if entry.is_dir(follow_symlinks=False))
    except OSError:
        return []
