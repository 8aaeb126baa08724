"""Advances and reads runs for an agent, and caches each reading until its files change."""

import contextlib
import os
import time
from dataclasses import dataclass

from deck.agent.merge_step import lacks_first_run, start_gates
from deck.agent.notices import Notice, notices_of
from deck.agent.status import status_json
from deck.agent.steps import advance_run
from deck.forge.tracking import update_tracking_branch
from deck.gates import launch
from deck.gates.progress import is_running
from deck.model.detail import Detail
from deck.model.diagnostics import DeckError, Diagnostic
from deck.model.gates import IN_PROGRESS
from deck.model.json_values import Json
from deck.model.merge import Candidate
from deck.replay.transaction import run_transaction
from deck.runs.journal import JOURNAL, RunDir
from deck.status.assessor import check_status, with_own_collisions
from deck.status.run_status import RunStatus
from deck.storage.paths import RUNS
from deck.workspace.agent_workspace import POLL_SECONDS, AgentWorkspace

_MAX_CACHED = 256
_MAX_PASSES = 3
# Seconds until a waiting agent reads a run again: if no stamp shows its changes, and if one does.
_SOON, _RARELY = 2, 60


@dataclass(frozen=True)
class AgentStatus:
    """One reading of a run for its agent, with what tells when it is out of date."""

    detail: Detail
    reply: Json
    notices: tuple[Notice, ...]
    stamp: object = None  # of the files and refs that it was computed from
    verifying: str | None = (
        None  # the tree being verified, since a verifier's death changes no file
    )
    forge_read: object = None  # the reading of the forge that it used; None if it is not cached
    recheck_at: float = 0.0  # when a waiting agent reads it again, even if no file has changed

    @property
    def run_id(self) -> str:
        return self.detail.summary.run_id


