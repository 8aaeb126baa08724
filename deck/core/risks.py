"""Risk flags for the calls that the tool-call hook denied."""

from collections.abc import Iterable

from deck.core.journal import Event
from deck.core.runs import Summary

EVENT = "risk_flagged"
FLAGGED = "flagged"  # the state of a row that holds only denials
TRIAL_KEY = "deck_trial"  # marks a call that `deck doctor` made up, which is not logged

# The first two are LexRunner's words.
DIRECT_MERGE = "direct-merge-attempted"
GATES_BYPASSED = "gates-bypassed"
FORCE_PUSH = "force-push-attempted"
PROTECTION_CHANGE = "protection-change-attempted"
_FLAGS = (DIRECT_MERGE, GATES_BYPASSED, FORCE_PUSH, PROTECTION_CHANGE)


def denials(events: Iterable[Event]) -> list[Event]:
    return [event for event in events if event.type == EVENT]


def holds_only_denials(run: Summary) -> bool:
    """Such a row waits on a human, yet has no work to end before it is archived."""
    return run.state == FLAGGED and not run.needs_check


def flags_of(events: Iterable[Event]) -> tuple[str, ...]:
    raised = [event.text("flag") for event in denials(events)]
    kinds = (flag for flag in _FLAGS if flag in raised)
    return (f"violations:{len(raised)}", *kinds) if raised else ()
