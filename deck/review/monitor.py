"""Keeps one source's rows up to date while the TUI is open.

Each source has its own thread, so that a slow forge never stalls another source.
"""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from deck.factory import open_workspace
from deck.forge.lock_facts import lock_strength
from deck.forge.project import RepoSnapshot
from deck.forge.protocol import ForgeSnapshot
from deck.gates.queue import is_served, read_queue
from deck.model.diagnostics import DeckError, Diagnostic
from deck.model.forge import Alarm, LockStatus
from deck.model.runs import Summary
from deck.remote.evidence_uploader import uploader_for
from deck.replay.transaction import record_due_events
from deck.review.batch import BatchKeeper
from deck.review.check_queue import CheckQueue, Lane, OpenRuns
from deck.review.collision_watcher import CollisionWatcher
from deck.review.foreground import Foreground
from deck.review.gate_starter import GateStarter
from deck.review.listing import SourceRows, unchecked_row
from deck.review.pull_watcher import PullWatcher
from deck.review.reruns import RerunPlanner
from deck.runs.summary import UNCONFIRMED
from deck.sources.row_inputs import RowInputs, read_inputs
from deck.sources.source import Source
from deck.stacks.collisions import with_collisions
from deck.status.assessor import with_pull_details
from deck.status.open_rows import OpenRowRecorder
from deck.status.queue_status import EARLIER_BASE, with_place_in_queue
from deck.status.rows import cached_row, check_row
from deck.workspace.workspace import Workspace

_TICK_SECONDS = 1.0
_POLL_SECONDS = 15.0  # for changes with no file event: on another host, or in another's notes
_TURN_SECONDS = 0.03  # of checking, before looking for newer changes
_PROGRESS_SECONDS = 0.25  # between two reports of progress
_SAVE_SECONDS = 10.0


