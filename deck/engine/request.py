"""An agent asks for a merge."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from deck.assess.assessment import assess
from deck.assess.jobs import job_for
from deck.assess.notes import Notes
from deck.assess.project import ForgeState, Project
from deck.core.describe import STOPPED_STATES
from deck.core.diagnostics import DeckError, error, unknown_name
from deck.core.digests import digest
from deck.core.journal import Event, Request
from deck.core.merging import Candidate
from deck.git.remote import HEADS, Listing
from deck.store import files
from deck.store.journal import RunDir, lock
from deck.store.workspace import RUNS, Workspace
from deck.verify import launch

PROCEDURE = "merge-request"
MODE = "contributor"
CLAIMABLE = ("pass", "fail")
_OPEN_REQUESTS = ("deck", "requests")  # below the git common dir: branch and target -> run id


@dataclass(frozen=True)
class Asked:
    run_dir: RunDir
    candidate: Candidate
    trees: tuple[str, ...]  # those being verified

    def wait(self) -> None:
        launch.wait(self.run_dir, self.trees)


def request_merge(
    workspace: Workspace,
    branch: str,
    *,
    into: str | None = None,
    title: str | None = None,
    claims: Mapping[str, str] | None = None,
) -> Asked:
    """Record the request and start the gates. Raises DeckError before anything is written."""
    if not workspace.owned:
        message = "This workspace belongs to another user, so it is view-only."
        raise error("view_only", workspace.root, message, "Ask from a clone of your own.")
    project = Project(workspace)
    forge, branches = project.read_forge(), project.read_branches()
    request = _checked(forge, branches, branch, into, claims or {})
    candidate = project.candidate(forge, branches, request)
    asked = {"branch": request.branch, "target": request.target, "head": candidate.head}
    on = {"head": candidate.head, "tree": candidate.tree}
    events = [
        Event("merge_requested", {**asked, "base": candidate.base, "title": title}),
        *(Event("claimed", {"gate": g, "status": s, **on}) for g, s in (claims or {}).items()),
    ]
    with _request_slot(workspace, request) as slot:
        run_dir = _open_run(project, forge, branches, request, os.pread(slot, 64, 0))
        if run_dir:
            run_dir.append(*events)
        else:
            task = title or project.mirror.subject_of(request.head or "") or request.branch
            run_dir = _start(workspace, slot, task, events)
    Notes(run_dir).read_journal()
    job = job_for(project, forge, run_dir, candidate, allow_unsandboxed=True)
    if job:
        launch.start(job)
    return Asked(run_dir, candidate, tuple(task.tree for task in job.tasks) if job else ())


def _checked(
    forge: ForgeState, branches: Listing, branch: str, into: str | None, claims: Mapping[str, str]
) -> Request:
    if forge.policy_problem:
        raise DeckError(forge.policy_problem)
    if branch == "HEAD" and branches.default_branch:
        branch = branches.default_branch
    elif branches.tip(branch) is None:
        branch = branch.removeprefix(HEADS)
    if (head := branches.tip(branch)) is None:
        known = [ref.removeprefix(HEADS) for ref in branches.refs if ref.startswith(HEADS)]
        raise DeckError(unknown_name("branch_missing", "BRANCH", "local branch", branch, known))
    target = (into or forge.root).removeprefix(HEADS)
    if target not in forge.policy.protected:
        known = list(forge.policy.protected)
        raise DeckError(
            unknown_name("target_not_protected", "--into", "protected branch", target, known)
        )
    if forge.listing.tip(target) is None:
        advice = "Create it at an approved commit first."
        raise error("target_missing", forge.address, f"The forge has no branch {target}.", advice)
    for gate, status in claims.items():
        if gate not in forge.policy.gates:
            raise DeckError(
                unknown_name("unknown_gate", "--claim", "gate", gate, forge.policy.gates)
            )
        if status not in CLAIMABLE:
            raise DeckError(unknown_name("bad_value", "--claim", "result", status, CLAIMABLE))
    return Request(branch, target, head, 1)


@contextlib.contextmanager
def _request_slot(workspace: Workspace, request: Request) -> Iterator[int]:
    """The locked file that names the latest run for a branch and target."""
    parts = (*_OPEN_REQUESTS, digest([request.branch, request.target])[:32])
    path = workspace.common_dir.joinpath(*parts)
    try:
        slot = files.open_regular(workspace.common_dir, *parts, flags=os.O_RDWR | os.O_CREAT)
    except OSError as cause:
        raise files.explain(cause, path, writing=True) from None
    try:
        lock(slot, path, seconds=60)
        yield slot
    finally:
        os.close(slot)


def _open_run(
    project: Project, forge: ForgeState, branches: Listing, request: Request, named: bytes
) -> RunDir | None:
    run_dir = RunDir(project.workspace.common_dir, (*RUNS, os.fsdecode(named).strip()))
    try:
        seen = Notes(run_dir).read_journal()
    except DeckError:
        return None
    earlier = seen.run.request
    if earlier is None or (earlier.branch, earlier.target) != (request.branch, request.target):
        return None
    if seen.run.state in STOPPED_STATES or seen.run.archived:
        return None
    return None if assess(project, forge, branches, run_dir, seen, earlier).merged_as else run_dir


def _start(workspace: Workspace, slot: int, task: str, events: list[Event]) -> RunDir:
    from ulid import ULID

    run_dir = RunDir(workspace.common_dir, (*RUNS, str(ULID())))
    # Named first: a crash then leaves a name with no run, never two runs for one branch.
    os.ftruncate(slot, 0)
    os.pwrite(slot, run_dir.run_id.encode(), 0)
    about = {"mode": MODE, "procedure": PROCEDURE, "repo": workspace.name, "task": task}
    run_dir.start(
        Event("run_started", {"runId": run_dir.run_id, **about, "state": "gates"}), *events
    )
    return run_dir
