"""What became of a merge. It only reads, so it may be asked any number of times."""

from dataclasses import replace

from deck.core.github.records import MergeKind, MergeResult, Pull
from deck.github.client import Client
from deck.github.replies import GitHubError, Reply
from deck.github.shapes import commit, text

_KINDS: dict[str, MergeKind] = {
    "pending": "pending",
    "merged": "merged",
    "enqueued": "queued",
    "failed": "refused",
}


def settle(client: Client, pull: Pull, sent: MergeResult) -> MergeResult:
    """Where the merge of `pull.head` stands now, given what was last known. It never raises.

    `merged` says that this head was merged, not onto which base: the caller compares that.
    """
    try:
        return _settle(client.uncached(), pull, sent)
    except GitHubError as cause:
        # A failed read changes nothing about what is known.
        return replace(sent, problem=cause.diagnostic, retry_at=cause.retry_at)


def background_result(reply: Reply) -> MergeResult:
    return MergeResult(
        _KINDS.get(text(reply.data, "status"), "unknown"),
        reply.words,
        commit=commit(reply.data, "details", "sha"),
        ticket=text(reply.data, "details", "uuid") or None,
    )


def _settle(client: Client, pull: Pull, sent: MergeResult) -> MergeResult:
    if sent.kind == "pending" and sent.ticket:
        sent = _follow(client, pull, sent.ticket, sent)
    # The queue is read first: one that it merges meanwhile must not look dropped.
    may_be = sent.kind == "queued" or (sent.kind == "unknown" and client.rules(pull.target).queue)
    queued = may_be and client.queue_entry(pull.number)
    now = client.pull(pull.number)
    if now.state == "merged" and now.head == pull.head:
        message = f"It is merged into {now.target}."
        # After a refusal, it was someone else who merged it.
        earlier = sent.earlier or sent.kind in ("refused", "head_moved", "limited")
        made = sent.commit or now.merged_as
        return MergeResult("merged", message, made, earlier=earlier, target=now.target)
    if sent.kind == "merged" and not sent.earlier:
        return sent  # A read can lag behind the write.
    if now.head and now.head != pull.head:
        ending = ", and that was merged" if now.state == "merged" else ""
        return MergeResult("head_moved", f"{pull.branch} moved to {now.head[:7]}{ending}.")
    if queued:
        return MergeResult("queued", "It is in the merge queue.", earlier=sent.earlier)
    if now.state == "closed":
        return MergeResult("refused", "It was closed without being merged.")
    if sent.kind == "queued":
        return MergeResult("refused", "It left the merge queue without being merged.")
    if sent.kind == "unknown":
        # The request may still be at work inside GitHub.
        return MergeResult("unknown", "GitHub gave no clear answer, and has not merged it so far.")
    return sent


def _follow(client: Client, pull: Pull, ticket: str, sent: MergeResult) -> MergeResult:
    try:
        path = client.path("pulls", pull.number, "merge-async", ticket)
        result = background_result(client.connection.get(path, fresh=True))
    except GitHubError as cause:
        if cause.status != 404:
            raise
        result = MergeResult("unknown", "GitHub keeps a merge's result for a day only.")
    return replace(result, ticket=ticket, earlier=sent.earlier)
