"""Starts verifiers, and waits for them."""

import json
import os
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Sequence

from deck.core.diagnostics import DeckError, error, unknown_name
from deck.core.evidence import Findings
from deck.github.token import without_tokens
from deck.lock.rules import POLICY_PATH
from deck.paths import state_dir
from deck.store import files
from deck.store.config import load_config
from deck.store.journal import RunDir
from deck.store.workspace import Workspace
from deck.verify.findings import read_findings
from deck.verify.held import holding
from deck.verify.interpreter import python_argv
from deck.verify.job import Job
from deck.verify.progress import Beacon, is_running
from deck.verify.toolchains import outside_path

_MAX_CRASH_LOG = 1 << 20


def start(job: Job) -> None:
    """Start a verifier that outlives this process. Its progress can be read once this returns.

    Does nothing while a live one has this run and candidate. Raises DeckError.
    """
    beacons: list[Beacon] = []
    try:
        _claim(job, beacons)
        if beacons:
            _detach(job, beacons)
    except OSError as cause:
        raise files.explain(cause, state_dir(), writing=True) from None
    finally:
        for beacon in beacons:
            beacon.let_go()


def wait(run_dir: RunDir | None, trees: Sequence[str]) -> None:
    """Return when no live verifier of this user has any of these trees for this run."""
    while any(is_running(run_dir, tree) for tree in trees):
        time.sleep(0.05)


def verify_here(job: Job, announce: Callable[[str | None], None] = lambda _gate: None) -> Findings:
    """Do the job in this process. `announce` hears each gate's name as it starts; None is setup."""
    from deck.verify.verifier import Verifier

    beacons: list[Beacon] = []
    try:
        _claim(job, beacons)
        Verifier(job, announce).work(beacons)
    finally:
        for beacon in beacons:
            if beacon.locks:
                beacon.finish()
    return read_findings(job.run_dir, [task.tree for task in job.tasks])


def _claim(job: Job, beacons: list[Beacon]) -> None:
    """Add a locked progress file to `beacons` for each tree that no verifier has."""
    load_config()  # A mistake in it is told to the caller, which the verifier could not do.
    wanted: dict[str, list[str]] = {}
    for task in job.tasks:
        if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", task.tree):
            raise error("bad_value", job.mirror, f'"{task.tree}" is not the full id of a tree.')
        for gate in task.gates:
            if gate not in (known := job.policy.gates):
                raise DeckError(unknown_name("unknown_gate", POLICY_PATH, "gate", gate, known))
            if gate not in wanted.setdefault(task.tree, []):
                wanted[task.tree].append(gate)
    with holding(state_dir("progress") / "lock"):
        if wanted and is_running(job.run_dir, job.tasks[0].tree):
            return
        for tree, gates in wanted.items():
            if not is_running(job.run_dir, tree):
                beacons.append(Beacon(job.run_dir, tree, gates))
                beacons[-1].show()


def _detach(job: Job, beacons: list[Beacon]) -> None:
    handed = [[each.tree, each.waiting, each.started_at, each.locks] for each in beacons]
    locks = [lock for beacon in beacons for lock in beacon.locks]
    detach("deck.verify.verifier", [json.dumps(handed)], job.to_json(), locks, job.workspace)


def detach(
    module: str, arguments: list[str], stdin: str, locks: list[int], workspace: Workspace
) -> None:
    """Run a module's `main` in a process that inherits `locks`, and outlives this one."""
    crashes = state_dir() / "verifier.log"
    full = crashes.exists() and crashes.stat().st_size > _MAX_CRASH_LOG
    path = os.pathsep.join(map(str, outside_path(workspace)))
    with tempfile.TemporaryFile() as order, open(crashes, "wb" if full else "ab") as errors:
        order.write(stdin.encode())
        order.seek(0)
        process = subprocess.Popen(
            [*python_argv(module), *arguments],
            cwd="/",
            env={**without_tokens(os.environ), "PATH": path},
            stdin=order,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            pass_fds=locks,
            start_new_session=True,
        )
    # A deck that stays open all day must not collect zombies.
    threading.Thread(target=process.wait, daemon=True).start()
