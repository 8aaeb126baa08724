"""Records an agent's merge request and its claims, in the branch's open run or in a new one.

A branch's first request needs no assessor and no other step, so its gates do not wait for their
imports.
"""

import contextlib
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from deck.agent.merge_step import (
    candidate_for,
    default_title,
    record_merge_request,
    start_gates,
    uncommitted_files,
    uncommitted_warning,
)
from deck.agent.starting import first_event
from deck.forge.project import RepoSnapshot
from deck.gaps.inspection import inspect
from deck.gates import launch
from deck.gates.obsolete import has_moved, watch_ref
from deck.gates.progress import is_running
from deck.gates.queue import WatchedRef
from deck.grounding.decisions import link_request, record_branch_plan, require_linked_plan
from deck.model.diagnostics import NEWER, DeckError, Diagnostic, error, unknown_name
from deck.model.events import MAX_AGENT_CHARS, MAX_DESCRIPTION_CHARS, Event
from deck.model.gaps import HINT_ONLY
from deck.model.merge import Candidate
from deck.model.runs import MERGE_REQUEST
from deck.model.tasks import task_run_id
from deck.procedures.catalog import Catalog
from deck.procedures.loading import builtin, builtins
from deck.procedures.model import MERGE_ACTION
from deck.procedures.start import RunSpec
from deck.replay.transaction import RunTransaction, new_run_transaction, run_transaction
from deck.runs.journal import RunDir, holding_lock
from deck.runs.notes import RunNotes
from deck.runs.pointers import read_pointer, request_pointer, write_request_pointer
from deck.runs.summary import STOPPED_STATES
from deck.tasks import branches
from deck.workspace.agent_workspace import AgentWorkspace

if TYPE_CHECKING:
    from deck.status.run_status import RunStatus

CLAIMABLE = ("pass", "fail")

MODE = "contributor"


@dataclass(frozen=True)
class ClaimInput:
    """One gate's result, as the agent saw it."""

    status: str
    command: str | None = None
    tests: int | None = None  # how many ran
    tested: str | None = None  # the commit or tree that it ran on


def claim_events(
    workspace: AgentWorkspace,
    snapshot: RepoSnapshot,
    candidate: Candidate,
    claims: Mapping[str, ClaimInput | str],
    changed: Sequence[str] | None,
    uncommitted: Sequence[str],
) -> list[Event]:
    """Validate the agent's claims, and return the events that record them. Raises DeckError."""
    gates, events = snapshot.forge.policy.gates, []
    for gate, given in claims.items():
        claim = ClaimInput(given) if isinstance(given, str) else given
        if gate not in gates:
            raise DeckError(unknown_name("unknown_gate", "claim", "gate", gate, gates))
        if claim.status not in CLAIMABLE:
            raise DeckError(unknown_name("bad_value", "claim", "result", claim.status, CLAIMABLE))
        optional = {
            "command": claim.command,
            "tests": claim.tests,
            "uncommitted": list(uncommitted) or None,
        }
        optional["tested"] = claim.tested and _tree_of(workspace, claim.tested)
        fields = {
            "gate": gate,
            "status": claim.status,
            "head": candidate.head,
            "tree": candidate.tree,
        }
        events.append(
            Event("claimed", fields | {n: v for n, v in optional.items() if v is not None})
        )
    if changed is not None:
        events.append(Event("files_claimed", {"head": candidate.head, "changed": list(changed)}))
    return events


def _tree_of(workspace: AgentWorkspace, name: str) -> str:
    found = workspace.git.attempt(
        "rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{tree}}"
    )
    if found.code != 0 or not found.text.isalnum():
        message = f'"{name[:100]}" is not a commit or a tree of this repository.'
        raise error("bad_value", "tested", message, "Name the commit that you tested.")
    return found.text


