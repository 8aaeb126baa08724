"""Finds what a run has yet to be shown on: the gates with no trusted evidence in the run itself."""

from collections.abc import Iterator
from dataclasses import replace

from deck.assess.following import Followed
from deck.assess.jobs import job_for, job_in
from deck.assess.survey import Survey
from deck.core.standing import Standing
from deck.core.tasks.check import CHECK
from deck.store.journal import RunDir
from deck.verify.findings import read_findings
from deck.verify.job import Job, Task
from deck.verify.keys import own_key

_NO_USE = {
    "already_merged",
    "run_closed",
    "nothing_to_merge",
    "forge_unreachable",
    "host_unreachable",
}


def jobs_lacking(survey: Survey, run_id: str) -> Iterator[Job]:
    """By the survey's latest reading. None may run outside a sandbox. Raises DeckError."""
    project, run_dir = survey.own(run_id)
    outlook = survey.look(run_id)
    jobs = [_of_round(outlook.followed, run_dir)] if outlook.followed else []
    merge, reading = outlook.assessment, survey.reading
    if merge and reading and not _NO_USE & {each.code for each in merge.blockers}:
        candidate = merge.candidate
        jobs.append(job_for(project, reading.forge, run_dir, candidate, allow_unsandboxed=False))
    return (lacking for job in jobs if job and (lacking := _what_lacks(job)))


def _of_round(followed: Followed, run_dir: RunDir) -> Job | None:
    """A procedure's latest gates, on the tree that deck itself finds for them."""
    course, project, forge, policy = (
        followed.course,
        followed.project,
        followed.forge,
        followed.policy,
    )
    current = course.round
    if not (current and forge and policy and current.head.isalnum()) or course.ending:
        return None
    handoff = followed.handoff()
    if not (handoff and handoff.commit == current.head):
        project.mirror.fetch(project.local, [current.head], strict=True)
    gates = tuple(name for name in current.gates if name in policy.gates)
    if project.mirror.tree_of(current.head) != current.tree or (CHECK in gates and not handoff):
        return None
    return job_in(project, forge, run_dir, policy, Task(current.tree, gates))


def _what_lacks(job: Job) -> Job | None:
    # What lies only in this user's own store is of no use to a reviewer.
    standing = Standing(job.policy, read_findings(job.run_dir, []), own_key())
    first = job.tasks[0].tree

    def lacks(gate: str, tree: str) -> bool:
        on_first = standing.trusted(gate, first)
        needless = on_first and on_first[-1].evidence.exit_code != 0
        return not (needless or standing.trusted(gate, tree))

    tasks = [Task(t.tree, tuple(g for g in t.gates if lacks(g, t.tree))) for t in job.tasks]
    return replace(job, tasks=tuple(tasks)) if any(task.gates for task in tasks) else None
