"""Runs a job: reuses stored results, runs the other gates, and signs and stores each result."""

import contextlib
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NoReturn

from deck.config.settings import Config
from deck.gates.checkout import tree_of
from deck.gates.coverage_reports import keep_reports
from deck.gates.durations import record_duration, usual_seconds
from deck.gates.environment import GateEnvironment
from deck.gates.evidence_store import AttemptStore
from deck.gates.follow_up import queue_follow_up
from deck.gates.job import Job, TreeTask
from deck.gates.layers import Layers
from deck.gates.mounts import worktrees
from deck.gates.outcome import ArtifactGate, GateOutcome, artifact_folder, store_artifacts
from deck.gates.process import BoundedLog
from deck.gates.progress import ProgressWriter, record_result
from deck.gates.queue import JobQueue, Stage, read_queue
from deck.gates.reuse import attempts_at, is_needless, reusable_result
from deck.gates.runner import GateRunner
from deck.gates.sandbox import find_sandbox, probe_bubblewrap_early, why_no_sandbox
from deck.gates.scheduler import Slot
from deck.gates.scratch import clear_abandoned, remove_folder, scratch_folder
from deck.gates.spool import SpooledJob
from deck.gates.standby import STANDBY, receive_job
from deck.gates.turn import (
    JobCancelledError,
    JobRequeuedError,
    SlotNeededError,
    Turn,
    foreground_turn,
)
from deck.gates.warm_cache import WarmCache
from deck.git.mirror_store import MirrorStore
from deck.model.diagnostics import DeckError
from deck.model.digests import digest
from deck.model.evidence import NO_ISOLATION, Evidence
from deck.model.gates import CHECKOUT_FAILED
from deck.model.policy import Gate, Policy
from deck.model.times import to_iso
from deck.storage.file_locks import file_lock
from deck.storage.paths import state_dir

# Called with the name of each gate as it starts, and None when setup does.
Announce = Callable[[str | None], None]


