"""Parses GitHub's JSON into records, tolerating the missing and null fields of real replies."""

from typing import Any

from deck.github.addresses import RepoName, repo_name
from deck.github.api.replies import at, commit, flag, items, number, text
from deck.github.records import (
    PullCheck,
    PullComment,
    PullReview,
    RepositoryInfo,
    ReviewThread,
    WorkflowRun,
)
from deck.model.comments import MAX_QUOTE_LENGTH, WHOLE_FILE, Comment
from deck.model.forge import Method
from deck.model.merge import PullRequest
from deck.model.times import parse_time

_METHOD_FLAGS: dict[Method, str] = {
    "merge": "allow_merge_commit",
    "squash": "allow_squash_merge",
    "rebase": "allow_rebase_merge",
}
_MAX_SUMMARY_LENGTH = 4000
GHOST = "ghost"  # GitHub's name for a deleted account


def repository(data: Any, requested: RepoName) -> RepositoryInfo:
    allowed = {method: flag(data, name) for method, name in _METHOD_FLAGS.items()}
    return RepositoryInfo(
        name=repo_name(text(data, "full_name")) or requested,
        default_branch=text(data, "default_branch"),
        archived=bool(flag(data, "archived")),
        methods=tuple(method for method, enabled in allowed.items() if enabled),
        unknown_methods=tuple(method for method, enabled in allowed.items() if enabled is None),
        can_push=flag(data, "permissions", "push"),
        is_admin=flag(data, "permissions", "admin"),
        is_maintainer=flag(data, "permissions", "maintain"),
    )


def pull(data: Any) -> PullRequest | None:
    if not (pull_number := number(data, "number")):
        return None
    state = "merged" if flag(data, "merged") or text(data, "merged_at") else text(data, "state")
    head_repo = text(data, "head", "repo", "full_name") or None
    return PullRequest(
        number=pull_number,
        head=commit(data, "head", "sha") or "",
        branch=text(data, "head", "ref"),
        target=text(data, "base", "ref"),
        state=state,
        title=text(data, "title"),
        body=text(data, "body"),
        author=text(data, "user", "login") or GHOST,
        labels=tuple(filter(None, (text(each, "name") for each in items(data, "labels")))),
        draft=bool(at(data, "draft")),
        head_repo=head_repo,
        from_fork=head_repo != text(data, "base", "repo", "full_name"),
        stacked=at(data, "stack") is not None,
        auto_merge=at(data, "auto_merge") is not None,
        mergeable=flag(data, "mergeable"),
        rebaseable=flag(data, "rebaseable"),
        merge_state=text(data, "mergeable_state") or "unknown",
        test_merge=commit(data, "merge_commit_sha") if state == "open" else None,
        merged_as=commit(data, "merge_commit_sha") if state == "merged" else None,
        merged_by=text(data, "merged_by", "login") or None,
        created_at=parse_time(at(data, "created_at")),
        updated_at=parse_time(at(data, "updated_at")),
        url=text(data, "html_url"),
        node_id=text(data, "node_id"),
    )


def status(data: Any) -> PullCheck:
    login = text(data, "creator", "login")
    return PullCheck(
        name=text(data, "context") or "(no name)",
        state=text(data, "state"),
        id=number(data, "id") or 0,
        kind="status",
        app=login.removesuffix("[bot]") if login.endswith("[bot]") else None,
        summary=text(data, "description")[:_MAX_SUMMARY_LENGTH],
        url=text(data, "target_url"),
    )


def check_run(data: Any) -> PullCheck:
    progress, app_id = text(data, "status"), number(data, "app", "id")
    start, end = (parse_time(at(data, name)) for name in ("started_at", "completed_at"))
    summary = "\n".join(filter(None, (text(data, "output", key) for key in ("title", "summary"))))
    return PullCheck(
        name=text(data, "name") or "(no name)",
        state=(text(data, "conclusion") or progress) if progress == "completed" else progress,
        id=number(data, "id") or 0,
        app=text(data, "app", "slug") or (f"app {app_id}" if app_id else "a deleted app"),
        app_id=app_id,
        suite=number(data, "check_suite", "id"),
        summary=summary[:_MAX_SUMMARY_LENGTH],
        url=text(data, "html_url") or text(data, "details_url"),
        seconds=end - start if start and end and end >= start else None,
    )


def workflow_run(data: Any) -> WorkflowRun | None:
    suite, workflow = number(data, "check_suite_id"), number(data, "workflow_id")
    if not (suite and workflow):
        return None
    head = text(data, "head_repository", "full_name"), text(data, "head_branch")
    return WorkflowRun(
        suite=suite,
        trigger=(workflow, text(data, "event"), *head),
        name=text(data, "name") or text(data, "path") or "(no name)",
        status=text(data, "status") or "completed",
        started_at=parse_time(at(data, "run_started_at") or at(data, "created_at")) or 0,
        url=text(data, "html_url"),
    )


def review(data: Any) -> PullReview:
    return PullReview(
        author=text(data, "user", "login") or GHOST,
        state=text(data, "state").upper(),
        commit=commit(data, "commit_id"),
        body=text(data, "body"),
        at=parse_time(at(data, "submitted_at")),
        id=number(data, "id") or 0,
    )


def comment(data: Any) -> PullComment:
    """Parse an issue comment or a review comment."""
    return PullComment(
        id=number(data, "id") or 0,
        author=text(data, "user", "login") or GHOST,
        body=text(data, "body"),
        at=parse_time(at(data, "created_at")),
        place=_comment_place(data) if text(data, "path") else None,
        review=number(data, "pull_request_review_id"),
        reply_to=number(data, "in_reply_to_id") or 0,
        node_id=text(data, "node_id"),
    )


def _comment_place(data: Any) -> Comment:
    """Return where a review comment was written. `line` would move with each push."""
    path, head = text(data, "path"), commit(data, "original_commit_id")
    line, start = number(data, "original_line"), number(data, "original_start_line")
    if not line or text(data, "subject_type") == "file":
        return Comment(path, WHOLE_FILE, "new", "", "", head)
    # The hunk ends at the comment's line.
    quote = text(data, "diff_hunk").rpartition("\n")[2][1 : MAX_QUOTE_LENGTH + 1]
    is_old, start = text(data, "side") == "LEFT", start if start and start < line else None
    return Comment(path, line, "old" if is_old else "new", quote, "", head, start_line=start)


def thread(data: Any) -> ReviewThread:
    first = next(iter(items(data, "comments", "nodes")), None)
    resolved, by = bool(flag(data, "isResolved")), text(data, "resolvedBy", "login")
    return ReviewThread(text(data, "id"), text(first, "id"), resolved, by)
