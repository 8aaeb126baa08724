"""Writes a denial into the journal of the run that it belongs to."""

import contextlib
import os
from collections.abc import Iterator

from ulid import ULID

from deck.core import risks
from deck.core.diagnostics import DeckError
from deck.core.journal import Event, Run
from deck.core.runs import FINISHED_STATES
from deck.hook.denial import BYPASS, FORCE, MERGE, PROTECTION, Denial
from deck.hook.redact import redacted
from deck.hook.repository import Repository, protected_in, workspace_of
from deck.store import files
from deck.store.journal import SUMMARY, RunDir, lock
from deck.store.workspace import RUNS, Workspace

_LOCK = ("deck", "risks.lock")  # below the git common dir
_FLAGS = {
    MERGE: risks.DIRECT_MERGE,
    BYPASS: risks.GATES_BYPASSED,
    FORCE: risks.FORCE_PUSH,
    PROTECTION: risks.PROTECTION_CHANGE,
}


def record(denial: Denial, agent: str, session: str, folder: str) -> None:
    """`folder` is the agent's own. Raises DeckError and OSError."""
    places = [each for each in map(workspace_of, (denial.folder or folder, folder)) if each]
    # A command may reach into a forge or a scratch clone, where no reviewer looks.
    workspace = next(filter(protected_in, places), places[-1] if places else None)
    if workspace is None or not workspace.owned:
        return
    repository = Repository(workspace, workspace)
    named = (*denial.branches, repository.branch)
    branches = [name for name in named if name and name not in repository.protected]
    who = {"agent": agent, "session": session}
    what = {"flag": _FLAGS[denial.kind], "message": denial.what, "command": redacted(denial.source)}
    event = Event(risks.EVENT, {**what, **who})
    held = files.open_regular(workspace.common_dir, *_LOCK, flags=os.O_RDWR | os.O_CREAT)
    try:
        # Calls come in parallel, and a session must not get two rows.
        lock(held, workspace.common_dir.joinpath(*_LOCK))
        if run := _run_for(list(_open_runs(workspace)), branches, agent, session):
            _run_dir(workspace, run.run_id).append(event)
        else:
            run_id, task = str(ULID()), f"The hook denied {agent} {denial.what}"
            about = {"runId": run_id, "repo": workspace.name, "task": task, "state": risks.FLAGGED}
            _run_dir(workspace, run_id).start(Event("run_started", {**about, **who}), event)
    finally:
        os.close(held)


def _run_for(runs: list[Run], branches: list[str], agent: str, session: str) -> Run | None:
    work = [run for run in runs if run.state != risks.FLAGGED]
    on_branch = [run for branch in branches for run in work if _branch_of(run) == branch]
    flagged_before = [
        run
        for run in runs
        if any((e.text("agent"), e.text("session")) == (agent, session) for e in run.events)
    ]
    # A lone run is the agent's, unless the two are on different branches.
    lone = work if len(work) == 1 and not (branches and _branch_of(work[0])) else []
    return next(iter((*on_branch, *lone, *flagged_before)), None)


def _branch_of(run: Run) -> object:
    return run.request.branch if run.request else run.params.get("branch")


def _open_runs(workspace: Workspace) -> Iterator[Run]:
    """Newest first."""
    for run_id in sorted(files.names(workspace.common_dir, *RUNS), reverse=True):
        if run_id.startswith(".") or _summed_up_as_over(workspace, run_id):
            continue
        with contextlib.suppress(DeckError):  # The deck shows a broken run as a problem.
            run = _run_dir(workspace, run_id).read().run
            if not (run.finished or run.archived):
                yield run


def _summed_up_as_over(workspace: Workspace, run_id: str) -> bool:
    try:
        summary = files.read_json(workspace.common_dir, *RUNS, run_id, SUMMARY) or {}
    except DeckError:
        return False
    return summary.get("archived") is True or str(summary.get("state")) in FINISHED_STATES


def _run_dir(workspace: Workspace, run_id: str) -> RunDir:
    return RunDir(workspace.common_dir, (*RUNS, run_id))