@dataclass
class Verifier:
    """Runs one job's gates in this process."""

    job: Job
    announce: Announce = lambda _gate: None
    turn: Turn | None = None  # its place in the queue; None while it holds no slot
    has_something_to_cache: bool = False  # known once the first gates have run

    def work(self, writers: Sequence[ProgressWriter], *, fill_cache: bool) -> None:
        """Get a result for each waiting gate, one tree at a time, each in its turn.

        Raises JobCancelledError, or JobRequeuedError if the rest of a detached job must wait.
        """
        assert self.turn
        for progress in writers:
            progress.guard = self.turn.owns_progress
        try:
            for number, progress in enumerate(writers):
                self._reuse(progress)
                stage: Stage = "gates" if progress.tree == self.job.tasks[0].tree else "comparison"
                if progress.waiting:
                    self._in_turn(stage, writers[number:], partial(self._work_on, progress))
                if stage == "gates" and self.job.follow_up and self.job.follow_up.is_awaited:
                    # Now, so that the request never seems to lack it.
                    queue_follow_up(self.job, self.turn)
                progress.finish()
            if self.job.follow_up and not self.job.follow_up.is_awaited:
                queue_follow_up(self.job, self.turn)
            if fill_cache and self.has_something_to_cache and self._is_first_to_fill():
                self._in_turn("cache", (), self._fill_cache)
        finally:
            clear_abandoned()

    def fill_cache(self) -> None:
        """Wait for a slot, and fill the cache if that is due. For a caller whose gates follow."""
        if self._tree_to_cache():
            with foreground_turn(self.job) as self.turn:
                self._fill_cache()
            self.turn = None

    def _in_turn(
        self, stage: Stage, remaining: Sequence[ProgressWriter], step: Callable[[], None]
    ) -> None:
        """Call `step` in a slot, and again later if it has to give the slot up."""
        assert self.turn
        while True:
            self.turn.take(stage, remaining, fills_cache=self.has_something_to_cache)
            with contextlib.suppress(SlotNeededError):  # It waits for the next turn.
                return step()

    def _work_on(self, progress: ProgressWriter) -> None:
        is_comparison = progress.tree != self.job.tasks[0].tree
        if is_comparison and self.has_something_to_cache and self.job.policy.cache:
            # Otherwise each comparison would install everything again.
            self._fill_cache(only_if_empty=True)
        with file_lock(state_dir("evidence", progress.tree) / "lock"):
            # Another run may have had the same tree in the meantime.
            self._reuse(progress)
            self._run(progress)

    def _tree_to_cache(self) -> str | None:
        """Return the base's tree, if it may fill the cache."""
        job = self.job
        may_fill = job.base in job.approved and self._refusal() is None
        return tree_of(job.mirror, job.base) if may_fill else None

    def _is_first_to_fill(self) -> bool:
        """Whether the base may fill the cache, and no other job is queued to do that."""
        wanted = ("cache", self.job.mirror.absolute(), self.job.base)
        fills = [it.id for it in read_queue().jobs if (it.stage, it.mirror, it.base) == wanted]
        is_first = not fills or (self.turn is not None and self.turn.job_id in fills)
        return is_first and self.job.base in self.job.approved

    def _fill_cache(self, *, only_if_empty: bool = False) -> None:
        """Run the base's setup and gates to fill the cache, if that is due. No result is kept."""
        job = self.job
        if (tree := self._tree_to_cache()) is None:
            return
        own = [gate for gate in job.policy.gates.values() if type(gate) is Gate]
        with (
            contextlib.suppress(DeckError, OSError),  # With no cache, gates are only slower.
            self.new_runner(plain=False) as (runner, cache),
        ):
            if not (only_if_empty and runner.cache) and cache.claim_fill():
                log = BoundedLog(runner.layers.scratch / "log")
                gates = own if job.policy.cache else []
                try:
                    started_at = runner.warm_up(TreeTask(tree, ()), gates, log)
                except (JobCancelledError, SlotNeededError):
                    cache.release_fill()
                    raise
                if started_at:
                    cache.store(runner.layers, started_at)
        clear_abandoned()

    def _reuse(self, progress: ProgressWriter) -> None:
        """Finish the waiting gates that are not needed, or have a reusable stored result."""
        for gate in list(progress.waiting):
            if is_needless(self.job, gate, progress.tree):
                progress.waiting.remove(gate)
            elif latest := reusable_result(self.job, gate, progress.tree):
                self._finish_gate(progress, latest)

    def _run(self, progress: ProgressWriter) -> None:
        if not progress.waiting:
            return
        policy = self.job.policy
        if refusal := self._refusal():
            self._block(progress, progress.waiting, refusal, BoundedLog(progress.log), time.time())
            return
        # Someone who runs a failed gate again may doubt the cache, so that run does without it.
        earlier = (self._store(progress, gate).latest(self.job.base) for gate in progress.waiting)
        in_doubt = any(each and each.status == "fail" for each in earlier)
        retried: set[str | None] = set()
        while progress.waiting:
            with self.new_runner(plain=in_doubt or bool(retried)) as (runner, _):
                self._run_on(runner, progress, retried)
                self.has_something_to_cache |= bool(policy.cache) or runner.used_packages

    def _run_on(
        self, runner: GateRunner, progress: ProgressWriter, retried: set[str | None]
    ) -> None:
        """Run the waiting gates that share a setup, and stop early if one wants a new checkout.

        Each gate, and setup (None), gets that once. `retried` lists those that had it.
        """
        policy = self.job.policy
        setup = policy.setup_for(progress.waiting[0])
        names = [name for name in progress.waiting if policy.setup_for(name) == setup]
        gates = [policy.gates[name] for name in names]
        # Artifacts are read from the host, which sees only the top layer of an overlay.
        runner.overlay &= not any(isinstance(g, ArtifactGate) and g.artifacts for g in gates)
        started, log = time.time(), BoundedLog(progress.log)
        progress.write(names[0], setup=True)
        if setup:
            self.announce(None)
        task = next(each for each in self.job.tasks if each.tree == progress.tree)
        if blocked := runner.prepare(task, setup, log, runs=sum(g.retries + 1 for g in gates)):
            _make_room(runner, blocked)
            if runner.wants_retry and None not in retried:
                retried.add(None)
            else:
                self._block(progress, names, blocked, log, started)
            return
        for name in names:
            evidence = self._run_gate(runner, progress, name, last=name == names[-1])
            if not runner.wants_retry or name in retried:
                self._finish_gate(progress, evidence)
            if runner.wants_retry:
                retried.add(name)
            if runner.wants_retry or evidence.failure_kind == "disk_full":
                return

    def _run_gate(
        self, runner: GateRunner, progress: ProgressWriter, name: str, *, last: bool
    ) -> Evidence:
        """Run a gate with its retries. Every attempt is stored, so a late pass shows as flaky."""
        gate = self.job.policy.gates[name]
        for retries_left in range(gate.retries, -1, -1):
            started, log = time.time(), BoundedLog(progress.log)
            progress.write(name, usual=usual_seconds(self.job.forge, name))
            self.announce(name)
            outcome = runner.run(gate, log, last=last and not retries_left)
            if isinstance(gate, ArtifactGate) and gate.artifacts:
                folder = artifact_folder(
                    progress.tree, self.job.base, self.job.policy.definition(name)
                )
                outcome = store_artifacts(gate, runner.layers.live, folder, outcome)
            outcome = runner.check_intact() or outcome
            _make_room(runner, outcome)
            if outcome.reason:
                log.write_line(f"deck: {outcome.reason}")
            evidence = self._record(progress, name, outcome, log, started)
            if outcome.status == "pass":
                record_duration(self.job.forge, name, evidence.seconds)
                if self.job.follow_up and progress.tree == self.job.tasks[0].tree:
                    keep_reports(self.job, name, runner.layers.live, started)
            if outcome.status not in ("fail", "timeout"):
                break
        return evidence

    @contextlib.contextmanager
    def new_runner(self, *, plain: bool) -> Iterator[tuple[GateRunner, WarmCache]]:
        """Yield a runner, in the job's slot if any. A `plain` one uses no cache and no overlay."""
        slot = self.turn.slot if self.turn else None
        with (
            scratch_folder(slot.number if slot else None) as scratch,
            MirrorStore(self.job.mirror).object_files_lock(),
        ):
            sandbox, layers = find_sandbox(), Layers(scratch)
            # A virtualenv or a build folder works only at the path where it was made.
            inside = sandbox.inside(layers.live) if sandbox else layers.live
            setting = [self._isolation, str(inside), self._environment.fingerprint]
            cache = WarmCache(self.job, setting)
            with contextlib.nullcontext() if plain else cache.borrow() as borrowed:
                runner = GateRunner(
                    self.job, sandbox, self._environment, layers, borrowed, not plain
                )
                if self.turn:
                    runner.interrupt = self.turn.check
                yield runner, cache

    def _block(
        self,
        progress: ProgressWriter,
        gates: Sequence[str],
        outcome: GateOutcome,
        log: BoundedLog,
        started: float,
    ) -> None:
        log.write_line(f"deck: {outcome.reason}")
        for gate in list(gates):
            self._finish_gate(progress, self._record(progress, gate, outcome, log, started))

    def _record(
        self,
        progress: ProgressWriter,
        gate: str,
        outcome: GateOutcome,
        log: BoundedLog,
        started: float,
    ) -> Evidence:
        store, output = self._store(progress, gate), log.data
        evidence = Evidence(
            gate=gate,
            definition=store.definition,
            tree=progress.tree,
            base=self.job.base,
            attempt=store.next_number(),
            status=outcome.status,
            failure_kind=outcome.failure_kind,
            reason=outcome.reason and outcome.reason.encode(errors="backslashreplace").decode(),
            exit_code=outcome.exit_code,
            isolation=self._isolation,
            started_at=to_iso(started),
            seconds=round(max(time.time() - started, 0), 3),
            tests=outcome.tests,
            flaky_tests=outcome.flaky_tests,
            uncertain_skips=outcome.uncertain_skips,
            failures=outcome.failures,
            log_digest=digest(output),
        )
        store.add(evidence, output)
        return evidence

    def _finish_gate(self, progress: ProgressWriter, evidence: Evidence) -> None:
        """Publish a gate's attempts to the run, and take it off the waiting list."""
        if run_dir := self.job.run_dir:
            is_new = self._store(progress, evidence.gate).publish_to(run_dir)
            if is_new and progress.tree == self.job.tasks[0].tree:
                record_result(run_dir, evidence)
        progress.waiting.remove(evidence.gate)
        progress.write()

    def _store(self, progress: ProgressWriter, gate: str) -> AttemptStore:
        return attempts_at(self.job, gate, progress.tree)

    def _refusal(self) -> GateOutcome | None:
        """Return a blocked outcome if no gate may run."""
        required = self.job.policy.require_sandbox
        if find_sandbox() is None and (required or not self.job.allow_unsandboxed):
            lead = "The policy requires a sandbox." if required else "No sandbox."
            return GateOutcome("blocked", "no_sandbox", f"{lead} {why_no_sandbox()}")
        try:
            worktrees(self.job.dirs)
        except DeckError as cause:
            return GateOutcome("blocked", CHECKOUT_FAILED, str(cause.diagnostic))
        return None

    @property
    def _isolation(self) -> str:
        sandbox = find_sandbox()
        return sandbox.isolation if sandbox else NO_ISOLATION

    @cached_property
    def _environment(self) -> GateEnvironment:
        return GateEnvironment(self.job)


