"""A private cache of a workspace's open rows, for lists only. Reading it needs no assessor."""

import contextlib
import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, fields, replace
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple

from deck.git.remote import RefListing, Remote
from deck.model.diagnostics import DeckError, newer_version
from deck.model.digests import digest
from deck.model.runs import Summary
from deck.model.stacks import Parent
from deck.sources.row_inputs import RowInputs, read_inputs
from deck.sources.source import Source
from deck.storage import files
from deck.storage.paths import state_dir
from deck.storage.user_state import STATE_VERSION

_FOLDER = "rows"


class CachedRow(NamedTuple):
    """A row, and the digest of what it was assessed from."""

    row: Summary
    # The paths of a request's own records in the user's state. None for a row that may depend on
    # any run, branch or record: a procedure, or a request that is related to another run.
    records: Sequence[str] | None
    inputs: str


@dataclass(frozen=True)
class OpenRows:
    """A workspace's open rows as they were last assessed."""

    forge: str  # its address
    protected: Sequence[str]
    alarms: int
    assessed_at: float  # of the oldest row
    shared: str  # from `RowInputs.shared`
    rows: Mapping[str, CachedRow]
    merged: Sequence[str]  # runs that only a change on the forge can reopen
    other_runs: str | None  # their digest. None if an open run has no row here.

    def unchanged_rows(
        self, inputs: RowInputs, forge: RefListing, branches: RefListing
    ) -> dict[str, CachedRow]:
        """Return the rows whose inputs are the same. Check them for newly shared commits too."""
        if self.shared != inputs.shared(self.protected, forge):
            return {}
        has_dependent = any(each.records is None for each in self.rows.values())
        everything = inputs.of_everything({*self.merged}, branches) if has_dependent else None

        def is_unchanged(cached: CachedRow) -> bool:
            if cached.records is None:
                return cached.inputs == everything
            return cached.inputs == inputs.of_request(cached.row, cached.records, branches)

        return {name: cached for name, cached in self.rows.items() if is_unchanged(cached)}

    def is_current(self, inputs: RowInputs, forge: RefListing, branches: RefListing) -> bool:
        """Whether every open run has its row here, and no run has changed."""
        return (
            self.other_runs is not None
            and self.shared == inputs.shared(self.protected, forge)
            and self.other_runs == inputs.of_runs(without={*self.merged, *self.rows})
            and len(self.unchanged_rows(inputs, forge, branches)) == len(self.rows)
        )


class OpenRowCache:
    """The cache of one source, for one signing key."""

    def __init__(self, source: Source, key: Path | None = None) -> None:
        self._source, self._key = source, key
        self._name = f"{digest([source.name, key and str(key)])[:24]}.json"

    def load(self, max_age: float) -> OpenRows | None:
        """Return the stored rows if they are recent. Any of them may be stale."""
        errors = (DeckError, OSError, ValueError, TypeError, LookupError, AttributeError)
        with contextlib.suppress(*errors, RecursionError):  # Damage only costs an assessment.
            stored = json.loads(files.read(state_dir(_FOLDER), self._name) or b"")
            if stored["version"] == STATE_VERSION:
                rows = (CachedRow(_decoded(row), *rest) for row, *rest in stored["rows"])
                stored["rows"] = {each.row.run_id: each for each in rows}
                found = OpenRows(**{each.name: stored[each.name] for each in fields(OpenRows)})
                return found if 0 <= time.time() - found.assessed_at < max_age else None
        return None

    def load_current(self, max_age: float) -> OpenRows | None:
        """Return the rows if they are recent and current. It sweeps the runs that can be open."""
        found, dirs = self.load(max_age), self._source.dirs
        if found is None or found.other_runs is None or dirs is None:
            return None
        self._source.sweep_without({*found.merged})
        with contextlib.suppress(DeckError):  # Assessing reports a forge that cannot be read.
            if inputs := read_inputs(self._source, self._key):
                forge = Remote(found.forge).list_refs()
                branches = Remote(str(dirs.common_dir)).list_refs(timeout=10)
                return found if found.is_current(inputs, forge, branches) else None
        return None

    def save(self, found: OpenRows) -> None:
        """Write the rows, unless a newer deck wrote the file. Each must pass `can_store`."""
        rows = [(astuple(row), *rest) for row, *rest in found.rows.values()]
        data = json.dumps({"version": STATE_VERSION, **vars(found), "rows": rows}).encode()
        with contextlib.suppress(DeckError, OSError):  # The rows are then assessed again.
            folder = state_dir(_FOLDER)
            if not newer_version(files.read(folder, self._name) or b"", STATE_VERSION):
                files.replace(folder, self._name, data=data, durable=False, mode=0o600)


def can_store(row: Summary) -> bool:
    """Whether a row would be read back from the cache unchanged."""
    try:
        return _decoded(json.loads(json.dumps(astuple(row)))) == row
    except (TypeError, ValueError):
        return False


def _decoded(values: list[Any]) -> Summary:
    row = Summary(*map(_with_tuples, values))
    parents: Any = row.parents
    return replace(row, parents=tuple(starmap(Parent, parents))) if parents else row


def _with_tuples(value: Any) -> Any:
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value
