"""Times how long a reviewer and an agent wait for deck to open or to answer.

`BENCH_MEASURES` selects some of `MEASURES`, as in `BENCH_MEASURES="button request"`.
"""

import functools
import json
import os
import resource
import shutil
import statistics
import subprocess
import time
from collections import defaultdict

import psutil

from benchmarks.driving import (
    DECK,
    TIMEOUT_SECONDS,
    baseline,
    counted,
    launch,
    load,
    loaded,
    selected,
)
from benchmarks.large_workspace import LargeWorkspace
from benchmarks.launches import MAX_FIRST_ROWS_RATIO, RUNS, deck_on, shared_workspace
from benchmarks.measure import Row, ratio
from deck.model.times import to_iso
from deck.storage.paths import state_dir
from tests.world import REVIEWER, World

ROUNDS = int(os.environ.get("BENCH_ROUNDS", 9))
OPEN, MERGES = 20, 1000
MAX_BUTTON_RATIO, MAX_SHORT_RATIO, MAX_REQUEST_RATIO = 3, 1, 3  # to the floor
MAX_FIRST_LAUNCH_SECONDS = 20
NOISE = 1.1  # allowed in "no slower"


def run(folder):
    wanted = os.environ.get("BENCH_MEASURES", "").split() or MEASURES
    if unknown := set(wanted).difference(MEASURES):
        raise SystemExit(f"No measure is named {min(unknown)}. Use any of: {', '.join(MEASURES)}.")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for name, measure in MEASURES.items():
        if name in wanted:
            yield from measure(folder)


def _button(folder):
    """Time a launch until the merge dialog has read the forge, and would sign."""
    large = _with_open_requests(folder)

    def to_button(*, press=True):
        with deck_on(large) as terminal:
            seconds = terminal.wait_for("m merge", 60)
            if press:
                terminal.send("m")
                seconds += terminal.wait_for(REVIEWER, 60)
            cpu = _cpu_seconds(terminal)
            terminal.wait_until(loaded, 60)
            terminal.settle()
        return seconds, cpu

    name = f"Launch to a working button, {OPEN} open"
    yield _against_floor(name, to_button, MAX_BUTTON_RATIO)[0]
    yield _against_floor("… with no cached row", _uncached(to_button), MAX_BUTTON_RATIO)[0]
    yield _against_floor("… only until `m` is offered", lambda: to_button(press=False))[0]


def _short(folder):
    large = _with_open_requests(folder)

    def short():
        seconds, cpu, printed = _command(large.world, "status", "--short")
        assert printed == f"{OPEN} need you\n", printed
        return seconds, cpu

    def after_one_change():
        newest = max(run for run in large.runs.iterdir() if b"Open request" in _journal(run))
        (newest / "artifacts/progress.txt").write_text(str(time.time()))
        return short()

    def with_fewer_cached_rows():
        yield _against_floor("… after one run has changed", after_one_change)[0]
        yield _against_floor("… with no cached row", _uncached(short))[0]

    name = f"`deck status --short`, {OPEN} open"
    row, before = _against_floor(name, short, MAX_SHORT_RATIO)
    yield row
    yield from with_fewer_cached_rows()
    large.add_merges(MERGES)
    row, after = _against_floor(f"… after {MERGES:,} merges", short, MAX_SHORT_RATIO)
    yield row
    yield Row("… no slower", [], f"{after / before:.2f}x the time", after <= before * NOISE)
    yield from with_fewer_cached_rows()


def _request(folder):
    world = World.create(folder / "request", gates={"test": {"run": "true"}})
    branches = (f"change-{number}" for number in range(ROUNDS + 2))

    def request():
        branch = next(branches)
        world.workspace.commit({f"{branch}.txt": "line\n"}, f"Work on {branch}", on=branch)
        seconds, _, printed = _command(world, "request", "--wait", branch)
        assert "pass" in printed, printed
        return seconds, None  # The verifier is detached, so its CPU time is not known here.

    name = "`deck request --wait` with a gate of `true`"
    yield _against_floor(name, request, MAX_REQUEST_RATIO)[0]


def _foreign(folder):
    world = World.create(folder / "foreign")
    for number in range(RUNS):
        (run_dir := world.workspace.path / ".deck/runs" / f"job-{number}").mkdir(parents=True)
        fields = {"runId": run_dir.name, "state": "completed", "task": f"Finished job {number}"}
        updated = to_iso(time.time() - 60 * (RUNS - number))
        (run_dir / "run.json").write_text(json.dumps(fields | {"updatedAt": updated}))

    def to_first_rows():
        with launch(DECK, cwd=world.workspace.path) as terminal:
            return terminal.wait_until(selected, 60), _cpu_seconds(terminal)

    name = f"First rows, {RUNS:,} runs of another tool"
    yield _against_floor(name, to_first_rows, MAX_FIRST_ROWS_RATIO)[0]


def _first_launch(folder):
    """Time a launch with no index. The forge's history is already audited, as after any merge."""
    large = shared_workspace()
    for kind in ("index", "rows"):
        shutil.rmtree(state_dir(kind))
    with deck_on(large) as terminal:
        seconds = terminal.wait_until(lambda s: loaded(s) and counted(s) == RUNS, TIMEOUT_SECONDS)
        note = f"{_cpu_seconds(terminal):.0f} CPU seconds, {load()}"
    name = f"First launch at {RUNS:,} runs, to every run checked"
    yield Row(name, [seconds], note, seconds <= MAX_FIRST_LAUNCH_SECONDS)


# In this order: `short` lands merges on the workspace of `button`, and `first` changes HOME.
MEASURES = {
    "button": _button,
    "short": _short,
    "request": _request,
    "foreign": _foreign,
    "first": _first_launch,
}


@functools.cache
def _with_open_requests(folder):
    large = LargeWorkspace(folder / "open")
    large.add_requests(OPEN)
    return large


def _against_floor(name, sample, limit=None):
    """Take samples in turn with the floor's launch. Return the row, and its ratio to the floor.

    `sample` returns seconds and CPU seconds. Two rounds fill the caches first, and are left out.
    """
    taken = defaultdict(list)
    for _ in range(2 + ROUNDS):
        with baseline("empty") as terminal:
            floor = terminal.wait_for("ready", 60), _cpu_seconds(terminal)
        names = ("floor", "floor CPU", "deck", "deck CPU")
        for each, value in zip(names, (*floor, *sample()), strict=True):
            taken[each].append(value)
    floor, floor_cpu, deck, deck_cpu = (values[2:] for values in taken.values())
    slower = ratio(deck, floor)
    cpu = f", {ratio(deck_cpu, floor_cpu):.2f}x its CPU time" if all(deck_cpu) else ""
    note = f"{slower:.2f}x the floor of {statistics.median(floor) * 1000:.0f} ms{cpu}, {load()}"
    return Row(name, deck, note, slower <= limit if limit else None), slower


def _uncached(sample):
    """Return a function that removes the cache of open rows, and then takes a sample."""

    def without_cache():
        shutil.rmtree(state_dir("rows"))
        return sample()

    return without_cache


def _journal(run_dir):
    return (run_dir / "events.ndjson").read_bytes()


def _command(world, *args):
    """Run a deck command, and return its seconds, CPU seconds and output."""
    cpu, began = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    printed = subprocess.check_output([DECK, *args], cwd=world.workspace.path, text=True)
    seconds = time.perf_counter() - began
    return seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu, printed


def _cpu_seconds(terminal):
    """Return the CPU time of a running program, with that of its children that have ended."""
    return sum(psutil.Process(terminal.pid).cpu_times()[:4])
