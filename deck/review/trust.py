"""Gathers each run's record for the trust view."""

import threading
from collections.abc import Callable, Sequence

from deck.assess.notes import Notes
from deck.assess.outlook import Outlook
from deck.assess.survey import Survey
from deck.core.diagnostics import DeckError
from deck.core.runs import Summary
from deck.core.trust import Record, Trust, last_stated, tally


def gather(
    surveys: Sequence[Survey], progress: Callable[[int, int], None], cancel: threading.Event
) -> Trust:
    """Archived runs count too. `progress` gets how many runs are read, and of how many."""
    runs = [(each, run) for each in surveys for run in each.source.summaries().values()]
    records = []
    for done, (survey, run) in enumerate(runs):
        if cancel.is_set():
            break
        progress(done, len(runs))
        records.append(_record(survey, run))
    return tally(records)


def _record(survey: Survey, run: Summary) -> Record | None:
    if run.view_only or not run.needs_check or (run.is_request and survey.reading is None):
        return None
    try:
        project, run_dir = survey.own(run.run_id)
        outlook = survey.look(run.run_id)
        gaps, sent_back = Notes(run_dir).past()
    except DeckError:
        return None
    journal, course = outlook.seen.run, outlook.course
    agent = journal.events[0].text("agent") if journal.events else None
    if not agent and (head := _head(outlook)) and head.isalnum():
        agent = project.mirror.git.attempt("log", "-1", "--format=%an", head, "--").text
    return Record(
        agent=agent,
        mode=run.mode,
        procedure=run.procedure,
        need=outlook.row(run).need,
        gaps=gaps,
        sent_back=sent_back or bool(journal.feedback),
        confidence=last_stated(course.decisions) if course else None,
    )


def _head(outlook: Outlook) -> str | None:
    course, request = outlook.course, outlook.seen.run.request
    if request:
        return (outlook.assessment and outlook.assessment.candidate.head) or request.head
    latest = course and (course.result or course.round)
    return latest.head if latest else None
