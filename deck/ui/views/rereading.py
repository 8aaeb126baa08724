"""Says what is new to this reviewer, and what they have yet to send."""

from typing import TYPE_CHECKING

from textual.content import Content

from deck.core.merging import Assessment
from deck.core.rereading import Progress
from deck.core.text import count
from deck.ui.views.ink import (
    ACCENT,
    BLANK,
    GOOD,
    WARN,
    cell,
    hints,
    ink,
    line,
    prose,
    short,
    spread,
)

if TYPE_CHECKING:
    from deck.review.rereading import Opened

_LEAD = 12


def in_brief(merge: Assessment | None, progress: Progress | None, width: int) -> list[Content]:
    """For the overview."""
    if merge is None or progress is None:
        return []
    rows, files = [], len(merge.changes)
    if progress.earlier and not merge.merged_as:
        viewed = f"You have viewed {len(progress.viewed)} of {count(files, 'file')}."
        if progress.same_patch:
            lead, text = ink("= unchanged", GOOD), same_patch(merge, progress)
        else:
            lead = ink("+ changed", ACCENT)
            text = f"The patch has changed since you looked at {short(progress.earlier.head)}."
        rows += prose(f"{text} {viewed}", width, lead=cell(lead, _LEAD))
    if progress.drafts:
        text = f"{count(progress.drafts, 'comment')} not sent."
        rows += prose(text, width, lead=cell(ink("┃ drafts", WARN), _LEAD))
    return rows


def before_signing(merge: Assessment, progress: Progress | None, width: int) -> list[Content]:
    rows = []
    if progress and progress.same_patch:
        rows += prose(same_patch(merge, progress), width, GOOD, ink("= ", GOOD))
    if progress and progress.drafts:
        text = f"{count(progress.drafts, 'comment')} not sent. Merging sends none."
        rows += prose(text, width, WARN, ink("▲ ", WARN))
    return rows


def same_patch(merge: Assessment, progress: Progress) -> str:
    rebased = progress.earlier and progress.earlier.base != merge.candidate.base
    what = "Only the base moved" if rebased else "Only the commits changed"
    return f"{what} since your last look: the patch is the same."


def diff_bar(opened: "Opened", width: int) -> Content:
    """Which of the two diffs is on screen, and the key to the other."""
    if opened.since:
        left_out = len(opened.viewed - {each.path for each in opened.since.changes})
        name, rest = "Since your last look", f": {count(left_out, 'viewed file')} left out"
        rest, other = rest if left_out else "", "whole diff"
    else:
        name, rest = "Whole diff", f": {opened.reason}" if opened.reason else ""
        other = "" if opened.start is None else "since your last look"
    title = line(ink(name, f"bold {ACCENT}"), ink(rest))
    return spread(title, hints([("s", other)]) if other else BLANK, width)
