"""Decides which cached open rows may be used again, and which assessed ones may be stored."""

import contextlib
import time
from pathlib import Path

from deck.forge.project import RepoSnapshot
from deck.gaps.inspection import Inspection, inspect
from deck.gates.evidence_store import own_root
from deck.model.diagnostics import DeckError
from deck.model.gates import IN_PROGRESS
from deck.model.merge import Assessment
from deck.model.runs import Summary
from deck.runs.notes import run_records
from deck.runs.summary import UNCONFIRMED
from deck.sources.open_rows import CachedRow, OpenRowCache, OpenRows, can_store
from deck.sources.row_inputs import RowInputs
from deck.stacks.facts import held_work_reader
from deck.status.rows import stays_merged
from deck.status.run_status import RunStatus
from deck.storage.paths import state_dir
from deck.workspace.workspace import Workspace


class OpenRowRecorder:
    """Collects the rows of one pass over a workspace's runs. Create it once the forge is read."""

    def __init__(self, workspace: Workspace, inputs: RowInputs | None) -> None:
        self._workspace, self._inputs = workspace, inputs
        self._cache = OpenRowCache(workspace.source, workspace.key)
        self._snapshot = workspace.snapshot if _depends_only_on_refs(workspace) else None
        self._assessed_at = time.time()
        self._rows: dict[str, CachedRow] = {}  # those of requests that no other run affects
        self._dependent: dict[str, Summary] = {}
        self._uncached: set[str] = set()

    def reuse(self, max_age: float) -> dict[str, CachedRow]:
        """Return the cached rows that are recent and still right, and keep them for `save`."""
        snapshot, inputs = self._snapshot, self._inputs
        if not (snapshot and inputs and (stored := self._cache.load(max_age))):
            return {}
        refs = snapshot.forge.listing, snapshot.branches
        rows = stored.unchanged_rows(inputs, *refs)
        if rows and not stored.is_current(inputs, *refs):
            try:
                sharing = held_work_reader(self._workspace).sharing_commits(snapshot)
            except DeckError:  # Assessing the rows reports it.
                return {}
            rows = {n: it for n, it in rows.items() if it.records is None or n not in sharing}
        if rows:
            self._assessed_at = stored.assessed_at
        self._rows = {name: it for name, it in rows.items() if it.records is not None}
        self._dependent = {name: it.row for name, it in rows.items() if it.records is None}
        return rows

    def add(self, summary: Summary, row: Summary, status: RunStatus | None) -> None:
        """Record the result of checking a run. Every run that may be open must be added."""
        first, now, run_id = self._snapshot, self._workspace.snapshot, row.run_id
        if not (first and now and now.forge is first.forge and now.branches == first.branches):
            self._snapshot = None
            return
        is_finished = not row.waiting_on and (
            not summary.waiting_on or first.forge.approval_of(run_id) is not None
        )
        self._rows.pop(run_id, None)
        self._dependent.pop(run_id, None)
        if is_finished or summary.archived or not (self._inputs and summary.needs_check):
            return
        # A run's files are all stamped only if its journal says that it is open.
        if not (summary.waiting_on and _is_cacheable(row, status) and can_store(row)):
            self._uncached.add(run_id)
        elif (records := self._own_records(row, status)) is None:
            self._dependent[run_id] = row
        elif inputs := self._inputs.of_request(row, records, first.branches):
            self._rows[run_id] = CachedRow(row, records, inputs)
        else:
            self._uncached.add(run_id)

    def save(self) -> None:
        """Write the cache, after the last run has been added."""
        snapshot, inputs = self._snapshot, self._inputs
        if snapshot is None or inputs is None:
            return
        forge, protected = snapshot.forge, snapshot.forge.policy.protected
        if (shared := inputs.shared(protected, forge.listing)) is None:
            return
        still_open = {*self._rows, *self._dependent, *self._uncached}
        runs = self._workspace.source.summaries().values()
        merged = {run.run_id for run in runs if stays_merged(self._workspace, run)} - still_open
        rows = dict(self._rows)
        if self._dependent and (everything := inputs.of_everything(merged, snapshot.branches)):
            rows |= {name: CachedRow(it, None, everything) for name, it in self._dependent.items()}
        is_complete = rows.keys() == still_open
        found = OpenRows(
            forge=forge.remote.address,
            protected=protected,
            alarms=len(forge.alarms),
            assessed_at=self._assessed_at,
            shared=shared,
            rows=rows,
            merged=sorted(merged),
            other_runs=inputs.of_runs(without=merged | still_open) if is_complete else None,
        )
        self._cache.save(found)

    def _own_records(self, row: Summary, status: RunStatus | None) -> list[str] | None:
        """List the user's records that a request was assessed from. None if other runs matter."""
        if not (status and status.snapshot and status.at_merge and (merge := status.assessment)):
            return None
        if not row.waiting_on or row.has_own_procedure or status.weave:
            return None
        names_plan = any(each.texts("grounding") for each in status.journal.run.events)
        shares_commits = held_work_reader(self._workspace).related_to(row.run_id)
        if names_plan or shares_commits or merge.related_runs:
            return None
        trees = [merge.candidate.tree, *_inspection(status.snapshot, merge).trees.values()]
        paths: list[Path] = [*run_records(status.run_dir), *(own_root() / t for t in trees if t)]
        return [str(path.relative_to(state_dir())) for path in paths]


def _depends_only_on_refs(workspace: Workspace) -> bool:
    """Whether the forge was read with no problem, and has no pull requests that could change."""
    forge = workspace.snapshot.forge if workspace.snapshot else None
    if forge is None or workspace.problem or forge.backend.pulls:
        return False
    return not forge.backend.setup_problems(forge.listing)


def _is_cacheable(row: Summary, status: RunStatus | None) -> bool:
    """Whether a row stays the same until a file or a ref changes.

    A verifier can die, and a failed fetch or signature check can succeed, with no such change.
    """
    if row.waiting_on == "gates" or row.state == UNCONFIRMED:
        return False
    if not (row.waiting_on and status and status.snapshot and (found := status.assessment)):
        return not (row.is_request and row.waiting_on)
    unsettled = (*IN_PROGRESS, "unreadable")
    fetch_failed = not found.candidate.head and status.snapshot.branches.tip(found.candidate.branch)
    if fetch_failed or any(gate.status in unsettled for gate in found.own_checks):
        return False
    with contextlib.suppress(DeckError):  # No digest covers the Git LFS objects.
        return not _inspection(status.snapshot, found).has_lfs_pointers
    return False


def _inspection(snapshot: RepoSnapshot, merge: Assessment) -> Inspection:
    candidate = merge.candidate
    return inspect(snapshot.project.mirror, snapshot.forge.policy, candidate.base, candidate.tree)
