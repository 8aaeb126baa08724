"""The Conversation tab's entries: reviews, comments, replies and questions, oldest first."""

import time
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

from textual.content import Content

from deck.model.conversation import Answer, Question, Reply, Thread
from deck.model.detail import Detail
from deck.model.runs import Feedback
from deck.model.text import count
from deck.ui.views.text import (
    ACCENT,
    BLANK,
    MUTED,
    STRONG,
    WARN,
    left_and_right,
    line,
    short_hash,
    styled,
    wrapped,
)

# "addressed" is only the agent's claim, so it is never green.
STATUS_MARKS = {"open": "○ open", "addressed": "◇ addressed", "resolved": "✓ resolved"}
_STATUS_STYLES = {"open": WARN, "addressed": ACCENT, "resolved": MUTED}

# Every line of foreign text has one of these before it, so it cannot pass for a heading.
_REVIEWER_BAR, _AGENT_BAR = styled("  ┃ ", MUTED), styled("  > ", MUTED)
_INDENT = styled("  ")
_MAX_NAME_WIDTH = 28


class SignedAnswer(NamedTuple):
    """A signed answer to a step. The Decisions tab has the whole of it."""

    action: str
    by: str | None


@dataclass(frozen=True)
class ConversationEntry:
    """One selectable part of the conversation. A review's comments are entries of their own."""

    key: Hashable  # stays the same while the conversation grows
    item: Feedback | SignedAnswer | Thread | Reply | Question
    at: float | None  # of its latest part, such as the last reply to a comment
    is_closed: bool = False  # a question that has no answer, on a run that has ended


def reviews_of(detail: Detail) -> list[Feedback]:
    """Return the run's reviews, without the signed answers that the agent also gets as feedback."""
    signed = _signed_actions(detail)
    return [each for each in detail.feedback if (each.at, each.by) not in signed]


def open_questions(detail: Detail) -> list[Question]:
    """Return the plain questions that can still be answered, oldest first."""
    questions = detail.conversation.questions if detail.summary.waiting_on else ()
    return [each for each in questions if each.answer is None]


def is_only_question(detail: Detail) -> bool:
    """Return whether the run was started only to ask a plain question."""
    run = detail.summary
    return bool(detail.conversation.questions) and not (run.procedure or run.is_request)


def badge(detail: Detail) -> str:
    """Return the number of unresolved comments and open questions, or nothing for none."""
    unresolved = detail.conversation.comments.keys() - detail.conversation.resolved
    return str(len(unresolved) + len(open_questions(detail)) or "")


def entries_of(detail: Detail) -> list[ConversationEntry]:
    """Return the conversation's entries in order. A reply to a comment is part of its thread."""
    conversation, signed = detail.conversation, _signed_actions(detail)
    comments, ended = conversation.comments, not detail.summary.waiting_on
    seen: dict[Hashable, int] = defaultdict(int)
    entries: list[ConversationEntry] = []

    def add(name: Hashable, entry: ConversationEntry) -> None:
        seen[name] += 1
        entries.append(replace(entry, key=(name, seen[name])))

    for item in conversation.entries:
        entry = ConversationEntry(None, item, item.at)
        if isinstance(item, Question):
            at = item.answer.at if item.answer else item.at
            add(("question", item.id), replace(entry, at=at, is_closed=ended and not item.answer))
        elif isinstance(item, Reply):
            if item.comment_id not in comments:
                add("reply", entry)
        elif action := signed.get((item.at, item.by)):
            add("signed", replace(entry, item=SignedAnswer(action, item.by)))
        else:
            add("review", entry)
            for thread in map(conversation.thread, item.comments):
                at = thread.replies[-1].at if thread.replies else item.at
                add(thread.comment.id, replace(entry, item=thread, at=at))
    return entries


def entry_lines(entry: ConversationEntry, width: int) -> list[Content]:
    """Return an entry's lines."""
    match entry.item:
        case Feedback() as review:
            return _review(review, width)
        case SignedAnswer(action, by):
            head = line(styled("✓ signed", MUTED), _name(by), styled(action, STRONG), gap="  ")
            return [_dated(line(head, styled("  see Decisions", MUTED)), entry.at, width)]
        case Thread() as thread:
            return [line(_INDENT, row) for row in _thread(thread, width - _INDENT.cell_length)]
        case Reply() as reply:
            return _reply(reply, width)
        case Question() as question:
            return _question(question, width, is_closed=entry.is_closed)


