"""Requests a revert of a landing, on a new branch. It then needs gates and a signature as usual."""

import contextlib
from itertools import count

from deck.forge.project import RepoSnapshot
from deck.forge.reverts import RevertCommit, make_revert
from deck.model.commit_message import Person, reviewer_person
from deck.model.diagnostics import DeckError, error
from deck.model.events import Event, MergeRequest
from deck.model.merge import Candidate
from deck.model.runs import MERGE_REQUEST
from deck.procedures.loading import builtins, forge_catalog
from deck.procedures.start import RunSpec, start_event
from deck.replay.requests import publish_request
from deck.replay.transaction import new_run_transaction
from deck.runs.pointers import read_pointer, request_pointer, write_request_pointer
from deck.status.assessor import read_status
from deck.workspace.workspace import Workspace

_MODE = "contributor"
_NO_REVIEWER = Person("deck", "deck@localhost")


def request_revert(workspace: Workspace, target: str, commit: str, by: str | None) -> str:
    """Request a revert of `commit` on `target`, and return the run's id. Raises DeckError.

    If its revert has an open request already, that is returned. The monitor starts the gates.
    """
    snapshot = workspace.read()
    project, forge = snapshot.project, snapshot.forge
    if problem := forge.problem or forge.policy_problem:
        raise DeckError(problem)
    author = reviewer_person(by) if by else _NO_REVIEWER
    revert = make_revert(project.mirror, forge, target, commit, author)
    for number in count(1):
        branch = f"revert-{revert.landing[:7]}" + (f"-{number}" if number > 1 else "")
        if snapshot.branches.tip(branch) is None and branch not in forge.policy.protected:
            break
        if run_id := _open_request(workspace, branch, target):
            return run_id
    return _start_run(workspace, snapshot, MergeRequest(branch, target, None, 1), revert, by)


def _open_request(workspace: Workspace, branch: str, target: str) -> str | None:
    """Return the id of the branch's open request, if it has one."""
    pointer = request_pointer(Candidate(target, branch, None, None, None))
    for run_id in read_pointer(workspace.own_project().dirs.common_dir, *pointer):
        with contextlib.suppress(DeckError):
            place = read_status(workspace, run_id).place()
            if place and place.waiting_on:
                return run_id
    return None


def _start_run(
    workspace: Workspace,
    snapshot: RepoSnapshot,
    request: MergeRequest,
    revert: RevertCommit,
    by: str | None,
) -> str:
    """Write the branch, and start the run that requests its merge."""
    project, forge = snapshot.project, snapshot.forge
    catalog = forge_catalog(project.mirror, forge.policy_commit, forge.root).over(builtins())
    params = {"branch": request.branch, "into": request.target}
    spec = RunSpec(_MODE, MERGE_REQUEST, project.dirs.name, revert.title, params, by)
    run_dir = project.new_run_dir()
    first = start_event(catalog, spec, run_dir.run_id, forge, revert.commit)
    with new_run_transaction(workspace, run_dir, first) as transaction:
        if transaction.procedure_state.phase != "merge_due":
            message = f"This project's own {MERGE_REQUEST} has steps for an agent before the merge."
            advice = f"Have an agent revert {revert.landing[:7]}."
            raise error("procedure_unavailable", MERGE_REQUEST, message, advice)
        project.write_branch(request.branch, revert.commit, None)
        candidate = project.candidate(forge, project.read_branches(), request)
        pull = publish_request(forge, transaction, candidate, None, description=revert.description)
        fields = {name: getattr(candidate, name) for name in ("branch", "target", "head", "base")}
        fields |= {**pull, "description": revert.description}
        transaction.add(Event("merge_requested", fields))
    with contextlib.suppress(DeckError):  # At worst, asking again starts a second run.
        write_request_pointer(project.dirs, candidate, run_dir.run_id)
    workspace.source.reread([run_dir.run_id])
    workspace.try_read()
    return run_dir.run_id
