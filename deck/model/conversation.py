"""The conversation on a run: reviews, the agent's replies and questions, and their answers.

It only advises. Nothing in it is signed, and nothing in it can pass a step or allow a merge.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from deck.model.comments import Comment
from deck.model.digests import digest
from deck.model.runs import Feedback

MAX_MESSAGE_CHARS = 8_000
MAX_CHOICES, MAX_CHOICE_CHARS = 9, 200  # A digit picks a choice.
MAX_OPEN_QUESTIONS = 5  # on one run


@dataclass(frozen=True)
class Reply:
    """What the agent said about a review, or about one comment of it."""

    message: str
    at: float | None = None
    by: str | None = None
    comment_id: str | None = None
    addressed: bool = False  # the agent's claim that it has dealt with the comment


@dataclass(frozen=True)
class Answer:
    """A reviewer's answer to a plain question."""

    message: str
    at: float | None = None
    by: str | None = None
    is_own: bool = False  # this user's notes confirm that they wrote it


@dataclass(frozen=True)
class Question:
    """A plain question from the agent, with any choices that it suggests."""

    id: str
    text: str
    choices: tuple[str, ...] = ()
    at: float | None = None
    by: str | None = None
    answer: Answer | None = None


class Thread(NamedTuple):
    """A reviewer's comment, with the replies to it."""

    comment: Comment
    replies: tuple[Reply, ...] = ()
    resolved: bool = False

    @property
    def addressed(self) -> bool:
        return any(reply.addressed for reply in self.replies)

    @property
    def status(self) -> str:
        return "resolved" if self.resolved else "addressed" if self.addressed else "open"


@dataclass(frozen=True)
class Conversation:
    """Everything that the reviewers and the agent have said on one run."""

    reviews: tuple[Feedback, ...] = ()
    replies: tuple[Reply, ...] = ()
    questions: tuple[Question, ...] = ()
    resolved: frozenset[str] = frozenset()  # ids of comments
    decided_on_forge: frozenset[str] = frozenset()  # the forge says whether these are resolved

    @property
    def entries(self) -> list[Feedback | Reply | Question]:
        """The reviews, replies and questions, oldest first."""
        entries: list[Feedback | Reply | Question] = [*self.reviews, *self.replies, *self.questions]
        return sorted(entries, key=lambda each: each.at or 0)

    @property
    def comments(self) -> dict[str, Comment]:
        """The comments of all reviews, by id."""
        return {each.id: each for review in self.reviews for each in review.comments}

    @property
    def open_question(self) -> Question | None:
        """The oldest question that has no answer."""
        return next((each for each in self.questions if each.answer is None), None)

    def thread(self, comment: Comment) -> Thread:
        """Return a comment with its replies, and whether it is resolved."""
        comment_id = comment.id
        replies = tuple(each for each in self.replies if each.comment_id == comment_id)
        return Thread(comment, replies, comment_id in self.resolved)

    def open_threads(self, review: Feedback) -> Iterator[Thread]:
        """Yield the threads of a review that no reviewer has resolved."""
        return (each for each in map(self.thread, review.comments) if not each.resolved)

    def checked_against(self, own: "OwnRecord") -> "Conversation":
        """Return the conversation as the reviewer who has this record should see it.

        An agent can write the journal, so only the record resolves the reviewer's own comments.
        """
        questions = tuple(
            replace(each, answer=replace(each.answer, is_own=True))
            if each.answer and answer_key(each.id, each.answer.message) in own.answers
            else each
            for each in self.questions
        )
        resolved = (self.resolved - own.comments) | own.resolved
        resolved = (resolved - self.decided_on_forge) | (self.resolved & self.decided_on_forge)
        return replace(self, questions=questions, resolved=resolved)


class OwnRecord(NamedTuple):
    """What one reviewer's private notes say that they contributed to a conversation."""

    comments: frozenset[str] = frozenset()  # ids
    resolved: frozenset[str] = frozenset()  # ids
    answers: frozenset[str] = frozenset()  # from `answer_key`


def answer_key(question_id: str, message: str) -> str:
    """Return the key under which a reviewer's notes record an answer."""
    return digest([question_id, message])[:24]
