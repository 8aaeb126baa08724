"""Finds a review's lines in a pull request, which counts them in its head and its merge base."""

from collections.abc import Sequence

from deck.core.comments import LONGEST_QUOTE, Comment
from deck.core.github.records import LineComment
from deck.core.merging import Candidate
from deck.git.blobs import text_at
from deck.git.command import Git
from deck.git.replay import entries_at


def as_review(
    git: Git, candidate: Candidate, message: str, comments: Sequence[Comment]
) -> tuple[str, list[LineComment]]:
    """The body, and the comments on lines. One whose line is gone is quoted in the body."""
    paragraphs, placed = [message] if message else [], []
    for comment in comments:
        if line := _line_of(git, candidate, comment):
            placed.append(LineComment(comment.path, line, comment.message, comment.side))
        else:
            paragraphs.append(f"{comment.caption}\n{comment.message}")
    return "\n\n".join(paragraphs), placed


def _line_of(git: Git, candidate: Candidate, comment: Comment) -> int | None:
    commit = candidate.head
    if commit and candidate.base and comment.side == "old":
        commit = git.attempt("merge-base", candidate.base, commit).text
    if not (commit and candidate.base):
        return None
    if (entry := entries_at(git, commit, [comment.path]).get(comment.path)) is None:
        return None
    if entry[1] == comment.blob:
        return comment.line
    lines = enumerate(text_at(git, commit, comment.path).split("\n"), start=1)
    found = [n for n, text in lines if text[:LONGEST_QUOTE] == comment.quote.removesuffix("\r")]
    return found[0] if len(found) == 1 and comment.is_telling else None