class SourceMonitor:
    """Checks one source's runs against the forge on a thread, and calls `changed` with new rows."""

    def __init__(
        self,
        source: Source,
        changed: Callable[[Source, SourceRows, set[str]], None],
        key_for: Callable[[Workspace], Path | None],
        planner: RerunPlanner,
        *,
        read_only: bool,
    ) -> None:
        self.workspace = open_workspace(source)
        # Each is replaced whole, so that other threads can read it without a lock.
        self.rows: dict[str, Summary] = {}
        self.problems: tuple[Diagnostic, ...] = ()
        self.alarms: tuple[Alarm, ...] = ()
        self.lock: LockStatus | None = None
        self.loading = True
        self.foreground = Foreground()
        self._recorder: OpenRowRecorder | None = None  # of the first check of every run
        self._changed, self._key_for, self._read_only = changed, key_for, read_only
        self._wake, self._stopped = threading.Event(), False
        self._touch_lock = threading.Lock()
        self._touched: set[str] = set()
        self._swept = self._read_again = False
        self._stamp: object = None
        self._read_at = -_POLL_SECONDS
        self._planner, self.gates = planner, GateStarter(self.workspace, planner)
        self._last_snapshot: RepoSnapshot | None = None
        self._summaries: Mapping[str, Summary] = {}
        self._queue, self._open = CheckQueue(), OpenRuns()
        self._pending_rows: dict[str, Summary | None] = {}  # not yet published; None if it is gone
        self._changed_details: set[str] = set()  # queued runs whose detail may have changed
        self._published_at = self._stamped_at = self._save_at = 0.0
        self._tick = _TICK_SECONDS
        self._fault: Diagnostic | None = None
        self._pulls = PullWatcher(
            self.workspace, lambda ids, read: self.touch(ids, read_forge=read)
        )
        self.batches: BatchKeeper | None = None  # set unless the deck is read-only
        self.collisions = CollisionWatcher(self.workspace, self.touch)
        self._uploader = None if read_only else uploader_for(source, self.touch)

    def start(self) -> None:
        if self._uploader:
            self._uploader.start()
        threading.Thread(target=self._loop, name="deck-monitor", daemon=True).start()

    def stop(self) -> None:
        self._stopped = True
        self._pulls.stop()
        if self.batches:
            self.batches.stop()
        self.collisions.stop()
        if self._uploader:
            self._uploader.stop()
        self._wake.set()

    def touch(self, run_ids: set[str], *, read_forge: bool = False) -> None:
        """Queue these runs for another check. `read_forge` also reads the forge again."""
        with self._touch_lock:
            self._touched |= run_ids
            self._read_again |= read_forge
            self._swept = True
        self._wake.set()

    def _loop(self) -> None:
        while not self._stopped:
            busy = self._queue or (self.loading and self._swept and self.workspace.source.loaded)
            self._wake.wait(0 if busy and not self._fault else self._tick)
            self._wake.clear()
            try:
                if self._swept and not self._stopped:
                    self._refresh()
            except Exception as cause:  # Rows that silently stopped updating would mislead.
                message = f"deck could not refresh this source: {cause!r}."
                self._fault = Diagnostic("internal_error", self.workspace.source.name, message)
                self._recorder = None  # It may have missed a run.
                self._publish(set())
        self.gates.stop()

    def _refresh(self) -> None:
        """Do one turn: queue the touched runs, read the forge if due, check a few, and publish."""
        source, listed_all = self.workspace.source, self.workspace.source.loaded
        with self._touch_lock:
            touched, self._touched = self._touched, set()
            asked, self._read_again = self._read_again, False
        self._fault = None
        if touched or self._queue or self.loading:
            self._summaries = source.summaries()
        last_turn = self.loading and listed_all and not (touched or self._queue)
        if last_turn:  # The sweep may have ended before it reported its last runs.
            touched = self._summaries.keys() - self.rows.keys()
        if touched:
            self._queue_checks(touched)
        if self.loading or (self._queue and not touched):  # A change is shown at once.
            self.foreground.wait()
        is_first_read = self.loading and not self._stamped_at
        inputs = read_inputs(source, self.workspace.key) if is_first_read and listed_all else None
        moved = False
        # An agent may have made its branch just before it wrote the run.
        if touched or asked or time.monotonic() - self._stamped_at >= self._tick:
            moved = self._read_forge(asked)
            self._follow_gate_queue()
        if inputs:
            self._use_cached_rows(inputs)
        changed_details = self._check()
        done = last_turn and not self._queue
        self.loading = self.loading and not done
        if done and self._recorder:
            self._recorder.save()
            self._recorder = None
        if (
            changed_details
            or moved
            or not self._queue
            or time.monotonic() - self._published_at > _PROGRESS_SECONDS
        ):
            self._publish(changed_details, force=done or moved)
        if (touched or moved or done) and not self.loading:
            self.collisions.search_soon()
        if done or time.monotonic() > self._save_at:
            began = time.monotonic()
            source.save_index()
            self._save_at = began + max(_SAVE_SECONDS, (time.monotonic() - began) * 50)

    def _use_cached_rows(self, inputs: RowInputs) -> None:
        """Show the open rows whose inputs are unchanged, and begin to record the others."""
        self._recorder = OpenRowRecorder(self.workspace, inputs)
        for run_id, cached in self._recorder.reuse(math.inf).items():
            row, summary = cached.row, self._summaries.get(run_id)
            # Only an assessment can start the gates that a row lacks.
            if summary and row.waiting_on and row.need != "verify":
                self._queue.remove(run_id)
                self._open.record_cached(cached, self.workspace.source.run_dir(run_id))
                self._set_row(summary, row)

    def _queue_checks(self, touched: set[str]) -> None:
        """Publish the rows that need no check, and queue the rest. While loading, list all."""
        ready: set[str] = set()
        lanes: dict[Lane, list[str]] = {"changed": [], "open": [], "finished": []}
        for run_id in touched:
            summary = self._summaries.get(run_id)
            if summary is None or not summary.needs_check:
                self._pending_rows[run_id] = summary
                self._open.forget(run_id)
                ready.add(run_id)
            elif run_id in self.rows or (summary.waiting_on and not self.loading):
                lanes["changed"].append(run_id)
            elif row := self.workspace.snapshot and cached_row(self.workspace, summary):
                self._set_row(summary, row)
            else:
                lanes["open" if summary.waiting_on else "finished"].append(run_id)
                if self.loading:
                    self._pending_rows[run_id] = unchecked_row(self.workspace.source, summary)
        lanes["changed"] += self._open.depending_on(touched)
        self._changed_details.update(lanes["changed"])
        for lane, run_ids in lanes.items():
            self._queue.add(lane, run_ids)
        self._publish(ready)

    def _check(self) -> set[str]:
        """Check queued runs for one turn. Return those whose detail may have changed."""
        changed_details = set()
        for run_id in self._queue.take_for(_TURN_SECONDS):
            if run_id in self._changed_details:
                self._changed_details.remove(run_id)
                changed_details.add(run_id)
            if (summary := self._summaries.get(run_id)) is None:
                continue
            row, status = check_row(self.workspace, summary)
            if status and self.workspace.pulls and row.waiting_on:
                self._pulls.poll_soon(run_id, status.journal.run.request)
            if not self._read_only and self.gates.update(row, status):
                row, status = check_row(self.workspace, summary)
            if self._recorder:
                self._recorder.add(summary, row, status)
            run_dir = self.workspace.source.run_dir(run_id) if row.waiting_on else None
            assessment = status.assessment if status else None
            self._queue.add("open", self._open.affected_by(run_id, assessment))
            if row.is_request and row.need == "stopped" and self._is_new_request(run_id):
                self._queue.add("open", self._open.all())  # Any of them may have its commits.
            if self._open.record(row, assessment, run_dir):
                changed_details.add(run_id)
            self._set_row(summary, row)
        return changed_details

    def _is_new_request(self, run_id: str) -> bool:
        shown = self.rows.get(run_id)
        return not (self.loading or (shown and shown.is_request))

    def _set_row(self, summary: Summary, row: Summary) -> None:
        row = with_collisions(row, self.collisions.found)
        self._pending_rows[row.run_id] = with_pull_details(self.workspace, row)
        if row.need == "merged" and summary.waiting_on and not self._read_only:
            self._record_merge(row.run_id)

    def _read_forge(self, asked: bool) -> bool:
        """Read the forge if it was asked for, is due, or a ref has moved. Return whether it was."""
        project, last = self.workspace.project, self._last_snapshot
        self._stamped_at = time.monotonic()
        if project is None:
            return False
        began = time.thread_time()
        stamp = (project.local.stamp(), last and last.forge.remote.stamp())
        # With thousands of branches, even taking the stamp is slow, so it is taken less often.
        self._tick = min(_POLL_SECONDS, max(_TICK_SECONDS, (time.thread_time() - began) * 400))
        due = time.monotonic() - self._read_at >= _POLL_SECONDS
        # A reviewer's action also reads the forge, which replaces the snapshot.
        if stamp == self._stamp and self.workspace.snapshot is last and not (asked or due):
            return False
        self._stamp, self._read_at = stamp, time.monotonic()
        self.workspace.try_read()
        snapshot = self._last_snapshot = self.workspace.snapshot
        self.alarms = snapshot.forge.alarms if snapshot else ()
        self._queue_affected(last, snapshot)
        if listed := self._pulls.start():
            self._summaries = self.workspace.source.summaries()
            self._queue_checks(listed)
        if due:
            self._queue.add("open", self._open.possibly_outdated())
        if snapshot is None:
            self.lock = LockStatus(self.workspace.source.name, None, "unknown")
        elif asked or due or last is None or snapshot.forge is not last.forge:
            level = lock_strength(project, self._key_for(self.workspace), snapshot.forge)[0]
            note = pulls.header_note if (pulls := snapshot.forge.backend.pulls) else ""
            self.lock = LockStatus(self.workspace.source.name, snapshot.forge.root, level, note)
        return True

    def _queue_affected(self, last: RepoSnapshot | None, snapshot: RepoSnapshot | None) -> None:
        """Queue the runs that depend on what changed between two readings of the forge."""
        if last and snapshot and last.forge is snapshot.forge:
            self._queue.add("open", self._open.on_moved_branches(last.branches, snapshot.branches))
            return
        if last is None and snapshot is None:
            return
        self._queue.add("open", self._open.all())
        if last and snapshot and _tips(last.forge) != _tips(snapshot.forge):
            self._planner.note_moved_base(self.workspace.source.name)
            self._mark_moved_bases(snapshot.forge)
        outdated = []
        for run_id, row in self.rows.items():
            summary = self._summaries.get(run_id)
            if row.waiting_on or summary is None or not (row.is_request or row.need == "checking"):
                continue
            if cached := cached_row(self.workspace, summary):
                self._set_row(summary, cached)
                continue
            if row.need == "merged":  # Its check may be far back in the queue.
                self._pending_rows[run_id] = replace(
                    row, state=UNCONFIRMED, need="checking", note=""
                )
            outdated.append(run_id)
        self._queue.add("finished", outdated)

    def _follow_gate_queue(self) -> None:
        """Check the rows whose gates run. A row that still waits only gets its new place."""
        if not self._read_only:
            self.gates.tick()
        jobs = read_queue()
        served, due = is_served(jobs), []
        for run_id, run_dir in self._open.running():
            row = self._pending_rows.get(run_id) or self.rows.get(run_id)
            places = [jobs.ahead_of(job.id) for job in jobs.jobs_of(run_dir)] if served else []
            was_queued = row and row.activity and row.activity.ahead is not None
            if row and was_queued and len(places) == 1 and places[0] is not None:
                self._pending_rows[run_id] = with_place_in_queue(row, places[0])
            else:
                due.append(run_id)  # A verifier that dies changes no file.
        self._queue.add("open", due)

    def _mark_moved_bases(self, forge: ForgeSnapshot) -> None:
        """Stop showing rows as ready once their target has moved, before any is checked again."""
        for run_id in self._open.without_assessment():
            if row := self._ready_row(run_id):
                self._pending_rows[run_id] = replace(row, need="checking", note="")
        for run_id, assessment in self._open.on_moved_targets(forge.listing):
            if (row := self._ready_row(run_id)) is None:
                continue
            if forge.approval_of(run_id):
                self._queue.add("changed", [run_id])
            elif assessment.own_checks:
                self._pending_rows[run_id] = replace(EARLIER_BASE.apply_to(row), earlier_base=True)

    def _ready_row(self, run_id: str) -> Summary | None:
        """Return a run's latest row, if it says that the gates have passed."""
        row = self._pending_rows.get(run_id) or self.rows.get(run_id)
        return row if row and row.waiting_on == "human" and row.need in ("merge", "gap") else None

    def _record_merge(self, run_id: str) -> None:
        """Append the merge to the journal, for other tools. deck itself never relies on it."""
        with contextlib.suppress(DeckError):
            record_due_events(self.workspace, run_id)

    def _publish(self, changed_details: set[str], *, force: bool = False) -> None:
        """Apply the pending rows, and call `changed` if a row, detail or problem has changed."""
        found, self._pending_rows, self._published_at = self._pending_rows, {}, time.monotonic()
        differing = {
            run_id: row
            for run_id, row in found.items()
            if (was := self.rows.get(run_id)) is not row and was != row
        }
        if differing:
            rows = self.rows.copy()
            for run_id, row in differing.items():
                if row is None:
                    del rows[run_id]
                else:
                    rows[run_id] = row
            self.rows = rows
        forge_problem = self.workspace.problem_for(self.rows.values())
        batch_fault = self.batches.fault if self.batches else None
        problems = (
            *self.workspace.source.problems(),
            *filter(None, (forge_problem, self._fault, self._pulls.fault, batch_fault)),
        )
        if differing or changed_details or force or problems != self.problems:
            self.problems = problems
            self._changed(self.workspace.source, self, differing.keys() | changed_details)
            if self.batches:
                self.batches.rows_changed()


def _tips(forge: ForgeSnapshot) -> list[str | None]:
    return [forge.listing.tip(branch) for branch in forge.policy.protected]
