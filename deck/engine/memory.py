"""Finds earlier runs by text, file and procedure."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from deck.core.diagnostics import DeckError
from deck.core.gaps.results import matching
from deck.core.journal import Run
from deck.core.procedures.conditions import in_words
from deck.core.procedures.course import strings
from deck.store import files
from deck.store.journal import JOURNAL, RunDir
from deck.store.workspace import RUNS, Workspace

_RECENT = 500  # how far back a new run looks
_MAX_TEXT = 20_000
_COMMON = frozenset({"the", "and", "for", "with", "from", "that", "this", "into", "add", "fix"})


@dataclass(frozen=True)
class Trace:
    run_id: str
    procedure: str | None
    task: str
    branch: str | None
    files: frozenset[str]
    text: str  # in lower case
    has_feedback: bool
    state: str  # as the journal last recorded it
    settled: bool  # neither evidence nor the forge can have changed that since


class Memory:
    def __init__(self, workspace: Workspace) -> None:
        self._top = workspace.common_dir
        self._known: dict[str, tuple[tuple[int, int], Trace]] = {}

    def search(self, text: str = "", file: str = "", procedure: str = "") -> Iterator[Trace]:
        """Newest first. Every word must occur, and `file` may be a folder or a pattern."""
        words = text.lower().split()
        for trace in self._traces():
            if procedure and trace.procedure != procedure:
                continue
            if file and not (
                matching(trace.files, [file]) or matching(trace.files, [f"**/{file}"])
            ):
                continue
            if all(word in trace.text for word in words):
                yield trace

    def related(self, procedure: str, task: str, branch: object, paths: set[str]) -> list[str]:
        """The few runs that share files, a branch or a subject. Feedback counts in their favour."""
        words, scored = _words(task), []
        for trace in islice(self._traces(), _RECENT):
            score = 2 * min(len(paths & trace.files), 3) + min(len(words & _words(trace.task)), 4)
            score += 3 * (branch is not None and branch == trace.branch)
            if score >= 2 or (score and trace.procedure == procedure):
                scored.append((score + 2 * trace.has_feedback, trace.run_id))
        return [run_id for _, run_id in sorted(scored, reverse=True)[:5]]

    def _traces(self) -> Iterator[Trace]:
        runs = self._top.joinpath(*RUNS)
        for run_id in reversed(files.names(self._top, *RUNS)):
            if run_id.startswith("."):  # It is still being made.
                continue
            try:
                found = os.lstat(f"{runs}/{run_id}/{JOURNAL}")
                stamp = (found.st_size, found.st_mtime_ns)
                if run_id not in self._known or self._known[run_id][0] != stamp:
                    run = RunDir(self._top, (*RUNS, run_id)).read().run
                    self._known[run_id] = stamp, _trace(run)
            except (OSError, DeckError):
                continue
            yield self._known[run_id][1]


def _trace(run: Run) -> Trace:
    branch = (
        run.request.branch if run.request else next(iter(strings(run.params.get("branch"))), None)
    )
    paths = {path for event in run.events for path in strings(event.fields.get("files"))}
    paths.update(strings(run.params.get("paths")))
    said = [run.task, run.procedure, branch, *run.params.values()]
    for event in run.events:
        said += [event.fields.get(name) for name in ("message", "response", "rationale")]
        paths.update(_files_named(event.fields.get("response")))
    text = " ".join(in_words(each)[:4000] for each in said if each).lower()[:_MAX_TEXT]
    answered = bool(run.feedback) or any(event.type == "answered" for event in run.events)
    about = run.run_id, run.procedure, (run.task or "")[:4000], branch
    return Trace(*about, frozenset(paths), text, answered, run.state, _is_settled(run))


def _is_settled(run: Run) -> bool:
    if run.request:
        return run.ended and run.state != "aborted"
    moves = [event.type for event in run.events if event.type not in ("refused", "state_changed")]
    at_rest = moves[-1] in ("run_started", "decided", "gates_settled") and len(run.events) > 1
    return at_rest or run.ended


def _files_named(value: object, depth: int = 4) -> Iterator[str]:
    if isinstance(value, dict) and depth:
        for name, inner in value.items():
            named = name in ("file", "files", "path", "paths", "changed")
            yield from strings(inner) if named else ()
            yield from _files_named(inner, depth - 1)
    elif isinstance(value, list) and depth:
        for inner in value:
            yield from _files_named(inner, depth - 1)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{3,}", text.lower())) - _COMMON
