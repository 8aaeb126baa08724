"""The two writes that can land a pull request. Each is pinned to the head that was read."""

from dataclasses import replace

from deck.core.diagnostics import error
from deck.core.github.markdown import as_text
from deck.core.github.records import MergeResult, Pull, is_commit
from deck.core.github.verdict import unsafe_to_touch
from deck.core.merging import Blocker, Method
from deck.github.client import Client
from deck.github.outcomes import background_result
from deck.github.pulls import is_own
from deck.github.replies import GitHubError, Reply, failed
from deck.github.shapes import commit, flag
from deck.github.token import Token


def approve(client: Client, pull: Pull, note: str = "") -> bool:
    """Post an approving review. False where the viewer is the author. Raises DeckError."""
    if danger := _danger(pull):
        raise error(danger.code, f"#{pull.number}", danger.message)
    if is_own(client, pull):
        return False
    review = {"commit_id": pull.head, "event": "APPROVE", "body": as_text(note)}
    client.connection.write("POST", client.path("pulls", pull.number, "reviews"), review)
    return True


def merge(client: Client, pull: Pull, method: Method, *, queue: bool = False) -> MergeResult:
    """Send at most one request, and never raise. Follow it with `settle`, not with another.

    GitHub cannot pin the base, and lets an administrator skip its rules: judge first, from an
    uncached read, and compare the result with what was signed.
    """
    if danger := _danger(pull):
        return MergeResult("refused", danger.message)
    path = client.path("pulls", pull.number, "merge-async" if queue else "merge")
    how = {"merge_action": "merge_queue", "bypass_rules": False}
    body = {"sha": pull.head, **(how if queue else {"merge_method": method})}
    try:
        reply = client.connection.send("PUT", path, body)
    except GitHubError as cause:
        said, problem = cause.diagnostic.message, cause.diagnostic
        if cause.retry_at:
            return MergeResult("limited", problem.advice, retry_at=cause.retry_at, problem=problem)
        return MergeResult("unknown", said, problem=problem)
    if queue and reply.status == 404:
        message = "This GitHub has no call for its merge queue, or hides it from this token."
        return MergeResult("refused", f"{message} Queue it on GitHub's own page.")
    result = _queued(reply, pull) if queue else _merged(reply)
    return result or _failure(client.connection.token, path, reply)


def _danger(pull: Pull) -> Blocker | None:
    # GitHub takes an empty pin for none.
    return next(unsafe_to_touch(pull if is_commit(pull.head) else replace(pull, head="")), None)


def _merged(reply: Reply) -> MergeResult | None:
    if reply.status == 200 and flag(reply.data, "merged") is True:
        return MergeResult("merged", reply.words, commit(reply.data, "sha"))
    return MergeResult("head_moved", reply.words) if reply.status == 409 else None


def _queued(reply: Reply, pull: Pull) -> MergeResult | None:
    """Here 409 does not mean that the head moved, but that a request is already pending."""
    if reply.status not in (200, 202, 409):
        return None
    result = background_result(reply)
    if reply.status == 409:
        expected = commit(reply.data, "details", "expected_head_sha")
        if expected is None:
            return MergeResult("unknown", reply.words, earlier=True)
        if expected != pull.head:
            message = f"A merge of another commit, {expected[:7]}, is already pending."
            return MergeResult("refused", f"{message} GitHub said: {reply.words}", earlier=True)
    return replace(result, earlier=reply.status != 202)


def _failure(token: Token, path: str, reply: Reply) -> MergeResult:
    problem = failed(token, path, reply).diagnostic
    if problem.code == "github_refused" and reply.status != 408:
        return MergeResult("refused", reply.words, problem=problem)
    if reply.status in (301, 307, 308, 401, 404):
        return MergeResult("refused", problem.advice, problem=problem)
    message = f"GitHub gave no clear answer (HTTP {reply.status})."
    return MergeResult("unknown", message, problem=problem)
