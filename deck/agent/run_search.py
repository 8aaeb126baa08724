"""Finds earlier runs that are related to a task or to some files."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from deck.gaps.claims import matching_paths
from deck.git.remote import HEADS
from deck.model.diagnostics import DeckError
from deck.model.events import Run
from deck.procedures.conditions import format_value
from deck.procedures.state import string_list
from deck.runs.journal import JOURNAL, RunDir
from deck.storage import files
from deck.storage.paths import RUNS, WorkspaceDirs

_RECENT_RUNS = 500  # runs to search for related ones
_MAX_TEXT = 20_000
_STOP_WORDS = frozenset({"the", "and", "for", "with", "from", "that", "this", "into", "add", "fix"})


class IndexedRun(NamedTuple):
    """The searchable facts of one run, read from its journal."""

    run_id: str
    procedure: str | None
    task: str
    branch: str | None
    files: frozenset[str]
    text: str  # in lower case
    has_feedback: bool
    state: str  # as the journal last recorded it
    state_is_reliable: bool  # so the run need not be assessed
    has_ended: bool


class RunSearch:
    """Searches a workspace's runs. A journal is read again only if it has changed."""

    def __init__(self, dirs: WorkspaceDirs) -> None:
        self._common_dir = dirs.common_dir
        self._cache: dict[str, tuple[tuple[int, int], IndexedRun]] = {}

    def search(
        self, text: str = "", file: str = "", procedure: str = "", branch: str = ""
    ) -> Iterator[IndexedRun]:
        """Yield the runs that contain every word, newest first. `file` may be a folder or glob."""
        words = text.lower().split()
        for indexed in self._indexed_runs():
            if procedure and indexed.procedure != procedure:
                continue
            if branch and indexed.branch != branch.removeprefix(HEADS):
                continue
            if file and not (
                matching_paths(indexed.files, [file])
                or matching_paths(indexed.files, [f"**/{file}"])
            ):
                continue
            if all(word in indexed.text for word in words):
                yield indexed

    def related(self, procedure: str, task: str, branch: object, paths: set[str]) -> list[str]:
        """Return up to five runs that share files, a branch or words. Feedback raises the rank."""
        words, scored = _words(task), []
        for indexed in islice(self._indexed_runs(), _RECENT_RUNS):
            score = 2 * min(len(paths & indexed.files), 3) + min(
                len(words & _words(indexed.task)), 4
            )
            score += 3 * (branch is not None and branch == indexed.branch)
            if score >= 2 or (score and indexed.procedure == procedure):
                scored.append((score + 2 * indexed.has_feedback, indexed.run_id))
        return [run_id for _, run_id in sorted(scored, reverse=True)[:5]]

    def _indexed_runs(self) -> Iterator[IndexedRun]:
        runs = self._common_dir.joinpath(*RUNS)
        for run_id in reversed(files.names(self._common_dir, *RUNS)):
            if run_id.startswith("."):  # It is still being created.
                continue
            try:
                found = os.lstat(f"{runs}/{run_id}/{JOURNAL}")
                stamp = (found.st_size, found.st_mtime_ns)
                if run_id not in self._cache or self._cache[run_id][0] != stamp:
                    run = RunDir(self._common_dir, (*RUNS, run_id)).read().run
                    self._cache[run_id] = stamp, _index_run(run)
            except (OSError, DeckError):
                continue
            yield self._cache[run_id][1]


def _index_run(run: Run) -> IndexedRun:
    branch = (
        run.request.branch
        if run.request
        else next(iter(string_list(run.params.get("branch"))), None)
    )
    paths = {path for event in run.events for path in string_list(event.fields.get("files"))}
    paths.update(string_list(run.params.get("paths")))
    values = [run.task, run.procedure, branch, *run.params.values()]
    for event in run.events:
        values += [event.fields.get(name) for name in ("message", "response", "rationale")]
        paths.update(_files_named(event.fields.get("response")))
    text = " ".join(format_value(each)[:4000] for each in values if each).lower()[:_MAX_TEXT]
    answered = bool(run.feedback) or any(event.type == "answered" for event in run.events)
    about = run.run_id, run.procedure, (run.task or "")[:4000], branch
    state = run.state, _has_reliable_state(run), run.finished or run.archived
    return IndexedRun(*about, frozenset(paths), text, answered, *state)


def _has_reliable_state(run: Run) -> bool:
    """Whether the state in the journal cannot have been changed by evidence or by the forge."""
    if run.request:
        return run.ended and run.state != "aborted"
    types = [event.type for event in run.events if event.type not in ("refused", "state_changed")]
    idle = types[-1] in ("run_started", "decided", "gates_settled") and len(run.events) > 1
    return idle or run.ended


def _files_named(value: object, depth: int = 4) -> Iterator[str]:
    """Yield the paths that a response gives under keys such as `file` and `paths`."""
    if isinstance(value, dict) and depth:
        for name, inner in value.items():
            named = name in ("file", "files", "path", "paths", "changed")
            yield from string_list(inner) if named else ()
            yield from _files_named(inner, depth - 1)
    elif isinstance(value, list) and depth:
        for inner in value:
            yield from _files_named(inner, depth - 1)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{3,}", text.lower())) - _STOP_WORDS