def status_mark(status: str) -> Content:
    """Return a comment's status as a glyph and a word."""
    return styled(STATUS_MARKS[status], _STATUS_STYLES[status])


def choices_are_numbered(question: Question) -> bool:
    """Return whether digits pick the choices. They do not if a choice is itself a number."""
    return not any(each.strip().isdecimal() for each in question.choices)


def choice_marks(question: Question) -> list[str]:
    """Return the digit or the bullet that goes before each choice."""
    numbered = choices_are_numbered(question)
    return [str(at) if numbered else "·" for at, _ in enumerate(question.choices, 1)]


def answer_author(answer: Answer) -> str:
    """Return who answered. An agent can write the journal, so only the user's notes say "you"."""
    if answer.is_own:
        return "you answered"
    return f"answer recorded in the journal{f', under the name {answer.by}' if answer.by else ''}"


def quoted(text: str, width: int, bar: Content, style: str = "") -> list[Content]:
    """Wrap text, with `bar` before every line. Empty text has no lines."""
    rows = wrapped(text, width - bar.cell_length, style) if text else []
    return [line(bar, row) for row in rows]


def _signed_actions(detail: Detail) -> dict[tuple[float | None, str | None], str]:
    return {(each.at, each.reviewer): each.action for each in detail.decisions if each.reviewer}


def _review(review: Feedback, width: int) -> list[Content]:
    kind = "notes" if review.is_note else "sent back" if review.head else "message"
    head = line(
        styled(f"← {kind}", MUTED if review.is_note else f"bold {WARN}"),
        _name(review.by),
        styled(f"at {short_hash(review.head)}", MUTED) if review.head else BLANK,
        styled(count(len(review.comments), "comment"), MUTED) if review.comments else BLANK,
        styled(f"with {count(len(review.gaps), 'open gap')}", MUTED) if review.gaps else BLANK,
        gap="  ",
    )
    return [_dated(head, review.at, width), *quoted(review.message, width, _REVIEWER_BAR)]


def _thread(thread: Thread, width: int) -> list[Content]:
    comment, style = thread.comment, MUTED if thread.resolved else ""
    mark, place = status_mark(thread.status), styled(comment.where, style or STRONG)
    if (excess := mark.cell_length + 2 + place.cell_length - width) > 0:
        place = line(styled("…", MUTED), place[excess + 1 :])  # The file's name and line are last.
    quote = comment.extent if comment.scope == "file" else comment.quote.strip()
    rows = [line(mark, place, gap="  "), *([styled(f"  │ {quote}", MUTED)] if quote else [])]
    rows += quoted(comment.message, width, _REVIEWER_BAR, style)
    for reply in thread.replies:
        rows += [line(_INDENT, row) for row in _reply(reply, width - _INDENT.cell_length, style)]
    return rows


def _reply(reply: Reply, width: int, style: str = "") -> list[Content]:
    claim = styled("says that it is addressed", MUTED) if reply.addressed else BLANK
    head = line(styled("→ reply", style or f"bold {ACCENT}"), _name(reply.by), claim, gap="  ")
    return [_dated(head, reply.at, width), *quoted(reply.message, width, _AGENT_BAR, style)]


def _question(question: Question, width: int, *, is_closed: bool) -> list[Content]:
    answer = question.answer
    status = (
        styled("not answered", MUTED) if is_closed else BLANK if answer else status_mark("open")
    )
    head = line(styled("? question", f"bold {ACCENT}"), _name(question.by), status, gap="  ")
    rows = [_dated(head, question.at, width), *quoted(question.text, width, _AGENT_BAR)]
    for mark, choice in zip(choice_marks(question), question.choices, strict=True):
        lead = styled(f"{mark} ", ACCENT)
        text = wrapped(choice, width - _AGENT_BAR.cell_length, lead=lead)
        rows += [line(_AGENT_BAR, row) for row in text]
    if answer:
        author = styled(f"  ← {answer_author(answer)}", STRONG if answer.is_own else WARN)
        rows += [_dated(author, answer.at, width), *quoted(answer.message, width, _REVIEWER_BAR)]
    return rows


def _name(name: str | None) -> Content:
    return styled(name or "").truncate(_MAX_NAME_WIDTH, ellipsis=True)


def _dated(head: Content, at: float | None, width: int) -> Content:
    when = time.strftime("%b %d %H:%M", time.localtime(at)) if at else ""
    return left_and_right(head, styled(when, MUTED), width)
