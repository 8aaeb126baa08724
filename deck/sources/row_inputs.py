"""Digests what the rows of a workspace's open runs depend on, to tell when a cached row is stale.

Every kind of record in the user's state counts for every row, unless it is listed here. A new kind
therefore needs no change in this file.
"""

import os
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import fields
from functools import cached_property
from pathlib import Path

from deck import __version__
from deck.config.loading import config_bytes, remembered_key
from deck.git.remote import HEADS, RefListing
from deck.model.diagnostics import DeckError
from deck.model.digests import digest
from deck.model.runs import Summary
from deck.runs.journal import JOURNAL
from deck.runs.reader import MAX_FILES, Folder
from deck.sources.index import CLOCK_TICK_NS, stamp_digest
from deck.sources.source import Source
from deck.storage.files import FileStamp, file_stamp, stamp_of
from deck.storage.paths import RUNS, WorkspaceDirs, state_dir

# Caches, scratch files and other hosts' runs.
_NOT_INPUTS = frozenset(
    {"rows", "index", "indexes", "lfs", "mirrors", "replicas", "signing", "slots", "theme"}
    | {"collisions", "durations", "queue"}  # A row with gates in progress is never cached.
)
_PER_RUN = frozenset({"notes", "answers", "evidence", "artifacts", "progress"})
_FORGE_VARIABLES = ("GITHUB_API_URL", "GITHUB_SERVER_URL")  # They decide what is GitHub.

Stamps = dict[str, FileStamp | None]


class RowInputs:
    """The inputs of one workspace's rows, as they were when this was created.

    Create it after a sweep, and before the forge or any run is assessed. A digest is None if one
    of its files has changed since, or is so new that another change could leave the same stamp.
    """

    def __init__(self, source: Source, dirs: WorkspaceDirs, key: Path | None) -> None:
        """Raises DeckError, OSError, or RuntimeError for a loop of links."""
        self._source, self._place = source, Folder(dirs.common_dir, RUNS)
        self._settled = time.time_ns() - CLOCK_TICK_NS
        key, config = key or remembered_key(dirs.common_dir), config_bytes()
        key_files = [Path(f"{key}{end}").resolve() for end in ("", ".pub")] if key else []
        stamps = _stamps([dirs.common_dir / "config", *key_files]) | _state_stamps(per_run=False)
        schema = [__version__, [each.name for each in fields(Summary)]]
        variables = [os.environ.get(name) for name in _FORGE_VARIABLES]
        self._settings = self._digest(stamps, schema, config and digest(config), variables)
        self._runs = {
            run_id: self._open_run(run) if run.waiting_on else self._finished_run(run_id)
            for run_id, run in source.summaries().items()
            if run.needs_check
        }

    def shared(self, protected: Sequence[str], forge: RefListing) -> str | None:
        """Digest what every row depends on: the settings, the keys and the forge's refs."""
        heads = {HEADS + branch for branch in protected}
        refs = {r: at for r, at in forge.refs.items() if r in heads or r.startswith("refs/deck/")}
        return self._settings and digest([self._settings, refs])

    def of_runs(self, *, without: Collection[str]) -> str | None:
        """Digest the files of all the other runs."""
        runs = {run_id: each for run_id, each in self._runs.items() if run_id not in without}
        return digest(runs) if all(runs.values()) else None

    def of_request(self, row: Summary, records: Sequence[str], branches: RefListing) -> str | None:
        """Digest a request's own files and branch, and these `records` in the user's state."""
        if (own := self._runs.get(row.run_id)) is None:
            return None
        top = state_dir()
        stamps = _stamps(top / each for each in records)
        return self._digest(stamps, own, branches.tip(row.branch or ""))

    def of_everything(self, merged: Collection[str], branches: RefListing) -> str | None:
        """Digest every branch and record, and every run that has not been `merged`."""
        parts = [self._all_records, self.of_runs(without=merged)]
        return digest([parts, branches.refs]) if all(parts) else None

    @cached_property
    def _all_records(self) -> str | None:
        try:
            return self._digest(_state_stamps(per_run=True))
        except OSError:  # One was removed just now.
            return None

    def _open_run(self, run: Summary) -> str | None:
        entries = list((self._place / run.run_id).walk())
        stamps: Stamps = {"/".join(at): stamp_of(each) for at, each in entries}
        # Its summary was read before its files were stamped, and a row repeats parts of that.
        return self._digest(stamps, repr(run)) if len(entries) < MAX_FILES else None

    def _finished_run(self, run_id: str) -> str:
        """Digest the stamps of a run's journal and evidence folder, as the index does."""
        entry = self._source.index.get(run_id) if self._source.index else None
        if entry and entry.mark:
            return str(entry.mark)
        names = (f"{run_id}/{JOURNAL}", f"{run_id}/evidence")
        return str(stamp_digest(tuple(map(self._place.stamp, names))))

    def _digest(self, stamps: Stamps, *values: object) -> str | None:
        if any(it and (it.unsettled or it.changed > self._settled) for it in stamps.values()):
            return None
        return digest([stamps, *values])


def read_inputs(source: Source, key: Path | None = None) -> RowInputs | None:
    """Stamp a source's inputs. Return None unless it is this user's workspace on this machine."""
    if source.dirs is None or source.host or source.index is None:
        return None
    try:
        return RowInputs(source, source.dirs, key)
    except (DeckError, OSError, RuntimeError):
        return None


def _stamps(paths: Iterable[Path]) -> Stamps:
    return {str(path): file_stamp(path) for path in paths}


def _state_stamps(*, per_run: bool) -> Stamps:
    """Stamp records in the user's state. A folder's stamp changes when a file is put in it."""
    stamps: Stamps = {}
    for kind in _entries(state_dir()):
        if kind.name not in _NOT_INPUTS and (kind.name in _PER_RUN) == per_run:
            entries = _entries(kind.path) if kind.is_dir() else [kind]
            stamps |= {entry.path: stamp_of(entry.stat()) for entry in entries}
    return stamps


def _entries(folder: Path | str) -> Iterator[os.DirEntry[str]]:
    """Yield a folder's entries, without its temporary files and locks."""
    for entry in list(os.scandir(folder)):
        if not (entry.name.startswith(".") or entry.name.split(".")[-1] == "lock"):
            yield entry
