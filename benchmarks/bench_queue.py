"""The real deck over 10,000 runs, of which 100 are active."""

import contextlib
import itertools
import json
import re
import shutil
import statistics
import subprocess
import sys
import time

import psutil

from benchmarks.driving import (
    COLS,
    PATIENCE,
    baseline,
    counted,
    load,
    loaded,
    press,
    selected,
    wander,
)
from benchmarks.launches import RUNS, crowded, deck_on, launches
from benchmarks.measure import Row, p95, ratio
from benchmarks.writer import requests_in, retitle
from deck.paths import state_dir
from tests.world import DECK

KEY_SECONDS, KEY_BYTES, WRITE_SECONDS = 0.016, 1000, 0.1
ROUNDS, KEYS, WRITES = 15, 200, 60
IDLE_SECONDS = 60
RATE, STREAM_SECONDS = 200, 30
_AGE = re.compile(r" +(now|\d+[mhd]|\d+ (min|h))\b *")


def run(folder):
    yield from measure(crowded())


def measure(crowd):
    with baseline("empty") as terminal:  # This compiles Textual, if nothing has.
        terminal.wait_for("ready", 60)
    peak = yield from _first_launch(crowd)
    yield from _later_launches(crowd, peak)
    yield _status(crowd)
    yield _keys("… while loading, later launches", _while_loading(crowd))
    with deck_on(crowd) as terminal:
        terminal.wait_until(loaded, PATIENCE)
        yield _idle(terminal)
        yield from _cursor(terminal)
        yield _writes(terminal, crowd)
        yield from _stream(terminal, crowd)
        terminal.hang_up()
        began = time.perf_counter()
        assert terminal.wait_exit(60) is not None
        seconds = time.perf_counter() - began
        yield Row("Hang-up to exit", [seconds], "at most 1 s", seconds <= 1)


def _first_launch(crowd):
    """With no index. The forge's history has been audited, as it is with each merge."""
    shutil.rmtree(state_dir("index"))
    with deck_on(crowd) as terminal:
        began = time.perf_counter()
        first = terminal.wait_until(selected, 60)
        presses = wander(terminal, lambda n: n < KEYS and not loaded(terminal.text()))
        terminal.wait_until(loaded, PATIENCE)
        seconds = time.perf_counter() - began
        assert counted(terminal.text()) == RUNS, terminal.text()
        time.sleep(2)  # It saves its index.
        peak = terminal.rss_mb()
    yield Row("First launch, to first rows", [first], load())
    yield Row("First launch, to every run checked", [seconds])
    yield _keys("Cursor key while loading, first launch", presses)
    return peak


def _later_launches(crowd, peak):
    found = launches(crowd, RUNS, ROUNDS)
    yield Row("The floor", found["floor"], load())
    yield Row("DataTable baseline, to its rows", found["table"])
    slower = ratio(found["first"], found["floor"])
    yield Row("Launch to first rows", found["first"], f"{slower:.2f}x the floor", slower <= 1.6)
    slower = ratio(found["counted"], found["floor"])
    faster = ratio(found["table"], found["counted"])
    note = f"{slower:.2f}x the floor, {faster:.2f}x faster than the DataTable"
    yield Row("Launch to all runs counted", found["counted"], note, slower <= 3 and faster >= 3)
    yield Row("Launch to every run checked", found["checked"])
    floor = statistics.median(found["floor memory"])
    for name, used in (("Memory", max(found["memory"])), ("… after a first launch", peak)):
        note = f"{used:.0f} MB, {used / floor:.2f}x the floor's {floor:.0f} MB"
        yield Row(name, [], note, used <= 2.5 * floor)


def _status(crowd):
    began = time.perf_counter()
    listed = subprocess.check_output([*DECK, "status", "--json"], cwd=crowd.world.workspace.path)
    seconds = time.perf_counter() - began
    runs = json.loads(listed)["runs"]
    merged = sum(run["state"] == "merged" for run in runs)
    active = sum(bool(run["waitingOn"]) for run in runs)
    return Row(
        "`deck status`", [seconds], f"{len(runs):,} runs, {merged:,} merged, {active} active"
    )


