"""What a source needs from each layout of runs, and the stat calls that notice a change."""

import os
import re
import stat
import time
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Protocol

from deck.core.diagnostics import Diagnostic
from deck.core.gates import Content
from deck.core.runs import Artifact, Detail, Summary
from deck.store import files

ULID = re.compile(r"[0-9A-HJKMNP-TV-Z]{26}")
MAX_FILES = 1000
_MAX_DEPTH = 8


class Stamp(NamedTuple):
    """Differs whenever the file does."""

    modified: int
    changed: int
    size: int
    inode: int
    unsettled: bool = False


class Row(NamedTuple):
    summary: Summary
    problems: tuple[Diagnostic, ...] = ()


@dataclass(frozen=True)
class Place:
    """A folder, with no link followed between `root` and it."""

    root: Path
    parts: tuple[str, ...] = ()

    def __truediv__(self, name: str) -> "Place":
        return Place(self.root, (*self.parts, name))

    @cached_property
    def path(self) -> str:
        return os.path.join(self.root, *self.parts)

    def names(self) -> list[str]:
        """Raises DeckError. Dot-names are drafts that a writer has yet to rename."""
        return [name for name in files.names(self.root, *self.parts) if name[0] != "."]

    def stamp(self, name: str) -> Stamp | None:
        """None if there is no such file. `name` may hold slashes: nothing is opened."""
        try:
            return stamp_of(os.lstat(f"{self.path}/{name}"))
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None
        except OSError as cause:
            return Stamp(0, 0, 0, cause.errno or 0)  # Reading it will name the cause.

    def listing(self, limit: int = MAX_FILES) -> list[tuple[str, os.stat_result]]:
        """What the folder holds, or nothing if it cannot be read."""
        found = []
        try:
            with files.folder(self.root, *self.parts) as held, os.scandir(held) as entries:
                for entry in islice(entries, limit):
                    try:
                        found.append((entry.name, entry.stat(follow_symlinks=False)))
                    except FileNotFoundError:
                        continue
        except OSError:
            return []
        return sorted(found)

    def walk(self) -> Iterator[tuple[tuple[str, ...], os.stat_result]]:
        """Up to MAX_FILES things below the folder, the shallowest first."""
        queue: list[tuple[str, ...]] = [()]
        room = MAX_FILES
        for inner in queue:
            for name, status in Place(self.root, (*self.parts, *inner)).listing(room):
                room -= 1
                yield (*inner, name), status
                if stat.S_ISDIR(status.st_mode) and len(inner) < _MAX_DEPTH:
                    queue.append((*inner, name))

    def artifacts(self, prefix: str = "") -> tuple[Artifact, ...]:
        return tuple(
            Artifact(
                prefix + "/".join(parts), status.st_size, Content(self.root, (*self.parts, *parts))
            )
            for parts, status in sorted(self.walk())
            if stat.S_ISREG(status.st_mode) and not parts[-1].startswith(".")
        )


class Contents(NamedTuple):
    """A closer look at an unfinished run, too dear to take of every run on every sweep."""

    stamp: Hashable = None
    folders: tuple[str, ...] = ()  # where file events announce a change to it


class Reader(Protocol):
    """One layout of runs. `ids`, `read` and `detail` raise DeckError."""

    @property
    def place(self) -> Place: ...

    def roots(self) -> list[str]:
        """The folders in which file events announce a new run."""

    def ids(self) -> list[str]:
        """Every name that may be a run."""

    def stamp(self, run_id: str) -> tuple[Stamp | None, ...] | None:
        """Covers what `read` reads, the main file first. None if there is no such run."""

    def contents(self, run_id: str) -> Contents: ...

    def read(self, run_id: str) -> Row | None:
        """None if the name turns out not to be a run of this layout."""

    def detail(self, run_id: str) -> Detail | None: ...


def stamp_of(status: os.stat_result) -> Stamp:
    modified = status.st_mtime_ns
    # Where times are whole seconds, a second write can hide behind the first: look again later.
    unsettled = modified % 1_000_000_000 == 0 and abs(time.time() - status.st_mtime) < 2
    return Stamp(modified, status.st_ctime_ns, status.st_size, status.st_ino, unsettled)


def file_stamp(path: Path) -> Stamp | None:
    try:
        return stamp_of(os.lstat(path))
    except OSError:
        return None


def contents_of(place: Place, *also: str) -> Contents:
    """Everything below `place`. `also` names further folders to watch."""
    found = list(place.walk())
    inner = ["/".join((place.path, *at)) for at, status in found if stat.S_ISDIR(status.st_mode)]
    stamp = hash(tuple((at, stamp_of(status)) for at, status in found))
    return Contents(stamp, (*also, place.path, *inner[:16]))


def is_run_id(name: str) -> bool:
    return bool(name) and name[0] != "." and "/" not in name and "\0" not in name
