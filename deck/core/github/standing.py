"""A pull request as a row of the queue."""

from dataclasses import replace

from deck.core.github.records import Pull
from deck.core.merging import Assessment
from deck.core.runs import Summary
from deck.core.triage import Place

_ON_ITS_WAY = {
    "pull_queued": Place("queued", "gates", "gates", "in the merge queue"),
    "merge_unsettled": Place("merging", "gates", "gates", "outcome unknown"),
}
_FOR_THE_AUTHOR = {
    "changes_requested": Place("rework", "agent", "returned", "changes requested"),
    "pull_behind": Place("rework", "agent", "failed", "behind its target"),
    "pull_closed": Place("rework", "agent", "failed", "pull request closed"),
    "pull_missing": Place("rework", "agent", "failed", "no pull request"),
}


def tagged(summary: Summary, pull: Pull, *, joined: bool) -> Summary:
    kinds = {"pr": True, "draft": pull.draft, "fork": pull.from_fork}
    tags = (
        *(f"is:{kind}" for kind, holds in kinds.items() if holds),
        f"author:{pull.author}",
        *(f"label:{label}" for label in pull.labels),
    )
    task = f"#{pull.number} {summary.task if joined else pull.title}"
    summary = replace(summary, task=task, tags=tags)
    if joined:
        return summary
    return replace(summary, created_at=pull.created_at, updated_at=pull.updated_at)


def placed(place: Place, assessment: Assessment) -> Place:
    """Corrects the place that any request would have, for what only GitHub knows."""
    codes, pull = {each.code for each in assessment.blockers}, assessment.pull
    if assessment.merged_as:
        return place._replace(note=f"{place.note}, {pull.flaw}") if pull and pull.flaw else place
    if "run_closed" in codes:
        return place
    if pull and not pull.joined and "pull_closed" in codes:
        return Place("closed", None, "stopped", "closed on GitHub")
    if found := next((each for code, each in _ON_ITS_WAY.items() if code in codes), None):
        return found
    place = _open(place, assessment, codes)
    # Out of date, a row stays in its group: an outage gives a reviewer nothing more to do.
    return place._replace(note=pull.flaw) if pull and pull.flaw else place


def _open(place: Place, assessment: Assessment, codes: set[str]) -> Place:
    if assessment.pull and not assessment.pull.joined and "pull_draft" in codes:
        return Place("draft", "agent", "working", "draft")
    if place.waiting_on != "human":
        return place
    if found := next((each for code, each in _FOR_THE_AUTHOR.items() if code in codes), None):
        return found
    if "pull_unread" in codes:
        return Place("gates", "gates", "gates", "reading its checks")
    if codes == {"mergeable_unknown"}:
        return Place("gates", "gates", "gates", "GitHub is checking it")
    if "pull_draft" in codes:
        return place._replace(need="blocked", note="draft")
    if place.need == "verify" and all(each.status == "pass" for each in assessment.own_checks):
        return place._replace(need="blocked")  # `v` cannot run a check of the forge's.
    return place
