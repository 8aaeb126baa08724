"""This user's queue of gate jobs: its stored form, its order, and which jobs may start.

One index lists the jobs, and is replaced whole under the queue's lock. A process that runs a job,
or waits for a slot itself, holds that job's own lock file. Readers take no lock.
"""

import contextlib
import os
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal, get_args

from pydantic import Field

from deck.model.diagnostics import DeckError, newer_version, too_new
from deck.model.stored import StoredModel
from deck.runs.journal import RunDir
from deck.storage import files
from deck.storage.file_locks import file_lock, is_held, write_locked
from deck.storage.paths import state_dir

# Both are listed from first to last.
Stage = Literal["gates", "comparison", "cache", "background"]
Priority = Literal["batch", "request", "rerun"]

# A comparison that ends within this time is not stopped for gates that wait.
YIELD_AFTER_SECONDS = 3.0
_INDEX, _LOCK = "index.json", "lock"
_VERSION = 1


class WatchedRef(StoredModel):
    """A branch of a repository on this machine, and the commit that a job expects it at."""

    git_dir: Path
    branch: str
    commit: str


class QueuedJob(StoredModel):
    """A job that waits for a slot, or has one."""

    id: str
    queued_at: float
    mirror: Path
    base: str
    run_dir: RunDir | None = None
    head: str | None = None
    is_candidate: bool = False  # it tests a request's merge, so it depends on the head and base
    is_follow_up: bool = False  # it comes after a candidate's gates, and depends only on the head
    priority: Priority = "request"
    stage: Stage = "gates"
    # The gates still to run, with the next tree first.
    trees: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    fills_cache: bool = False
    head_ref: WatchedRef | None = None
    base_ref: WatchedRef | None = None
    watches_run: bool = False  # the run was open when the job was queued
    foreground: bool = False  # the process that queued it also runs it
    slot: int | None = None
    started_at: float = 0.0
    cancelled: bool = False  # it stays listed until its process has stopped

    @property
    def next_tree(self) -> str | None:
        return next(iter(self.trees), None)

    @property
    def has_process(self) -> bool:
        return self.foreground or self.slot is not None

    @property
    def is_waiting(self) -> bool:
        return self.slot is None and not self.cancelled


class JobQueue(StoredModel):
    """The queue at one moment. Its methods do no I/O."""

    version: Literal[1] = 1
    jobs: tuple[QueuedJob, ...] = ()
    # The selected run of each open TUI, by its lock's id.
    selected: dict[str, RunDir] = Field(default_factory=dict)

    @cached_property
    def waiting(self) -> list[QueuedJob]:
        """The jobs that wait for a slot, in the order in which they will get one."""

        def rank(job: QueuedJob) -> tuple[bool, int, int, float]:
            is_urgent = self._is_urgent(job)
            priority = 0 if is_urgent else get_args(Priority).index(job.priority)
            return not is_urgent, get_args(Stage).index(job.stage), priority, job.queued_at

        return sorted((job for job in self._gate_jobs if job.is_waiting), key=rank)

    @cached_property
    def _gate_jobs(self) -> list[QueuedJob]:
        """The jobs that use the gates' slots. One in the background has a slot of its own."""
        return [job for job in self.jobs if job.stage != "background"]

    def next_in_background(self) -> QueuedJob | None:
        """Return the background job to start, if nothing else is queued or running."""
        if self._gate_jobs or not all(job.is_waiting for job in self.jobs):
            return None
        return min(self.jobs, key=lambda j: j.run_dir not in self.selected.values(), default=None)

    def _is_urgent(self, job: QueuedJob) -> bool:
        """Whether a reviewer waits for the job: it is the batch's, or the selected row's."""
        is_awaited = job.priority == "batch" or job.run_dir in self.selected.values()
        return is_awaited and job.stage != "cache"

    def get(self, job_id: str | None) -> QueuedJob | None:
        return next((job for job in self.jobs if job.id == job_id), None)

    def jobs_of(self, run_dir: RunDir | None) -> list[QueuedJob]:
        """Return a run's jobs that are not cancelled."""
        return [job for job in self.jobs if job.run_dir == run_dir and not job.cancelled]

    def ahead_of(self, job_id: str | None) -> int | None:
        """Return how many jobs wait ahead of this one, or None if it is not waiting."""
        return next((n for n, job in enumerate(self.waiting) if job.id == job_id), None)

    def startable(self) -> list[QueuedJob]:
        """Return the waiting jobs in order, without those whose tree another job will have.

        Such a job could only wait in its slot, and can usually reuse the other's results.
        """
        taken = {job.next_tree for job in self.jobs if job.slot is not None}
        found = []
        for job in self.waiting:
            if job.next_tree is None or job.next_tree not in taken:
                taken.add(job.next_tree)
                found.append(job)
        return found

    def must_yield(self, job_id: str, now: float) -> bool:
        """Whether a running comparison or cache fill must give its slot to gates that wait.

        One yields for each such job, starting with the one that has least work to lose. A
        background job yields at once, to any other job.
        """
        if (own := self.get(job_id)) and own.stage == "background":
            return bool(self._gate_jobs)
        overdue = sum(
            job.stage == "gates" and now - job.queued_at >= YIELD_AFTER_SECONDS
            for job in self.startable()
        )
        running = [job for job in self._gate_jobs if job.slot is not None and job.stage != "gates"]
        running = [job for job in running if not self._is_urgent(job)]
        running.sort(key=lambda job: job.started_at, reverse=True)
        return job_id in [job.id for job in running[:overdue]]

    def with_jobs(self, jobs: Sequence[QueuedJob]) -> "JobQueue":
        return JobQueue(jobs=tuple(jobs), selected=self.selected)

    def with_change(self, job_id: str, **fields: object) -> "JobQueue":
        """Return the queue with these fields of one job replaced."""
        return self.with_jobs(
            [job.model_copy(update=fields) if job.id == job_id else job for job in self.jobs]
        )

    def without(self, job_id: str) -> "JobQueue":
        return self.with_jobs([job for job in self.jobs if job.id != job_id])


