"""Removes a workspace's old runs that deck itself has found to be finished."""

import contextlib
import os
from dataclasses import replace
from pathlib import Path

from deck.assess.assessment import run_trailer
from deck.assess.survey import Survey
from deck.core.diagnostics import DeckError, Diagnostic
from deck.core.journal import Run
from deck.core.pruning import relied_on
from deck.core.risks import holds_only_denials
from deck.core.runs import Summary
from deck.setup.newer import newer_in_run
from deck.setup.prune.broom import Broom, Removed, is_at_work, remove, size_of
from deck.setup.prune.refs import prune_refs
from deck.store import files
from deck.store.journal import RunDir
from deck.store.source import Source
from deck.store.workspace import RUNS, Workspace

_GOING = ".pruned-"  # No reader lists it, so a run is never seen half removed.


def prune_runs(workspace: Workspace, broom: Broom) -> set[Path]:
    """Gives the folders of the runs that went."""
    top, gone = workspace.common_dir, set[Path]()
    if not workspace.owned:
        message = "Another user owns this workspace, so its runs were left alone."
        broom.problems.append(Diagnostic("view_only", str(top), message, severity="warning"))
        return gone
    if not (names := broom.names(top, *RUNS)):
        return gone
    survey = Survey(Source(workspace.root))
    survey.source.sweep()
    survey.try_read()
    finished = _finished(survey, names, broom)
    # Listed again, since judging takes a while and a new run may lean on an old one.
    others = [RunDir(top, (*RUNS, n)) for n in broom.names(top, *RUNS) if n not in finished]
    for run_id in sorted(relied_on(_open_among(others, survey), finished) if finished else ()):
        broom.kept[run_id] = "an open run relies on it"
        del finished[run_id]
    for run in finished.values():
        run_dir = RunDir(top, (*RUNS, run.run_id))
        with broom.trying(run_dir.path):
            if _take_away(run_dir, run, broom):
                gone.add(run_dir.path)
                prune_refs(survey, workspace, run, broom)
    for name in files.names(top, *RUNS):
        if name.startswith(_GOING):  # by a prune that was cut short
            broom.sweep("run", top, *RUNS, name)
    return gone


def _finished(survey: Survey, names: list[str], broom: Broom) -> dict[str, Run]:
    found: dict[str, Run] = {}
    forge = survey.reading.forge if survey.reading else None
    in_doubt = forge is None or forge.problem or any(alarm.blocks for alarm in forge.alarms)
    summaries = survey.source.summaries()
    for summary in filter(None, map(summaries.get, names)):
        run_id, run_dir = summary.run_id, survey.source.run_dir(summary.run_id)
        approval = forge.audit.by_run.get(run_trailer(run_id)) if forge else None
        changed = max(summary.updated_at or broom.before + 1, (approval and approval.at) or 0)
        if run_dir is None or changed > broom.before:
            continue
        if summary.is_request and in_doubt:
            broom.kept[run_id] = "the forge cannot be read, or has an alarm that blocks"
            continue
        with contextlib.suppress(DeckError):  # What cannot be read is not known to be finished.
            run = run_dir.read().run
            if not _has_ended(survey, summary):
                if run.finished:
                    broom.kept[run_id] = "only its own journal says that it has ended"
            elif is_at_work(run_dir.root, *run_dir.parts):
                broom.kept[run_id] = "a verifier is at work on it"
            elif newer := next(newer_in_run(run_dir), None):
                broom.kept[run_id] = "a later deck has written to it"
                broom.problems.append(replace(newer.diagnostic, severity="warning"))
            else:
                found[run_id] = run
    if (forge and forge.problem) or (forge is None and broom.kept):
        broom.problems += [replace(p, severity="warning") for p in [survey.problem] if p]
    return found


def _has_ended(survey: Survey, summary: Summary) -> bool:
    """By the forge, by a replay of its procedure, or by an abort. Raises DeckError."""
    if holds_only_denials(summary):
        return summary.archived
    row = survey.row(summary)[0]
    if row.waiting_on or row.need == "merged":
        return row.need == "merged"
    outlook = survey.look(summary.run_id)
    if outlook.course:
        return outlook.course.ending is not None
    return any(event.type == "aborted" for event in outlook.seen.run.events)


def _open_among(run_dirs: list[RunDir], survey: Survey) -> list[Run]:
    found, summaries = [], survey.source.summaries()
    for run_dir in run_dirs:
        with contextlib.suppress(DeckError):
            run, summary = run_dir.read().run, summaries.get(run_dir.run_id)
            try:
                ended = summary is not None and _has_ended(survey, summary)
            except DeckError:
                ended = False
            found += [] if ended else [run]
    return found


def _take_away(run_dir: RunDir, judged: Run, broom: Broom) -> bool:
    size, going = size_of(run_dir.path), _GOING + run_dir.run_id
    if not broom.dry_run:
        with run_dir.editing() as edit, files.folder(run_dir.root, *RUNS) as runs:
            if edit.run.events != judged.events or is_at_work(run_dir.root, *run_dir.parts):
                broom.kept[run_dir.run_id] = "it changed in the meantime"
                return False
            os.rename(run_dir.run_id, going, src_dir_fd=runs, dst_dir_fd=runs)
        remove(run_dir.root, *RUNS, going)
    broom.removed.append(Removed("run", run_dir.run_id, size, judged.task or ""))
    return True
