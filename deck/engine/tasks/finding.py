"""Finds a task's run by reading journals, so that a task's id never becomes a path."""

import os
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from deck.core.diagnostics import DeckError, error
from deck.core.journal import parse_event
from deck.core.tasks.records import SNAPSHOT
from deck.store import files
from deck.store.journal import JOURNAL
from deck.store.workspace import RUNS, Workspace


class Found(NamedTuple):
    run_id: str
    task_id: str
    procedure: object
    determinism: object


def tasks_in(workspace: Workspace) -> Iterator[Found]:
    """Oldest first. Should two runs hold one id, the older has it."""
    top, taken = workspace.common_dir, set()
    for run_id in files.names(top, *RUNS):
        if run_id.startswith("."):  # It is still being made.
            continue
        try:
            found = _task_of(top, run_id, os.lstat(top.joinpath(*RUNS, run_id, JOURNAL)).st_ino)
        except (OSError, ValueError, DeckError):
            continue
        if found and found.task_id not in taken:
            taken.add(found.task_id)
            yield found


def run_of(workspace: Workspace, task_id: str) -> str | None:
    return next((each.run_id for each in tasks_in(workspace) if each.task_id == task_id), None)


def required_run(workspace: Workspace, task_id: str, place: str) -> str:
    if (run_id := run_of(workspace, task_id)) is None:
        message = f'No task has the id "{task_id[:200]}".'
        raise error("unknown_task", place, message, "list_pending_tasks gives the ids.")
    return run_id


@lru_cache(maxsize=20_000)
def _task_of(top: Path, run_id: str, _inode: int) -> Found | None:
    """A journal's first line never changes."""
    with open(files.open_regular(top, *RUNS, run_id, JOURNAL), "rb") as journal:
        first = parse_event(journal.readline(files.MAX_BYTES))
    snapshot = first and first.mapping("params").get(SNAPSHOT)
    if not isinstance(snapshot, Mapping) or not isinstance(name := snapshot.get("task_id"), str):
        return None
    return Found(run_id, name, snapshot.get("procedure"), snapshot.get("determinism"))
