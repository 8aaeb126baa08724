"""`python -m benchmarks.writer RUNS RATE SECONDS`: agents that append to the open requests."""

import itertools
import json
import sys
import time
from pathlib import Path

from deck.core.journal import Event
from deck.store.journal import RunDir


def requests_in(runs):
    """The open ones, the newest first."""
    newest = sorted((path for path in runs.iterdir() if path.name[0] != "."), reverse=True)[:200]
    summaries = (json.loads((path / "run.json").read_bytes()) for path in newest)
    names = (each["runId"] for each in summaries if (each["branch"] or "").startswith("open-"))
    return [RunDir(runs, (name,)) for name in names]


def retitle(run_dir, title):
    with run_dir.editing() as edit:
        asked = next(e for e in reversed(edit.run.events) if e.type == "merge_requested")
        edit.add(Event("merge_requested", {**asked.fields, "title": title}))


def main(runs, rate, seconds):
    requests, began = requests_in(Path(runs)), time.monotonic()
    turns = itertools.product(range(1, rate * seconds // len(requests) + 1), enumerate(requests))
    for sent, (count, (number, run_dir)) in enumerate(turns):
        time.sleep(max(0, began + sent / rate - time.monotonic()))
        retitle(run_dir, f"Request {number} event {count}")


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
