"""Rows for the first frames, found with few imports while the code that checks them loads."""

import contextlib
import heapq
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from deck import pace
from deck.core.diagnostics import DeckError
from deck.core.runs import Summary
from deck.store import files
from deck.store.index import Index, for_now, index_of
from deck.store.journal import JOURNAL
from deck.store.native import NativeReader
from deck.store.reader import Place
from deck.store.workspace import RUNS, Workspace, workspace_at

_SCREENFUL = 60
_BATCH = 10_000
_MOST_READ = 200  # of the runs that the index lacks


class Glance:
    """While this is kept, the sources that are opened later share what it has read."""

    def __init__(self, specs: Sequence[str]) -> None:
        self._specs = specs or ["."]
        self._indexes: list[Index] = []

    def batches(self) -> Iterator[list[Summary]]:
        """The first is a screenful of each workspace. Never raises: the desk tells of faults."""
        each = [self._of(spec) for spec in self._specs]
        yield [row for one in each for row in next(one, ())]
        for one in each:
            yield from one

    def _of(self, spec: str) -> Iterator[list[Summary]]:
        with contextlib.suppress(DeckError, OSError, ValueError):
            if (workspace := _workspace(spec)) is None or not workspace.owned:
                return
            reader = NativeReader(Place(workspace.common_dir, RUNS), str(workspace.root), False)
            if (index := index_of(reader.source, reader.place.path)) is None:
                return
            self._indexes.append(index)
            first = (index.leading() or heapq.nlargest(_SCREENFUL, reader.ids()))[:_SCREENFUL]
            yield list(_rows(reader, index, first))
            rest = sorted(set(reader.ids()).difference(first), reverse=True)
            for start in range(0, len(rest) if index.leading() else 0, _BATCH):
                yield list(_rows(reader, index, rest[start : start + _BATCH]))


def _rows(reader: NativeReader, index: Index, run_ids: Sequence[str]) -> Iterator[Summary]:
    to_read = _MOST_READ
    # The journal's stamp will do: none of these rows says what evidence could make untrue.
    for run_id, journal in _journals(reader.place, run_ids):
        entry = index.get(run_id)
        if entry and entry.has_journal(journal):
            yield for_now(entry.account, entry)
        elif (to_read := to_read - 1) >= 0:
            with contextlib.suppress(DeckError):
                if row := reader.read(run_id):
                    yield for_now(row.summary, None)


def _journals(place: Place, run_ids: Sequence[str]) -> Iterator[tuple[str, os.stat_result]]:
    with files.folder(place.root, *place.parts) as held:
        for run_id in run_ids:
            pace.give_way()
            try:
                yield run_id, os.lstat(f"{run_id}/{JOURNAL}", dir_fd=held)
            except OSError:
                continue


def _workspace(spec: str) -> Workspace | None:
    folder = Path(os.path.realpath(os.path.expanduser(spec)))
    if (workspace := workspace_at(folder)) or not folder.is_dir():
        return workspace

    from deck.store.layouts import top_of

    return workspace_at(top_of(folder))