class StatusReader:
    """Reads runs. `cached` and `may_have_changed` only stat files, and suit any thread.

    Without `replies`, each status has an empty `reply`, which saves gathering its context.
    """

    def __init__(self, workspace: AgentWorkspace, *, replies: bool = True) -> None:
        self.workspace, self._replies = workspace, replies
        self._runs = str(workspace.dirs.common_dir.joinpath(*RUNS))
        self._status_cache: dict[str, AgentStatus] = {}
        self._restarted: set[tuple[str, Candidate]] = set()

    def read(self, run_id: str) -> AgentStatus:
        """Return the run's current status, from the cache if nothing has changed."""
        return self.cached(run_id) or self.advance(run_id)

    def may_have_changed(self, status: AgentStatus) -> bool:
        """Whether a waiting agent should read the run again. This costs a few stat calls."""
        return time.monotonic() >= status.recheck_at or self._files_changed(status)

    def cached(self, run_id: str) -> AgentStatus | None:
        """Return the cached reading of a run, unless a file or the forge may have changed."""
        cached = self._status_cache.get(run_id)
        if cached is None or cached.forge_read is None:
            return None
        is_current = cached.forge_read == self.workspace.reading() and not self._files_changed(
            cached
        )
        return cached if is_current else None

    def _files_changed(self, status: AgentStatus) -> bool:
        if status.stamp != self._stamp(status.run_id):
            return True
        tree = status.verifying
        return tree is not None and not is_running(self._run_dir(status.run_id), tree)

    def advance(self, run_id: str) -> AgentStatus:
        """Take the steps that are due, then read the run and cache the result."""
        launch.resume()
        workspace, stamp = self.workspace, self._stamp(run_id)
        unchecked = workspace.source.detail(run_id)
        row, last = unchecked.summary, self._status_cache.get(run_id)
        if row.view_only or not row.needs_check:
            reply = status_json(workspace, unchecked, None, None) if self._replies else {}
            notices = () if row.view_only else notices_of(unchecked, None, None)
            recheck_at = time.monotonic() + (_SOON if row.view_only else _RARELY)
            return AgentStatus(unchecked, reply, notices, stamp, recheck_at=recheck_at)
        # A merge on another host leaves no sign here but the reviewer's entry in the journal.
        just_ended = bool(last and last.detail.summary.waiting_on and not row.waiting_on)
        workspace.refresh(force=just_ended)
        for _ in range(_MAX_PASSES):
            problem = self._drive(run_id)
            stamp = self._stamp(run_id)
            workspace.refresh()  # The stamp must be no newer than what is read.
            forge_read = workspace.reading()
            run_status = check_status(workspace, run_id)
            if self._restart_gates(run_id, run_status):
                stamp, run_status = object(), check_status(workspace, run_id)
            # Gates can finish between advancing and assessing, which makes another step due.
            if problem or not _has_step_due(run_status):
                break
        workspace.focus(run_id)
        detail = with_own_collisions(workspace, run_status.detail(workspace.source.detail(run_id)))
        if detail.merge and detail.merge.merged_as:
            update_tracking_branch(workspace.snapshot, detail.merge.candidate.target)
        verifying = _tree_being_verified(run_status)
        is_stamped = not problem and _stamp_covers(run_status, verifying)
        is_remote = not (workspace.snapshot and workspace.snapshot.forge.path)
        delay = _SOON if not is_stamped else POLL_SECONDS if is_remote else _RARELY
        state = run_status.procedure_state
        status = AgentStatus(
            detail,
            status_json(workspace, detail, run_status, problem) if self._replies else {},
            notices_of(detail, run_status.place(), state.step if state else None),
            stamp,
            verifying,
            forge_read if is_stamped else None,
            time.monotonic() + delay,
        )
        if len(self._status_cache) >= _MAX_CACHED:
            self._status_cache.clear()
        self._status_cache[run_id] = status
        return status

    def _drive(self, run_id: str) -> Diagnostic | None:
        """Advance the run, and return the problem that stopped it, if any."""
        try:
            with run_transaction(self.workspace, run_id) as transaction:
                return advance_run(self.workspace, transaction)
        except DeckError as cause:  # A run that cannot be written can still be read.
            return cause.diagnostic

    def _restart_gates(self, run_id: str, run_status: RunStatus) -> bool:
        """Start a request's gates if they never ran: their job was lost, or its base moved first.

        This is tried once per candidate, so a verifier that cannot start does not show as running.
        """
        merge, request, place = (
            run_status.assessment,
            run_status.journal.run.request,
            run_status.place(),
        )
        if not (merge and request and place and run_status.at_merge and place.need == "verify"):
            return False
        key = (run_id, merge.candidate)
        if key in self._restarted or merge.candidate.head != request.head:
            return False
        if not lacks_first_run(merge):
            return False
        self._restarted.add(key)
        with contextlib.suppress(DeckError):  # The agent is offered `request`, which says why.
            start_gates(self.workspace, self._run_dir(run_id), merge.candidate)
        return True

    def _stamp(self, run_id: str) -> object:
        """Return a value that changes when the journal, the evidence or the workspace does."""
        folder = f"{self._runs}/{run_id}"
        try:
            journal, evidence = os.lstat(f"{folder}/{JOURNAL}"), os.lstat(f"{folder}/evidence")
        except OSError:  # It is another tool's run, or is gone.
            return None
        run = (journal.st_size, journal.st_ctime_ns, evidence.st_ctime_ns)
        return run, self.workspace.stamp()

    def _run_dir(self, run_id: str) -> RunDir:
        return RunDir(self.workspace.dirs.common_dir, (*RUNS, run_id))


def _stamp_covers(run_status: RunStatus, verifying: str | None) -> bool:
    """Whether the run's status can change only with its own files, a ref or the forge.

    Another run's grounding plan is not covered, nor are a weave's worker and items.
    """
    merge, state = run_status.assessment, run_status.procedure_state
    if merge and not verifying and any(each.status in IN_PROGRESS for each in merge.own_checks):
        return False  # Nothing would show the death of that verifier.
    if merge and any(each.code == "grounding_unfinished" for each in merge.blockers):
        return False
    if merge and merge.grounding and not merge.grounding.plan.complete:
        return False
    return not ((state and state.weaving and not state.ending) or _has_step_due(run_status))


def _tree_being_verified(run_status: RunStatus) -> str | None:
    """Return a tree that a verifier on this machine is working on for the run, if there is one."""
    merge, state = run_status.assessment, run_status.procedure_state
    trees = [merge.candidate.tree] if merge and run_status.at_merge else []
    trees += [state.round.tree] if state and state.round else []
    return next((tree for tree in trees if tree and is_running(run_status.run_dir, tree)), None)


def _has_step_due(run_status: RunStatus) -> bool:
    """Whether the run has a step that deck itself must take or record."""
    verified = run_status.verified
    if verified is None or verified.procedure_state.paused:
        return False
    return verified.procedure_state.phase.endswith("_due") or bool(verified.unrecorded)
