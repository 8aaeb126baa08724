"""Works out a run's row in the queue, and caches the rows of finished runs in the index.

The index knows when a run's files change. The cache key covers what the row took from the forge.
"""

import contextlib
from dataclasses import replace

from deck.forge.project import RepoSnapshot
from deck.merge.facts import find_approval
from deck.model.diagnostics import DeckError
from deck.model.digests import digest
from deck.model.events import Run
from deck.model.merge import Candidate
from deck.model.runs import QueueStatus, Summary
from deck.procedures.loading import was_root_tip
from deck.runs.journal import RunDir
from deck.runs.notes import JournalReader
from deck.runs.summary import UNCONFIRMED
from deck.sources.index import IndexEntry
from deck.status import queue_status
from deck.status.assessor import brief_status, check_detail, status_at
from deck.status.run_status import RunStatus
from deck.workspace.workspace import Workspace

_NO_FORGE = "none"
_ANY = "-"


def check_row(workspace: Workspace, summary: Summary) -> tuple[Summary, RunStatus | None]:
    """Return a run's checked row, with its status if it is an assessed request. Never raises.

    It records what was read, and caches the row.
    """
    if not summary.needs_check:
        return summary, None
    if row := cached_row(workspace, summary):
        return row, None
    try:
        return _check(workspace, summary)
    except DeckError as cause:
        if not summary.is_request and summary.run_id in cause.diagnostic.path:
            return summary, None  # Its own files are broken, and its source reports that.
        return _unchecked_row(summary, cause.diagnostic.code.replace("_", " ")), None
    except Exception as cause:  # Whatever one run contains, the other runs keep their rows.
        return _unchecked_row(summary, f"not checked: {type(cause).__name__}"), None


def open_requests(workspace: Workspace) -> list[Candidate]:
    """Return the candidate of each request that is still open. Raises DeckError."""
    workspace.source.sweep()
    found = []
    for summary in workspace.source.summaries().values():
        if summary.is_request and not (summary.archived or summary.view_only):
            row, status = check_row(workspace, summary)
            if row.waiting_on and status and status.assessment:
                found.append(status.assessment.candidate)
    return found


def cached_row(workspace: Workspace, summary: Summary) -> Summary | None:
    """Return a finished run's row, if neither its files nor the forge's facts have changed."""
    entry, snapshot = index_entry(workspace, summary), workspace.snapshot
    if not (entry and entry.checked and (key := entry.checked[1])):
        return None
    with contextlib.suppress(DeckError):
        if _is_current(snapshot, summary.run_id, key) if snapshot else key == _NO_FORGE:
            return entry.row()
    return None


def stays_merged(workspace: Workspace, summary: Summary) -> bool:
    """Whether a checked run has landed, so that only a change on the forge could reopen it."""
    if (snapshot := workspace.snapshot) is None:
        return False
    if snapshot.forge.approval_of(summary.run_id):
        return True
    # One that landed with other requests, as in a batch, has their approval in its key.
    entry = index_entry(workspace, summary)
    key = entry.checked[1] if entry and entry.checked else None
    approval = key.split(" ")[1] if key and key != _NO_FORGE else None
    return approval in snapshot.forge.audit.approved_commits


def index_entry(workspace: Workspace, summary: Summary) -> IndexEntry | None:
    """Return the run's entry in the index, if it was made from this same summary."""
    index = workspace.source.index
    entry = index.get(summary.run_id) if index else None
    return (
        entry
        if entry and (entry.journal_summary is summary or entry.journal_summary == summary)
        else None
    )


def _check(workspace: Workspace, summary: Summary) -> tuple[Summary, RunStatus | None]:
    # Both are taken before the run is read, so that a row is never cached under a later stamp.
    snapshot, entry, run_id = workspace.snapshot, index_entry(workspace, summary), summary.run_id
    if summary.view_only:
        return check_detail(workspace, run_id).summary, None
    if snapshot is None and summary.is_request:
        return _unchecked_row(summary, "forge not read"), None
    approval = snapshot.forge.approval_of(run_id) if snapshot else None
    merged_as = approval.commit if approval else None
    if row := _unopened_remote_row(workspace, summary, merged_as):
        return row, None
    run_dir = workspace.own(run_id)[1]
    if row := _still_closed(workspace, entry, run_dir):
        _cache(workspace, entry, row, _cache_key(snapshot, run_dir.read().run, None))
        return row, None
    merged_as = merged_as or _landed_with_others(snapshot, summary, run_dir)
    if merged_as or (summary.waiting_on is None and not summary.is_request):
        status = brief_status(workspace, snapshot, run_dir, merged_as)
    else:
        status = status_at(workspace, snapshot, run_dir, JournalReader())
        status.record()
    row = status.row(summary)
    row = summary if row == summary else row  # One object less to hold for each run.
    finished = row.waiting_on is None and (summary.waiting_on is None or bool(merged_as))
    key = _cache_key(snapshot, status.journal.run, status.merged_as) if finished else None
    _cache(workspace, entry, row, key)
    return row, status if status.assessment else None


