"""Records a review that sends work back: in the journal, and in the reviewer's own notes."""

import time
from dataclasses import asdict

from deck.assess.notes import Notes
from deck.assess.survey import Survey
from deck.core.comments import Comment
from deck.core.diagnostics import error
from deck.core.journal import Event
from deck.core.merging import Assessment
from deck.core.runs import Feedback


def record(
    survey: Survey,
    run_id: str,
    assessment: Assessment | None,
    message: str,
    comments: tuple[Comment, ...],
    by: str | None,
) -> Feedback:
    """The run's open gaps go with it. Raises DeckError."""
    if not (message or comments):
        raise error("bad_value", run_id, "Tell the agent what to change.")
    _, run_dir = survey.own(run_id)
    head = assessment.candidate.head if assessment else None
    gaps = [gap.message for gap in survey.detail(run_id).gaps if gap.is_open]
    fields = {"message": message, "head": head, "by": by, "gaps": gaps}
    run = run_dir.append(Event("sent_back", {**fields, "comments": list(map(asdict, comments))}))
    said = Feedback(message, time.time(), head, by, gaps, comments)
    Notes(run_dir).record_send_back(said, run.request.number if run.request else 0)
    return said
