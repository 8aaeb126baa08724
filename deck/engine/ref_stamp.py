"""Tells whether a repository's refs have moved, at a cost that does not grow with their number."""

import os
import time
from pathlib import Path

_FILES = ("config", "packed-refs", "reftable", "refs")
_TREES = ("refs/heads", "refs/deck", "refs/remotes")  # The last tells of a push or a fetch.
_SECOND = 10**9
_TICK = _SECOND // 50  # A file's time is coarser than the clock.


class RefStamp:
    """git moves a ref by renaming a file, which changes the time of the folder that holds it."""

    def __init__(self, git_dir: Path) -> None:
        self._top = str(git_dir)
        self._known: tuple[list[str], object] = [], object()

    def __call__(self) -> object:
        places, before = self._known
        if (stamp := stamp_of(places)) != before:  # There may be a new folder.
            places = [f"{self._top}/{name}" for name in _FILES]
            for tree in _TREES:
                places += [folder for folder, _, _ in os.walk(f"{self._top}/{tree}")]
            self._known = places, (stamp := stamp_of(places))
        return stamp


def stamp_of(places: list[str]) -> object:
    """Equal to no other while a place is so new that a second change could get the same time."""
    now, found = time.time_ns(), []
    for place in places:
        try:
            seen = os.stat(place)
        except (OSError, ValueError):
            continue
        if abs(now - seen.st_mtime_ns) < (_TICK if seen.st_mtime_ns % _SECOND else 2 * _SECOND):
            return object()
        found.append((place, seen.st_ino, seen.st_mtime_ns, seen.st_size))
    return found