def _unopened_remote_row(
    workspace: Workspace, summary: Summary, merged_as: str | None
) -> Summary | None:
    """Return the row of a finished remote run without copying it, since those are many."""
    if summary.waiting_on or workspace.source.was_opened(summary.run_id):
        return None
    if merged_as:
        return queue_status.merged_status(merged_as).apply_to(summary)
    if summary.is_request and summary.need != "stopped":
        return None  # Only its journal and the forge can say whether it landed.
    return replace(summary, note=f"{summary.state}, as reported")


def _landed_with_others(
    snapshot: RepoSnapshot | None, summary: Summary, run_dir: RunDir
) -> str | None:
    """Return the approval that landed a finished request without naming it, as a batch's does."""
    if not (snapshot and summary.is_request) or summary.waiting_on or snapshot.forge.backend.pulls:
        return None
    run, project, forge = run_dir.read().run, snapshot.project, snapshot.forge
    approval = run.request and find_approval(project, forge, snapshot.branches, run, run.request)
    return approval.commit if approval else None


def _still_closed(
    workspace: Workspace, entry: IndexEntry | None, run_dir: RunDir
) -> Summary | None:
    """Return a closed request's cached row, unless the request has landed after all."""
    row = entry.row() if entry else None
    closed = row and row.is_request and row.need == "stopped"
    return row if closed and not workspace.has_landed(run_dir) else None


def _cache(workspace: Workspace, entry: IndexEntry | None, row: Summary, key: str | None) -> None:
    """Store a row in the index. Only a finished run has a `key`."""
    if entry and (index := workspace.source.index):
        index.note(entry, row, key)


def _cache_key(snapshot: RepoSnapshot | None, run: Run, merged_as: str | None) -> str:
    """Return `"<root tip> <approval> <tips digest> <branch>"`.

    The last two are filled in only if the row depends on something that has not landed.
    """
    if snapshot is None:
        return _NO_FORGE
    forge = snapshot.forge
    approval, rules = _approval(snapshot, run.run_id), run.events[0].text("policy")
    # Until its journal records a landing with other requests, a new commit would reopen it.
    has_recorded = any(event.type == "landed" for event in run.events)
    if approval == _ANY and merged_as in forge.audit.approved_commits and has_recorded:
        approval = merged_as
    # Otherwise the run follows whatever procedure the root has today.
    settled = rules is not None and was_root_tip(snapshot.project.mirror, forge, rules)
    if settled and (approval != _ANY or run.request is None):
        return f"{forge.policy_commit} {approval} {_ANY} "
    branch = run.request.branch if run.request else ""
    return f"{forge.policy_commit} {approval} {_tips_digest(snapshot, branch)} {branch}"


def _is_current(snapshot: RepoSnapshot, run_id: str, key: str) -> bool:
    """Whether a cache key still matches the forge and the workspace's branches."""
    if key == _NO_FORGE:
        return False
    tip, approval, tips, branch = key.split(" ", 3)
    own = _approval(snapshot, run_id)
    return (
        (approval == own or (own == _ANY and approval in snapshot.forge.audit.approved_commits))
        and (tips == _ANY or tips == _tips_digest(snapshot, branch))
        and was_root_tip(snapshot.project.mirror, snapshot.forge, tip)
    )


def _approval(snapshot: RepoSnapshot, run_id: str) -> str:
    entry = snapshot.forge.approval_of(run_id)
    return entry.commit if entry else _ANY


def _tips_digest(snapshot: RepoSnapshot, branch: str) -> str:
    forge = snapshot.forge
    tips = [forge.listing.refs, len(forge.audit.by_run), snapshot.branches.tip(branch)]
    return digest([forge.policy_commit, *tips])[:24]


def _unchecked_row(summary: Summary, note: str) -> Summary:
    """Return the row of a run that could not be checked."""
    return QueueStatus(UNCONFIRMED, "human", "blocked", note).apply_to(summary)
