"""A gap: what the agent claimed, beside what deck found."""

from collections.abc import Iterable
from itertools import zip_longest

from textual.content import Content

from deck.core.merging import TRIAL_WORDS, Gap
from deck.ui.rebinding import keymap, rebound
from deck.ui.views.ink import (
    BLANK,
    MUTED,
    RULE,
    cell,
    heading,
    hints,
    ink,
    label,
    line,
    paragraphs,
    prose,
    spread,
)
from deck.ui.views.marks import gap_mark

_WHAT_NOW = {
    "blocking": "This gap is proved, and blocks the merge. Send the run back with x.",
    "review": "Acknowledge this gap with a, or send the run back with x.",
    "hint": "A hint does not block the merge.",
}


def row(gap: Gap, width: int) -> Content:
    return line(cell(gap_mark(gap), 16), ink(gap.message))


def in_brief(gaps: Iterable[Gap], width: int) -> list[Content]:
    return [
        each
        for gap in gaps
        for each in prose(gap.message, width, lead=line(gap_mark(gap), ink("  ")))
    ]


def jumps(gap: Gap | None) -> list[tuple[str, str]]:
    """The keys that lead from a gap to where it shows."""
    places = [name for name, has in (("hunk", gap and gap.path), ("log", gap and gap.gate)) if has]
    return list(zip(("enter", "L"), places, strict=False))


def page(gap: Gap, width: int) -> list[Content]:
    places = {
        "hunk": f"{gap.path}:{gap.line}" if gap.line else gap.path,
        "log": f"{gap.gate}, {TRIAL_WORDS[gap.trial]}" if gap.trial else gap.gate,
    }
    ways = [
        spread(
            line(label(place, 6), ink(places[place] or "")),
            hints(rebound([(key, "goes there")])),
            width,
        )
        for key, place in jumps(gap)
    ]
    advice = "The approval will record that you acknowledged this gap."
    return paragraphs(
        _side_by_side(gap, width) if gap.claim or gap.evidence else [],
        prose(gap.message, width),
        [*ways, line(label("code", 6), ink(gap.code, MUTED))],
        prose(
            advice if gap.acknowledged else keymap().worded(_WHAT_NOW[gap.severity]), width, MUTED
        ),
    )


def _side_by_side(gap: Gap, width: int) -> list[Content]:
    left = max(min(len(gap.claim or ""), (width - 5) // 2), min(width // 4, 20), 8)
    claim = prose(gap.claim, left) if gap.claim else [ink("nothing", MUTED)]
    found = prose(gap.evidence or "", width - left - 5)
    pairs = zip_longest([heading("Claim"), *claim], [heading("Evidence"), *found], fillvalue=BLANK)
    return [line(cell(said, left), ink("  │  ", RULE), seen) for said, seen in pairs]
