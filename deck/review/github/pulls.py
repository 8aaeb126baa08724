"""A reviewer's acts on a pull request, short of merging it. Each raises DeckError to refuse."""

import contextlib
from pathlib import Path

from deck.assess.github.joining import number_of
from deck.assess.survey import Survey
from deck.core.diagnostics import DeckError, error
from deck.core.merging import Assessment, Candidate
from deck.core.runs import Feedback
from deck.git.keys import public_half
from deck.github import pulls
from deck.review.github.comments import as_review


def reread(survey: Survey, run_id: str) -> None:
    """Have the next judgement rest on what GitHub says now, with no cache."""
    github = (survey.reading or survey.read()).forge.github
    if github and (number := number_of(github, survey.own(run_id)[1])):
        github.reread(number)


def watch(survey: Survey, run_id: str) -> None:
    """The pull request on screen is read first, and at every poll."""
    github, run_dir = survey.github, survey.source.run_dir(run_id) if survey.github else None
    if github and run_dir and (number := number_of(github, run_dir)):
        github.watched = (number,)
        github.row(number, wanted=True)


def trust_own_key(survey: Survey, key: Path) -> None:
    """Where no policy lists reviewers, the keys that this user signs with count."""
    github = survey.github
    if github is None or survey.reading is None or survey.reading.forge.has_policy:
        return
    if (public := public_half(key)) not in github.ledger.notes("keys"):
        viewer = github.client().viewer()
        github.ledger.write_notes("keys", {public: viewer.login if viewer else "reviewer"})


def request_changes(survey: Survey, merge: Assessment | None, said: Feedback) -> None:
    github, view = survey.github, merge.pull if merge else None
    project = survey.project
    if not (github and project and merge and view) or view.record.state != "open":
        return
    try:
        review = as_review(project.mirror.git, merge.candidate, said.message, said.comments)
        pulls.request_changes(github.client(), view.record, *review)
    except DeckError as cause:
        text = f"It is sent back on this deck, but not on GitHub. {cause.diagnostic.advice}"
        raise error(cause.diagnostic.code, cause.diagnostic.path, text) from None
    with contextlib.suppress(DeckError):
        github.reread(view.record.number)


def mark_ready(survey: Survey, run_id: str, seen: Candidate) -> None:
    reread(survey, run_id)
    merge, github = survey.judge(run_id, survey.read()).assessment, survey.github
    pull = merge.pull.record if merge.pull else None
    if github is None or pull is None or pull.state != "open" or not pull.draft:
        raise error("not_a_draft", run_id, "This is not an open draft on GitHub.")
    if (pull.head, pull.target) != (seen.head, seen.target):
        raise error("candidate_moved", run_id, "It changed while you were reading.", "Look again.")
    pulls.mark_ready(github.client(), pull)
    with contextlib.suppress(DeckError):
        github.reread(pull.number)