def queue_folder() -> Path:
    return state_dir("queue")


def new_id() -> str:
    return os.urandom(8).hex()


def read_queue() -> JobQueue:
    """Return the queue. An index that cannot be read counts as empty: it never gives a pass."""
    try:
        return _parse(files.read(queue_folder(), _INDEX) or b"")
    except (DeckError, OSError):
        return _parse(b"")


@lru_cache(maxsize=4)
def _parse(data: bytes) -> JobQueue:
    try:
        return JobQueue.model_validate_json(data)
    except ValueError:  # Its jobs then read as interrupted, and are started again.
        return JobQueue()


def is_served(queue: JobQueue) -> bool:
    """Whether a process is alive that will start the waiting jobs."""
    return any(job.has_process and is_locked(job.id) for job in queue.jobs)


def find_job(job_id: str) -> tuple[JobQueue, QueuedJob | None, bool]:
    """Return the queue, a job in it, and whether that job is running or will be started."""
    queue = read_queue()
    while (job := queue.get(job_id)) and not job.cancelled:
        if is_locked(job.id) if job.has_process else is_served(queue):
            return queue, job, True
        # A process changes the index before it releases its lock.
        before, queue = queue, read_queue()
        if queue is before:
            return queue, job, False
    return queue, None, False


def hold_lock(lock_id: str) -> int:
    """Create and lock the file that shows that a process is alive. Raises OSError."""
    with files.folder(queue_folder()) as folder:
        return write_locked(folder, f"{lock_id}.lock", b"")


def is_locked(lock_id: str) -> bool:
    try:
        with open(files.open_regular(queue_folder(), f"{lock_id}.lock"), "rb") as file:
            return is_held(file.fileno())
    except OSError:  # Its process has finished.
        return False


@contextlib.contextmanager
def queue_lock() -> Iterator[None]:
    """Hold the lock for changing the queue, or a job's progress files. It is not re-entrant."""
    with file_lock(queue_folder() / _LOCK):
        yield


def read_live_queue() -> JobQueue:
    """Return the queue without what dead processes left. Hold its lock. Raises DeckError."""
    data = files.read(queue_folder(), _INDEX) or b""
    if version := newer_version(data, _VERSION):
        raise too_new(queue_folder() / _INDEX, version)
    queue = _parse(data)
    return JobQueue(
        jobs=tuple(job for job in queue.jobs if not job.has_process or is_locked(job.id)),
        selected={name: run for name, run in queue.selected.items() if is_locked(name)},
    )


def write_queue(queue: JobQueue) -> None:
    """Store the queue, and remove the files of jobs that have left it. Hold its lock."""
    folder, data = queue_folder(), queue.model_dump_json(by_alias=True).encode()
    if data == files.read(folder, _INDEX):
        return
    files.replace(folder, _INDEX, data=data, durable=False, mode=0o600)
    listed = {job.id for job in queue.jobs} | queue.selected.keys()
    for name in files.names(folder):
        if name.endswith((".job", ".lock")) and name.partition(".")[0] not in listed:
            (folder / name).unlink(missing_ok=True)
