"""The crowded workspace that several benchmarks share, and the launches that they time on it."""

import atexit
import functools
import os
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.crowd import ACTIVE, Crowd
from benchmarks.driving import DECK, PATIENCE, baseline, counted, launch, loaded, selected

RUNS = int(os.environ.get("BENCH_RUNS", 10_000))


def crowded():
    """It is built once for all benchmarks, so it brings its own home."""
    folder, crowd = _built()
    os.environ["HOME"] = str(folder / "home")
    return crowd


@functools.cache
def _built():
    folder = Path(tempfile.mkdtemp(prefix="deck-bench-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    (folder / "home").mkdir()
    os.environ["HOME"] = str(folder / "home")
    crowd = Crowd(folder)
    crowd.add_finished(RUNS - ACTIVE)
    crowd.add_active()
    return folder, crowd


def deck_on(crowd):
    return launch(DECK, "--key", crowd.world.key.path, cwd=crowd.world.workspace.path)


def launches(crowd, total, rounds, *, table=True):
    """In turn, so that whatever else the machine does falls on all alike. Gives lists by name."""
    found = defaultdict(list)
    for _ in range(rounds):
        with baseline("empty") as terminal:
            found["floor"].append(terminal.wait_for("ready", 60))
            terminal.settle()
            found["floor memory"].append(terminal.rss_mb())
        with deck_on(crowd) as terminal:
            found["first"].append(terminal.wait_until(selected, 60))
            found["counted"].append(terminal.wait_until(lambda s: counted(s) == total, PATIENCE))
            found["checked"].append(terminal.wait_until(loaded, PATIENCE))
            found["memory"].append(terminal.rss_mb())
        if table:
            with baseline("table", crowd.runs) as terminal:
                found["table"].append(terminal.wait_for("Open triage", PATIENCE))
    return found
