"""A task's place in the queue."""

from collections.abc import Collection

from deck.core.tasks.handoff import Handoff
from deck.core.triage import Place


def place_of(handoff: Handoff, place: Place, acknowledged: Collection[str]) -> Place:
    """Says what became of the receipt, where the run waits for the agent's next choice."""
    if place.need not in ("decision", "working"):
        return place
    if gap := next(
        (each for each in handoff.gaps if each.is_open and each.id not in acknowledged), None
    ):
        return place._replace(need="gap", note=gap.code.replace("_", " "))
    if handoff.verified:
        return place._replace(note="patch verified" if handoff.mergeable else "verified")
    if handoff.receipt is None:
        return place._replace(note="no receipt yet")
    if handoff.has_verdict:
        return place._replace(need="failed", note="check failed")
    status = handoff.check.status if handoff.check else "not run"
    return place._replace(need="failed", note=f"check {status}")