@dataclass(frozen=True)
class RecordedRequest:
    """A merge request that is in its run's journal."""

    run_dir: RunDir
    candidate: Candidate
    trees: tuple[str, ...]  # the merged tree, those of the comparisons that can block, and the head
    warnings: tuple[Diagnostic, ...] = ()
    base_ref: WatchedRef | None = None  # the target, if the forge is on this machine

    def pull_request(self) -> tuple[str | None, str | None]:
        """Return the request's pull request, and the reason if publishing it failed.

        Both are None on a forge without pull requests. Raises DeckError.
        """
        requests = [e for e in self.run_dir.read().run.events if e.type == "merge_requested"]
        return (
            (requests[-1].text("pull"), requests[-1].text("unpublished"))
            if requests
            else (None, None)
        )

    def wait_for_own_gates(self) -> bool:
        """Block until the merged tree has its results. Return whether a comparison still runs."""
        launch.wait(self.run_dir, self.trees[:1])
        return any(is_running(self.run_dir, tree) for tree in self.trees)

    def wait(self, workspace: AgentWorkspace | None = None) -> None:
        """Block until every gate and comparison that can block the merge has finished.

        With `workspace`, gates that were cancelled since the target moved run on the new base.
        """
        request: RecordedRequest | None = self
        while request:
            launch.wait(request.run_dir, request.trees)
            moved = workspace if has_moved(request.base_ref) else None
            request = request._restart(moved) if moved else None

    def _restart(self, workspace: AgentWorkspace) -> "RecordedRequest | None":
        snapshot = workspace.read()
        status = _read_status(workspace, self.run_dir.run_id)
        merge, place = status.assessment, status.place()
        if not (merge and place and place.need in ("verify", "gates")) or merge.earlier_base:
            return None
        if merge.candidate.head != self.candidate.head:
            return None
        start_gates(workspace, self.run_dir, merge.candidate)
        return _recorded(workspace, snapshot, self.run_dir, merge.candidate)


def request_merge(
    workspace: AgentWorkspace,
    branch: str,
    *,
    into: str | None = None,
    title: str | None = None,
    description: str | None = None,
    claims: Mapping[str, ClaimInput | str] | None = None,
    changed: Sequence[str] | None = None,
    grounding: str | None = None,
    agent: str | None = None,
    draft: bool = False,
) -> RecordedRequest:
    """Record the request and start the gates. Raises DeckError."""
    description, agent = _checked_description(description), agent and agent[:MAX_AGENT_CHARS]
    workspace.read()
    snapshot, candidate = candidate_for(workspace, branch, into)
    uncommitted = uncommitted_files(workspace, candidate.branch)
    claimed = claim_events(workspace, snapshot, candidate, claims or {}, changed, uncommitted)
    plan = require_linked_plan(workspace, grounding) if grounding else None
    *folder, pointer_name = request_pointer(candidate)
    with (
        holding_lock(workspace.dirs.common_dir, *folder, f"{pointer_name}.lock"),
        _open_or_create(workspace, candidate, title, agent) as transaction,
    ):
        run_dir = transaction.run_dir
        if transaction.procedure_state.paused:
            message = "A reviewer has paused this branch's run."
            raise error("run_paused", run_dir.run_id, message, "Wait until it is resumed.")
        if plan and plan.run_dir != run_dir:
            link_request(plan, run_dir.run_id)
            record_branch_plan(workspace, candidate.branch, plan.procedure_state.run_id)
        if transaction.procedure_state.snapshot and branches.offers_merge(
            transaction.procedure_state
        ):
            branches.update_task_branch(
                workspace,
                transaction.procedure_state,
                transaction.edit,
                transaction.verified.handoff(),
            )
            transaction.add(Event("decided", {"action": MERGE_ACTION}))
        if transaction.procedure_state.phase in ("merge", "merge_due"):
            record_merge_request(
                workspace,
                transaction,
                candidate.branch,
                candidate.target,
                title,
                description=description,
                agent=agent,
                draft=draft,
            )
        else:
            from deck.agent.steps import advance_run

            if description:  # The procedure records the request later, after its own steps.
                transaction.edit.add(Event("described", {"description": description}))
            if problem := advance_run(workspace, transaction):
                raise DeckError(problem)
        transaction.edit.add(*claimed)
    notes = RunNotes(run_dir)
    notes.record_journal(notes.read_journal())  # Editing the journal cannot remove the claims now.
    login = workspace.pulls.login_notice() if workspace.pulls else None
    warnings = (*uncommitted_warning(uncommitted), *([login] if login else []))
    return _recorded(workspace, snapshot, run_dir, candidate, warnings)


