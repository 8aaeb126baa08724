"""Writes that merge nothing. All text is sent as text. Every call raises GitHubError."""

from collections.abc import Sequence
from dataclasses import replace

from deck.core.github.markdown import as_text
from deck.core.github.records import LineComment, Pull
from deck.core.text import one_line
from deck.github import parse
from deck.github.client import Client
from deck.github.replies import GitHubError, unreadable
from deck.github.shapes import flag

READY = """
mutation Ready($id: ID!) {
  changed: markPullRequestReadyForReview(input: {pullRequestId: $id}) { pullRequest { isDraft } }
}"""
DRAFT = """
mutation Draft($id: ID!) {
  changed: convertPullRequestToDraft(input: {pullRequestId: $id}) { pullRequest { isDraft } }
}"""
_SIDES = {"old": "LEFT", "new": "RIGHT"}


def open_pull(
    client: Client,
    branch: str,
    target: str,
    title: str,
    body: str | None = None,
    *,
    draft: bool = False,
) -> Pull:
    """Open one for a pushed branch, or update the open one. It never takes one out of draft."""
    fields = {"title": one_line(title).strip()[:256] or one_line(branch)}
    if body is not None:
        fields["body"] = as_text(body)
    listed = client.uncached().pulls(branch=branch)
    ours = (each for each in listed if (each.branch, each.target) == (branch, target))
    pull = next((each for each in ours if not each.from_fork), None)
    if pull is None:
        new = {**fields, "head": branch, "base": target, "draft": draft}
        return _written(client, "POST", client.path("pulls"), new)
    if any(getattr(pull, name) != value for name, value in fields.items()):
        pull = _written(client, "PATCH", client.path("pulls", pull.number), fields)
    return _set_draft(client, pull, draft=True) if draft and not pull.draft else pull


def mark_ready(client: Client, pull: Pull) -> Pull:
    return _set_draft(client, pull, draft=False)


def request_changes(
    client: Client, pull: Pull, message: str, comments: Sequence[LineComment] = ()
) -> bool:
    """At the head that was read. False if it became a plain comment: the author can do no more."""
    event = "COMMENT" if is_own(client, pull) else "REQUEST_CHANGES"
    path = client.path("pulls", pull.number, "reviews")
    review = {"commit_id": pull.head, "event": event, "body": as_text(message) or "Sent back."}
    lines = [
        {
            "path": each.path,
            "line": each.line,
            "side": _SIDES[each.side],
            "body": as_text(each.text),
        }
        for each in comments
    ]
    try:
        client.connection.write("POST", path, {**review, "comments": lines})
    except GitHubError as cause:
        if cause.status != 422 or not lines:
            raise
        # GitHub refuses the whole review for one line outside its own diff.
        notes = (f"{each.path}:{each.line}: {each.text}" for each in comments)
        whole = as_text("\n\n".join([message, *notes]))
        client.connection.write("POST", path, {**review, "body": whole})
    return event == "REQUEST_CHANGES"


def is_own(client: Client, pull: Pull) -> bool:
    viewer = client.viewer()
    return viewer is not None and viewer.login == pull.author


def _written(client: Client, verb: str, path: str, body: object) -> Pull:
    if pull := parse.pull(client.connection.write(verb, path, body)):
        return pull
    raise unreadable(path, "it is not a pull request")


def _set_draft(client: Client, pull: Pull, *, draft: bool) -> Pull:
    answer = client.connection.graphql(DRAFT if draft else READY, id=pull.node_id)
    if flag(answer, "changed", "pullRequest", "isDraft") is not draft:
        raise unreadable("graphql", "it does not confirm the change")
    return replace(pull, draft=draft)
