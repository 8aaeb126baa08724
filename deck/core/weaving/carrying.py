"""What an umbrella takes over from its items' own runs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from deck.core.merging import Gap

# These follow from a diff. Where the umbrella's diff has one, it speaks for all of its items.
_OF_A_DIFF = frozenset(
    {
        "always_equal",
        "base_unknown",
        "check_suppressed",
        "decision_dropped",
        "edit_hidden",
        "harness_changed",
        "rules_changed",
        "runner_narrowed",
        "source_knows_tests",
        "test_changed",
        "test_proves_nothing",
        "test_removed",
        "test_skipped",
    }
)
_GRAVITY = {"hint": 0, "review": 1, "blocking": 2}


def carried(own: Sequence[Gap], items: Mapping[str, Sequence[Gap]]) -> list[Gap]:
    """The umbrella's own gaps, then its items'. What was acknowledged there stays so here."""
    known = {gap.id for gaps in items.values() for gap in gaps if gap.acknowledged}
    found = [replace(gap, acknowledged=True) if gap.id in known else gap for gap in own]
    told = {gap.id for gap in own if gap.code != "journal_rewritten"}
    for name, gaps in items.items():
        for gap in gaps:
            if gap.id in told or any(_covers(each, gap) for each in own):
                continue
            if gap.code in _OF_A_DIFF:  # A stacked item's diff holds its dependencies' too.
                told.add(gap.id)
            # Its log is of the item's tree, and so not among the umbrella's.
            said = f"In {name}: {gap.message}"
            found.append(replace(gap, message=said, gate=None, trial=None, find=None))
    return list({gap.id: gap for gap in found}.values())


def _covers(own: Gap, item: Gap) -> bool:
    same = own.code == item.code and item.code in _OF_A_DIFF
    return same and _GRAVITY[own.severity] >= _GRAVITY[item.severity]
