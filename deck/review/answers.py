"""A reviewer steers a run. What grants is signed; what only stops is not."""

from deck.assess.moves import moving
from deck.assess.survey import Survey
from deck.core.diagnostics import error
from deck.core.grounding import steering
from deck.core.journal import Event
from deck.core.procedures import responses
from deck.core.procedures.course import ANSWER_NAMESPACE, Course
from deck.core.procedures.options import reviewer_options
from deck.core.risks import holds_only_denials
from deck.review.landing import reviewer_of
from deck.review.signing import Signer, cancelled


def answer(
    survey: Survey, run_id: str, mark: str, action: str, response: object, signer: Signer
) -> None:
    """Answer the step that was on screen, or nothing. Raises DeckError."""
    forge = survey.read().forge
    reviewer_of(forge, signer.key)
    course = _unmoved(survey.look(run_id).course, mark)
    option = responses.chosen(reviewer_options(course), action, course.shown_state)
    response = responses.accepted(option, response)
    steering.after(course, action, response)  # A plan refuses before the key is asked for.
    signature = signer.sign(course.statement(action, response), ANSWER_NAMESPACE)
    if signer.prompts.cancel.is_set():
        raise cancelled()
    with moving(survey, run_id) as moves:
        _unmoved(moves.course, mark)
        fields = {"action": action, "response": response, "signature": signature}
        if not moves.add(Event("answered", fields)):
            message = "The signature could not be checked, so nothing was recorded."
            raise error("signing_failed", signer.key, message, "Run `deck doctor`.")


def pause(survey: Survey, run_id: str) -> None:
    with moving(survey, run_id) as moves:
        _check_open(moves.course)
        if not moves.add(Event("paused")):
            raise error("run_paused", run_id, "This run is already paused.")


def abort(survey: Survey, run_id: str, reason: str, by: str | None) -> None:
    with moving(survey, run_id) as moves:
        _check_open(moves.course)
        if reason:
            moves.add(Event("sent_back", {"message": reason, "by": by}))
        moves.add(Event("aborted"))


def archive(survey: Survey, run_id: str) -> None:
    _, run_dir = survey.own(run_id)
    summary = survey.detail(run_id).summary
    if summary.waiting_on and not holds_only_denials(summary):
        raise error("run_open", run_id, "This run is still open.", "Abort it first.")
    run_dir.append(Event("archived"))


def _unmoved(course: Course | None, mark: str) -> Course:
    if course is None:
        raise error("no_procedure", "", "This run follows no procedure, so it has no question.")
    if course.mark == mark:
        return course
    last = course.decisions[-1] if course.decisions else None
    if last and course.ending != "aborted" and last.at == course.since:
        told = f"{last.reviewer or 'The agent'} answered first, with {last.action}."
    elif course.ending:
        told = f"The run has ended as {course.shown_state}, and its question with it."
    else:
        told = "The run has moved on while you were reading."
    raise error("step_passed", "", told, "Your answer was not used.")


def _check_open(course: Course) -> None:
    if course.ending:
        raise error("run_closed", course.run_id, f"This run has ended as {course.shown_state}.")