def _while_loading(crowd):
    presses = []
    for _ in range(3):
        with deck_on(crowd) as terminal:
            terminal.wait_until(selected, 60)
            presses += wander(terminal, lambda n: n < KEYS // 3 and not loaded(terminal.text()))
    return presses


def _keys(name, presses):
    seconds = [each for each, _ in presses]
    return Row(name, seconds, f"p95 at most 16 ms, {load()}", p95(seconds) <= KEY_SECONDS)


def _cursor(terminal):
    presses = wander(terminal, lambda n: n < KEYS)
    yield _keys("Cursor key to screen", presses)
    size = p95([size for _, size in presses])
    yield Row("… bytes for the queue", [], f"{size:,} at p95", size < KEY_BYTES)
    for _ in range(40):
        press(terminal, "j")
    start = terminal.bytes_read
    scrolled = [press(terminal, "j") for _ in range(40)]
    each = (terminal.bytes_read - start) // len(scrolled)
    yield _keys("… when the queue scrolls", scrolled)
    size = p95([size for _, size in scrolled])
    note = f"{size:,} at p95; {each:,} a key with the detail"
    yield Row("… bytes for the queue", [], note, size < KEY_BYTES)
    press(terminal, "g")


def _idle(terminal):
    terminal.settle(2, 60)
    process, stray = psutil.Process(terminal.pid), 0
    before, start = sum(process.cpu_times()[:4]), terminal.bytes_read  # with its children
    for _ in range(IDLE_SECONDS):
        was, read = terminal.text(), terminal.bytes_read
        time.sleep(1)
        terminal.settle(0.02)
        now = terminal.text()
        if now == was or _AGE.sub("", now) != _AGE.sub("", was):
            stray += terminal.bytes_read - read
    share = (sum(process.cpu_times()[:4]) - before) / IDLE_SECONDS
    aged = terminal.bytes_read - start - stray
    note = f"{share:.1%} of a core; {aged:,} bytes for ages, {stray:,} others"
    return Row(f"Idle for {IDLE_SECONDS} s", [], note, share < 0.02 and not stray)


def _writes(terminal, crowd):
    """A request's title changes, which deck shows only after judging the request again."""
    seconds = []
    in_view = itertools.cycle(requests_in(crowd.runs)[:20])
    for number, run_dir in zip(range(WRITES), in_view, strict=False):
        time.sleep(0.2)
        terminal.mark()
        retitle(run_dir, f"Written as {number}.")
        seconds.append(terminal.wait_for(f"Written as {number}.", 60))
    note = f"p95 at most 100 ms, {load()}"
    return Row("File written to screen", seconds, note, p95(seconds) <= WRITE_SECONDS)


def _stream(terminal, crowd):
    requests = len(requests_in(crowd.runs))
    command = [sys.executable, "-m", "benchmarks.writer", crowd.runs, RATE, STREAM_SECONDS]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as writer:
        presses = wander(terminal, lambda _: writer.poll() is None)
        rate = float(writer.stdout.read())
    last = f"event {RATE * STREAM_SECONDS // requests}"
    terminal.resize(COLS, requests + 20)
    terminal.send("g")

    def shown(screen):
        return len(set(re.findall(rf"^│.{{13}}Request (\d+) {last}\b", screen, re.MULTILINE)))

    with contextlib.suppress(TimeoutError):
        terminal.wait_until(lambda screen: shown(screen) == requests, 30)
    found = shown(terminal.text())
    note = f"{rate:.0f} a second; {found} of {requests} rows show their last event"
    yield Row(f"{RATE} events a second", [], note, found == requests and rate >= RATE * 0.95)
    yield _keys("… cursor key meanwhile", presses)
