"""Lists what an agent should hear about a run: reviews, answers, and that it is its turn."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from deck.model.conversation import Conversation, Question
from deck.model.detail import Detail
from deck.model.digests import digest
from deck.model.next_steps import with_next_step
from deck.model.runs import Feedback, QueueStatus
from deck.model.text import count, listed

NoticeKind = Literal["review", "answer", "turn", "collision", "ending"]
_MAX_LISTED = 5  # of blockers, and of failing tests


class Notice(NamedTuple):
    """One thing to tell an agent, once. Its text is untrusted."""

    kind: NoticeKind
    key: str  # the same whenever the same thing is listed
    text: str
    ends_wait: bool  # the agent can act on it now


def notices_of(detail: Detail, place: QueueStatus | None, step: int | None) -> tuple[Notice, ...]:
    """Return a run's notices, oldest first, whether or not the agent has had them.

    `place` is the run's status without regard to any open question.
    """
    conversation, row = detail.conversation, detail.summary
    agents_turn = (place or row).waiting_on == "agent"
    notices = []
    for entry in conversation.entries:
        if isinstance(entry, Feedback) and (entry.is_note or row.need != "merged"):
            key = _key("review", entry.at, entry.message, entry.head)
            ends_wait = agents_turn or _only_comments(detail, entry)
            notices.append(Notice("review", key, _review_text(conversation, entry), ends_wait))
        elif isinstance(entry, Question) and entry.answer:
            text = f"You asked: {entry.text[:300]}\nThe reviewer answered: {entry.answer.message}"
            notices.append(Notice("answer", _key("answer", entry.id), text, True))
    if place and agents_turn and place.need != "returned":
        head = detail.merge.candidate.head if detail.merge else None
        key = _key("turn", place.need, place.note, head, step)
        notices.append(Notice("turn", key, "\n".join(_turn_lines(detail, place)), True))
    for each in row.collisions[:_MAX_LISTED]:
        text = f"{each.message} Nothing is blocked, so you need not act now."
        notices.append(Notice("collision", _key("collision", each.run_id, each.files), text, False))
    if row.need == "stopped":
        text = f"The run has ended as {row.state}."
        if row.procedure is None and (question := conversation.open_question):
            text = f"You asked: {question.text[:300]}\nThat question is closed, with no answer."
        notices.append(Notice("ending", _key("stopped"), text, True))
    return tuple(notices)


def _only_comments(detail: Detail, review: Feedback) -> bool:
    """Whether a review on a pull request does not send its head back, and so changes no status."""
    merge = detail.merge
    return bool(merge and merge.pull and review.head != merge.candidate.head)


def _key(*parts: object) -> str:
    return digest(parts)[:16]


def _review_text(conversation: Conversation, review: Feedback) -> str:
    if review.is_note:
        lead = "The change is merged, and the reviewer left notes"
    else:
        lead = f"The reviewer sent {review.head[:7]} back" if review.head else "The reviewer says"
    lines = [f"{lead}: {review.message}" if review.message else f"{lead}."]
    for thread in conversation.open_threads(review):
        lines.append(f"Comment {thread.comment.id} on {thread.comment.caption}")
        lines += [f"  {line}" for line in thread.comment.message.splitlines()]
    return "\n".join([*lines, *(f"Open gap: {gap}" for gap in review.gaps)])


def _turn_lines(detail: Detail, place: QueueStatus) -> Iterator[str]:
    """Yield why it is the agent's turn: the blockers, the failing tests and the question."""
    from deck.agent.context.redaction import redacted_text  # Its package would slow every hook.

    yield f"It is your turn ({place.note})."
    for blocker in detail.merge.blockers[:_MAX_LISTED] if detail.merge else ():
        yield with_next_step(blocker, "agent")
    failures = [each for gate in detail.all_gates for each in gate.first_failures(_MAX_LISTED)]
    for each in failures[:_MAX_LISTED]:
        yield "  ".join(filter(None, ("Fails:", each.name, redacted_text(each.message, 200))))
    if (more := sum(len(gate.failed_tests) for gate in detail.all_gates) - _MAX_LISTED) > 0:
        yield f"The status lists {count(more, 'more failing test')}."
    if pending := detail.pending_decision:
        yield f"{pending.prompt} Choose from: {listed([e.action for e in detail.next_options], 8)}."
