"""Reads one source's rows for `deck status`. The assessor is imported only if a run needs it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from deck.model.diagnostics import Diagnostic
from deck.model.runs import RunKey, Summary
from deck.sources.open_rows import OpenRowCache
from deck.sources.row_inputs import read_inputs
from deck.sources.source import Source, open_folder

if TYPE_CHECKING:
    from deck.model.merge import Assessment
    from deck.workspace.workspace import Workspace

_MAX_CACHE_SECONDS = 300  # A status bar then notices what no stamp shows, such as a broken program.


@dataclass
class ListedRows:
    """One source's rows, with what its forge reported."""

    rows: list[Summary] = field(default_factory=list)
    assessments: dict[RunKey, Assessment] = field(default_factory=dict)  # of the open requests
    forge_problems: list[Diagnostic] = field(default_factory=list)
    alarms: list[Diagnostic] = field(default_factory=list)
    alarm_count: int = 0


def open_listed_source(spec: str) -> Source:
    """Open a source that was named on the command line or in the config. Raises DeckError."""
    if ":" not in spec:
        return open_folder(spec)

    from deck.factory import open_source  # Another host or a forge needs slow imports.

    return open_source(spec)


def read_rows(source: Source, *, archived: bool, only_counts: bool) -> ListedRows:
    """Return a source's checked rows.

    With `only_counts`, open rows may come from the cache. The result may then lack finished rows,
    assessments and the alarms' text.
    """
    cached = OpenRowCache(source).load_current(_MAX_CACHE_SECONDS) if only_counts else None
    if cached is None:
        return _assessed_rows(source, archived=archived, only_counts=only_counts)
    unchecked = (each for each in source.summaries().values() if not each.needs_check)
    rows = [*(each.row for each in cached.rows.values()), *unchecked]
    return ListedRows(rows, alarm_count=cached.alarms)


def _assessed_rows(source: Source, *, archived: bool, only_counts: bool) -> ListedRows:
    """Check each run whose row cannot come from the cache, and write the cache."""
    from deck.factory import open_workspace
    from deck.stacks.collisions import find_collisions, with_collisions
    from deck.status.assessor import with_pull_details
    from deck.status.open_rows import OpenRowRecorder
    from deck.status.rows import check_row

    source.sweep()
    inputs, workspace, found = read_inputs(source), open_workspace(source), ListedRows()
    workspace.try_read()
    workspace.sync_pull_runs(poll=True)
    recorder = OpenRowRecorder(workspace, inputs)
    cached = recorder.reuse(_MAX_CACHE_SECONDS) if only_counts else {}
    listed = [each for each in source.summaries().values() if archived or not each.archived]
    for summary in listed:
        if summary.run_id in cached:
            found.rows.append(cached[summary.run_id].row)
            continue
        row, status = check_row(workspace, summary)
        recorder.add(summary, row, status)
        found.rows.append(with_pull_details(workspace, row))
        if row.waiting_on and status and status.assessment:
            found.assessments[row.key] = status.assessment
    recorder.save()
    if not only_counts:
        collisions = find_collisions(workspace).by_run
        found.rows = [with_collisions(row, collisions) for row in found.rows]
    found.forge_problems += filter(
        None, [workspace.problem_for(listed), *_pull_list_problems(workspace)]
    )
    found.alarms = _alarms(workspace)
    found.alarm_count = len(found.alarms)
    return found


def _pull_list_problems(workspace: Workspace) -> tuple[Diagnostic | None, ...]:
    """Return the reasons that the list may lack some of the forge's pull requests."""
    if pulls := workspace.pulls:
        return (pulls.unread,)
    forge = workspace.snapshot.forge if workspace.snapshot else None
    return forge.backend.setup_problems(forge.listing) if forge else ()


def _alarms(workspace: Workspace) -> list[Diagnostic]:
    forge = workspace.snapshot.forge if workspace.snapshot else None
    advice = "A reviewer can acknowledge it in the deck."
    return [
        Diagnostic(a.code, a.source, a.message, advice) for a in (forge.alarms if forge else ())
    ]
