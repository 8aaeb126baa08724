"""Gives a run to each open pull request that none of the workspace's runs stands for."""

import contextlib
import os
import shutil
import time

from deck.assess.github.forge import GitHub
from deck.assess.github.joining import join
from deck.assess.survey import Reading, Survey
from deck.core.describe import STOPPED_STATES
from deck.core.diagnostics import DeckError
from deck.core.github.records import Pull
from deck.core.journal import Event
from deck.store.journal import RunDir, holding
from deck.store.shadows import shadow_dir, shadow_place

_KEPT_SECONDS = 14 * 86_400  # after a pull request has ended


def follow_pulls(survey: Survey, *, poll: bool = False) -> set[str]:
    """Gives the ids of the runs that came, changed or went. The source must have been swept.

    `poll` is for a command, which has one turn to read them all in.
    """
    reading = survey.reading
    if reading is None or (github := reading.forge.github) is None:
        return set()
    if poll:
        github.poll(reading.forge.policy.protected, only_turn=True)
    place, rows = shadow_place(github.subject), github.view.rows
    survey.source.adopt(place)
    joined, present = _joined(survey, reading, github), set(place.names())
    with holding(place.root, "lock"):
        for number, row in rows.items():
            pull, run_dir = row.pull, shadow_dir(github.subject, f"pr-{number}")
            is_open = pull.state == "open"
            old = not is_open and time.time() - (pull.updated_at or 0) > _KEPT_SECONDS
            if number in joined or old:
                shutil.rmtree(run_dir.path, ignore_errors=True)
            elif is_open and (
                pull.target in reading.forge.policy.protected or run_dir.run_id in present
            ):
                _record(run_dir, pull, github)
            if old and number not in github.joins.values():
                github.forget(number)
    if not reading.forge.problem:
        wanted = (each.pull for each in rows.values() if each.pull.state == "open")
        heads = [each.head for each in wanted if each.target in reading.forge.policy.protected]
        with contextlib.suppress(DeckError):  # Each is tried again alone, when it is judged.
            reading.project.mirror.fetch(reading.forge.remote, filter(None, heads), strict=True)
    return survey.source.reread(present | set(place.names()), force=False)


def _joined(survey: Survey, reading: Reading, github: GitHub) -> set[int]:
    """A run that an agent has aborted or archived must not hide its open pull request."""
    numbers = set()
    for run_id, summary in survey.source.summaries().items():
        if not summary.is_request or summary.view_only or run_id.startswith("pr-"):
            continue
        number, stopped = github.joins.get(run_id), summary.state in STOPPED_STATES
        gone = stopped or summary.archived or run_id in reading.forge.audit.by_run
        if not gone and (run_dir := survey.source.run_dir(run_id)):
            with contextlib.suppress(DeckError):
                number = join(github, run_dir.read().run)
        if (row := github.view.rows.get(number or 0)) is None:
            continue
        if not stopped and not (gone and row.pull.state == "open"):
            numbers.add(row.pull.number)
    return numbers


def _record(run_dir: RunDir, pull: Pull, github: GitHub) -> None:
    what = {"branch": pull.branch, "target": pull.target, "head": pull.head}
    asked = Event("merge_requested", {**what, "title": pull.title})
    if os.path.lexists(run_dir.path):
        with contextlib.suppress(DeckError):  # It can be made again from GitHub.
            run = run_dir.read().run
            if run.request and not run.archived:
                if (run.request.head, run.request.target) != (pull.head, pull.target):
                    run_dir.append(asked)
                return
        shutil.rmtree(run_dir.path, ignore_errors=True)
    about = {"runId": run_dir.run_id, "repo": github.repo.name, "agent": pull.author}
    run_dir.start(Event("run_started", {**about, "pull": pull.number}), asked)
