"""The two writes that can land a pull request. Each is pinned to the head that was read."""

from dataclasses import replace

from deck.github.api.client import GitHubClient
from deck.github.api.merge_results import background_result
from deck.github.api.pull_writes import is_own
from deck.github.api.replies import ApiReply, GitHubError, commit, failed, flag
from deck.github.api.token import Token
from deck.github.markers import as_code_block
from deck.github.pull_rules import safety_blockers
from deck.github.records import MergeResult, is_commit
from deck.model.diagnostics import error
from deck.model.forge import Method
from deck.model.merge import Blocker, PullRequest


def approve(client: GitHubClient, pull: PullRequest, note: str = "") -> bool:
    """Post an approving review. Return False, without posting, if the viewer is the author.

    Raises DeckError if approving is unsafe or the request fails.
    """
    if blocker := _unsafe_reason(pull):
        raise error(blocker.code, f"#{pull.number}", blocker.message)
    if is_own(client, pull):
        return False
    review = {"commit_id": pull.head, "event": "APPROVE", "body": as_code_block(note)}
    client.connection.write("POST", client.path("pulls", pull.number, "reviews"), review)
    return True


def merge(
    client: GitHubClient,
    pull: PullRequest,
    method: Method,
    *,
    queue: bool = False,
    commit_message: str = "",
) -> MergeResult:
    """Send the merge at most once, and never raise. If unsure, read its result; never resend it.

    GitHub cannot pin the base, and lets an administrator skip its rules. So assess the pull request
    from an uncached read first, and compare the result with what was signed. A merge queue and a
    rebase take no `commit_message`.
    """
    if blocker := _unsafe_reason(pull):
        return MergeResult("refused", blocker.message)
    path = client.path("pulls", pull.number, "merge-async" if queue else "merge")
    queue_options = {"merge_action": "merge_queue", "bypass_rules": False}
    body = {"sha": pull.head, **(queue_options if queue else {"merge_method": method})}
    if commit_message and not queue and method != "rebase":
        title, _, text = commit_message.partition("\n\n")
        body |= {"commit_title": title, "commit_message": text}
    try:
        reply = client.connection.send("PUT", path, body)
    except GitHubError as cause:
        summary, problem = cause.diagnostic.message, cause.diagnostic
        if cause.retry_at:
            return MergeResult("limited", problem.advice, retry_at=cause.retry_at, problem=problem)
        return MergeResult("unknown", summary, problem=problem)
    if queue and reply.status == 404:
        message = "This GitHub has no merge queue API, or hides it from this token."
        return MergeResult("refused", f"{message} Queue it on GitHub's own page.")
    result = _queue_result(reply, pull) if queue else _direct_result(reply)
    return result or _failure_result(client.connection.token, path, reply)


def _unsafe_reason(pull: PullRequest) -> Blocker | None:
    # GitHub treats an empty `sha` as no pin at all.
    return next(safety_blockers(pull if is_commit(pull.head) else replace(pull, head="")), None)


def _direct_result(reply: ApiReply) -> MergeResult | None:
    if reply.status == 200 and flag(reply.data, "merged") is True:
        return MergeResult("merged", reply.words, commit(reply.data, "sha"))
    return MergeResult("head_moved", reply.words) if reply.status == 409 else None


def _queue_result(reply: ApiReply, pull: PullRequest) -> MergeResult | None:
    """Parse a merge queue reply. Here 409 means a pending request, not a moved head."""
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


def _failure_result(token: Token, path: str, reply: ApiReply) -> MergeResult:
    problem = failed(token, path, reply).diagnostic
    if problem.code == "github_refused" and reply.status != 408:
        return MergeResult("refused", reply.words, problem=problem)
    if reply.status in (301, 307, 308, 401, 404):
        return MergeResult("refused", problem.advice, problem=problem)
    message = f"GitHub gave no clear answer (HTTP {reply.status})."
    return MergeResult("unknown", message, problem=problem)
