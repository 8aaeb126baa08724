"""The figures in docs/limits.md are the ones in the code."""

import re
from pathlib import Path

from deck.core import junit
from deck.core.plans import model as plans
from deck.core.procedures import responses, validators
from deck.core.tasks import snapshots
from deck.git import extent
from deck.lock import document
from deck.store import files, reader, records
from deck.store.ssh import ranges, source, wire
from deck.ui.viewer import log_file
from deck.verify import artifacts, process

PAGE = Path(__file__).parents[2] / "docs/limits.md"
UNITS = {"KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}
# By how each row begins.
LIMITS = {
    "Size of a policy": document.MAX_BYTES,
    "Nesting in one": document.MAX_DEPTH,
    "Values in one": document.MAX_VALUES,
    "A plan": plans.MAX_BYTES,
    "A response": responses.MAX_RESPONSE_BYTES,
    "A task's receipt": responses.MAX_RESPONSE_BYTES,
    "A task's snapshot": snapshots.MAX_SNAPSHOT,
    "A schema's pattern": validators.MAX_PATTERN,
    "Checking a value": validators.MAX_SECONDS,
    "Files in a change": extent.MAX_FILES,
    "Size of the changed": extent.MAX_BYTES,
    "A JUnit report": junit.MAX_REPORT_BYTES,
    "A gate's log": process.HEAD_BYTES + process.TAIL_BYTES,
    "Artifacts of": artifacts.MAX_BYTES,
    "A log or artifact": log_file.MOST_BYTES,
    "A journal": files.MAX_BYTES,
    "Another tool's": records.MAX_BYTES,
    "Files listed": reader.MAX_FILES,
    "A message from": wire.MAX_FRAME,
    "Runs on another": source.MAX_RUNS,
    "A log fetched": ranges.MOST_BYTES,
}


def test_the_page_states_the_limits_that_hold():
    rows = re.findall(r"^\| ([^|]+) \| ([\d,]+) ?(\w*) \|", PAGE.read_text("utf-8"), re.MULTILINE)
    stated = {
        start: int(figure.replace(",", "")) * UNITS.get(unit, 1)
        for what, figure, unit in rows
        for start in LIMITS
        if what.startswith(start)
    }
    assert stated == LIMITS