def _make_room(runner: GateRunner, outcome: GateOutcome) -> None:
    """After a full disk, remove the checkout at once, so that the result can be stored."""
    if outcome.failure_kind == "disk_full":
        remove_folder(runner.layers.scratch)
        clear_abandoned()


def _stand_by() -> tuple[str, list[int]]:
    """Prepare what needs no job, then wait for one, and take on its variables."""
    for model in (Config, Evidence, JobQueue, Policy):
        model.model_rebuild()
    probe_bubblewrap_early()
    if (received := receive_job()) is None:
        sys.exit()
    if spooled := SpooledJob.read(received[0]):
        os.environ.update(spooled.env)
    return received


def main(argv: list[str]) -> NoReturn:
    """Run a queued job, then become the next job's verifier. It is given two locks."""
    job_id, locks = _stand_by() if argv == [STANDBY] else (argv[0], list(map(int, argv[1:])))
    job_lock, slot_lock = locks
    for lock in locks:
        os.set_inheritable(lock, False)
    queued, spooled = read_queue().get(job_id), SpooledJob.read(job_id)
    slot = Slot((queued and queued.slot) or 0, slot_lock)
    turn, requeue = Turn(job_id, job_lock, slot, foreground=False), False
    writers: list[ProgressWriter] = []
    try:
        if queued and spooled:
            job = Job.from_json(spooled.job)
            for tree, gates in queued.trees.items():
                writers.append(ProgressWriter(job.run_dir, tree, list(gates), queued.queued_at))
                writers[-1].job_id, writers[-1].guard = job_id, turn.owns_progress
                writers[-1].write()
            verifier = Verifier(job, turn=turn, has_something_to_cache=queued.fills_cache)
            verifier.work(writers, fill_cache=True)
    except JobRequeuedError:
        requeue = True
    except JobCancelledError:
        pass
    except Exception:  # Its gates read as interrupted, and the other jobs must still run.
        traceback.print_exc()
    for writer in writers:
        writer.release()
    turn.leave(requeue=requeue)
    os._exit(0)  # Its slot is free, so it must not linger while Python shuts down.
