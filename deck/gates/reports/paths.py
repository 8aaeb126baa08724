"""Finds the report files that a list of files, folders and globs names. It follows no link."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from deck.gates.reports.results import MissingReportError

MAX_FILES = 20_000
_MAX_SEARCHED = 2_000_000  # files and folders, for each pattern
_NOT_SEARCHED = (".git", "node_modules")  # by **
# Maven writes these beside its reports.
_NOT_REPORTS = ("failsafe-summary.xml", "testng-results.xml", "testng-failed.xml")
# The same in every module, so they would only make ids longer.
_USUAL_FOLDERS = re.compile(r"/(target/(surefire|failsafe)-reports|build/test-results)(?=/)")
Parts = tuple[str, ...]


class ReportFile(NamedTuple):
    """A report, and the scope that keeps its ids apart from those of other modules."""

    parts: Parts
    scope: str


def find_reports(
    root: Path, patterns: Sequence[str], *, since: int = 0, suffixes: tuple[str, ...] = (".xml",)
) -> list[ReportFile]:
    """Return the reports below `root` that were written at or after `since`, in nanoseconds.

    A folder stands for the files in it that have one of `suffixes`. A glob may match nothing if
    another pattern has a match. Raises MissingReportError, ValueError or OSError.
    """
    split = [tuple(part for part in each.split("/") if part not in ("", ".")) for each in patterns]
    found: set[Parts] = set()
    for text, pattern in zip(patterns, split, strict=True):
        matches = 0
        for parts, status in _search(root, pattern, suffixes):
            # An overlay records a deleted file as a device.
            if stat.S_ISCHR(status.st_mode):
                continue
            # A commit's files can have any mtime, and chmod changes the ctime of an old file.
            if not since or min(status.st_ctime_ns, status.st_mtime_ns) >= since:
                matches += 1
                found.add(parts)
            if len(found) > MAX_FILES:
                raise ValueError(f"it has over {MAX_FILES:,} files. Split the gate into several")
        if not matches and _is_literal(text):
            raise MissingReportError(f"wrote no report to {text}")
    if not found:
        raise MissingReportError(f"wrote no report to {' or '.join(patterns)}")
    shared = len(list(takewhile(_is_shared, zip(*split, strict=False))))
    return [ReportFile(parts, _scope(parts[shared:-1])) for parts in sorted(found)]


def _is_literal(text: str) -> bool:
    return not re.search(r"[*?[]", text)


def _is_shared(names: Parts) -> bool:
    return len(set(names)) == 1 and _is_literal(names[0])


def _scope(folders: Parts) -> str:
    return _USUAL_FOLDERS.sub("", f"/{'/'.join(folders)}/").strip("/")


def _search(
    root: Path, pattern: Parts, suffixes: tuple[str, ...]
) -> Iterator[tuple[Parts, os.stat_result]]:
    """Yield everything but folders that `pattern` matches, and the reports in a folder it matches.

    Each queued folder has the positions in `pattern` that its entries are compared with. The
    position after the last means that the folder, or one above it, has matched.
    """
    end, searched = len(pattern), 0
    queue: list[tuple[Parts, set[int]]] = [((), {0})]
    while queue:
        folder, positions = queue.pop()
        for at in range(end):
            if at in positions and pattern[at] == "**":  # It may match no folder at all.
                positions.add(at + 1)
        with os.scandir(root.joinpath(*folder)) as entries:
            for entry in entries:
                if (searched := searched + 1) > _MAX_SEARCHED:
                    raise ValueError(
                        f"{'/'.join(pattern)} searches over {_MAX_SEARCHED:,} files. "
                        "Name a folder in place of **"
                    )
                name, after = entry.name, _advance(pattern, positions, entry.name)
                if entry.is_dir(follow_symlinks=False):
                    if after := after | (positions & {end}):
                        queue.append(((*folder, name), after))
                elif name not in _NOT_REPORTS and (
                    end in after or (end in positions and name.endswith(suffixes))
                ):
                    yield (*folder, name), entry.stat(follow_symlinks=False)


def _advance(pattern: Parts, positions: set[int], name: str) -> set[int]:
    """Return the positions in `pattern` that are reached by matching `name`."""
    reached = set()
    for at in positions - {len(pattern)}:
        if pattern[at] != "**" and fnmatchcase(name, pattern[at]):
            reached.add(at + 1)
        elif pattern[at] == "**" and name not in _NOT_SEARCHED:
            reached.add(at)
    return reached