def _recorded(
    workspace: AgentWorkspace,
    snapshot: RepoSnapshot,
    run_dir: RunDir,
    candidate: Candidate,
    warnings: tuple[Diagnostic, ...] = (),
) -> RecordedRequest:
    inspection = inspect(
        workspace.project.mirror, snapshot.forge.policy, candidate.base, candidate.tree
    )
    compared = (tree for kind, tree in inspection.trees.items() if kind != HINT_ONLY)
    # A follow-up has progress, under its head's id, only if the merge waits for it.
    trees = tuple(filter(None, [candidate.tree, *compared, candidate.head]))
    base_ref = watch_ref(Path(snapshot.forge.address), candidate.target, candidate.base)
    return RecordedRequest(run_dir, candidate, trees, warnings, base_ref)


def _checked_description(description: str | None) -> str | None:
    """Return the description without outer whitespace. Raises DeckError if it is too long."""
    text = (description or "").strip()
    if len(text) > MAX_DESCRIPTION_CHARS:
        message = f"It has {len(text):,} characters, and the limit is {MAX_DESCRIPTION_CHARS:,}."
        advice = "Shorten it, and put the details in the commit messages."
        raise error("too_big", "description", message, advice)
    return text or None


def _read_status(workspace: AgentWorkspace, run_id: str) -> "RunStatus":
    from deck.status.assessor import read_status

    return read_status(workspace, run_id)


def _find_open_run(workspace: AgentWorkspace, candidate: Candidate) -> RunDir | None:
    """Return the open run for this branch and target, if there is one."""
    if not (names := read_pointer(workspace.dirs.common_dir, *request_pointer(candidate))):
        return None
    try:
        run_status = _read_status(workspace, names[0])
    except DeckError as cause:
        if cause.diagnostic.code == NEWER:  # It may be open, so do not start a second run.
            raise
        return None
    run, procedure_state = run_status.journal.run, run_status.procedure_state
    if procedure_state is None or procedure_state.ending or run_status.merged_as:
        return None
    requested = run.request and (run.request.branch, run.request.target)
    if requested not in (None, (candidate.branch, candidate.target)):
        return None
    closed = run.archived or run.state in STOPPED_STATES
    return None if closed else workspace.own(run.run_id)[1]


def _find_task_run(workspace: AgentWorkspace, candidate: Candidate) -> RunDir | None:
    """Return the run of the task whose verified patch is on this branch, if any."""
    with contextlib.suppress(DeckError):
        run_id = task_run_id(candidate.branch)
        procedure_state = _read_status(workspace, run_id).procedure_state if run_id else None
        if procedure_state and (procedure_state.paused or branches.offers_merge(procedure_state)):
            return workspace.own(procedure_state.run_id)[1]
    return None


def _open_or_create(
    workspace: AgentWorkspace, candidate: Candidate, title: str | None, agent: str | None
) -> AbstractContextManager[RunTransaction]:
    if run_dir := _find_open_run(workspace, candidate) or _find_task_run(workspace, candidate):
        return run_transaction(workspace, run_dir.run_id)
    task = title or default_title(workspace, candidate)
    params = {"branch": candidate.branch, "into": candidate.target}
    spec = RunSpec(MODE, MERGE_REQUEST, workspace.dirs.name, task, params, agent)
    run_dir = workspace.project.new_run_dir()
    first = first_event(workspace, _catalog(workspace), spec, run_dir.run_id)
    # Write the pointer first: a crash then leaves a dangling pointer, and never a second run.
    write_request_pointer(workspace.dirs, candidate, run_dir.run_id)
    return new_run_transaction(workspace, run_dir, first)


def _catalog(workspace: AgentWorkspace) -> Catalog:
    """Load the definitions for a merge request.

    Loading every built-in is slow, so that is done only if the project overrides the procedure.
    """
    minimal = workspace.catalog(
        builtin("procedures", MERGE_REQUEST).over(builtin("personas", MODE))
    )
    return (
        minimal
        if minimal.procedures[MERGE_REQUEST].origin == "builtin"
        else workspace.catalog(builtins())
    )
