"""Says what a verifier should run for a candidate."""

from dataclasses import replace

from deck.assess.inspection import inspect
from deck.assess.project import ForgeState, Project
from deck.core.merging import Candidate
from deck.core.policy import Policy
from deck.store.journal import RunDir
from deck.verify.job import Job, Task


def job_in(
    project: Project, forge: ForgeState, run_dir: RunDir, policy: Policy, *tasks: Task
) -> Job:
    """Only in a sandbox, and trusting only the root branch's tip."""
    return Job(
        run_dir=run_dir,
        workspace=project.workspace,
        forge=forge.address,
        mirror=project.mirror.path,
        policy=policy,
        base=forge.policy_commit,
        tasks=tasks,
        allow_unsandboxed=False,
    )


def job_for(
    project: Project,
    forge: ForgeState,
    run_dir: RunDir,
    candidate: Candidate,
    *,
    allow_unsandboxed: bool,
    again: bool = False,
) -> Job | None:
    """None when there is nothing to run, or nothing to run it on."""
    if not (candidate.base and candidate.tree and forge.policy.gates):
        return None
    policy = forge.policy
    inspection = inspect(project.mirror, policy, candidate.base, candidate.tree)
    trials = (Task(tree, inspection.gates_for(t, policy)) for t, tree in inspection.trees.items())
    tasks = (Task(candidate.tree, tuple(policy.gates)), *(t for t in trials if t.gates))
    job = job_in(project, forge, run_dir, policy, *tasks)
    return replace(job, base=candidate.base, allow_unsandboxed=allow_unsandboxed, again=again)
