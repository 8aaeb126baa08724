"""What a run has done: its feedback, its timeline and its artifacts."""

import time

from textual.content import Content

from deck.core.runs import Artifact, Detail
from deck.ui.views.ink import (
    MUTED,
    WARN,
    cell,
    ink,
    label,
    line,
    paragraphs,
    prose,
    spread,
)

_CLOCK = 14


def feedback(detail: Detail, width: int, *, latest: bool = False) -> list[Content]:
    """Without the signed answers, which are told as decisions."""
    answers = {(each.at, each.reviewer) for each in detail.decisions if each.reviewer}
    notes = detail.feedback[-1:] if latest else detail.feedback
    lead = ink("← sent back  " if detail.summary.is_request else "← message  ", WARN)
    rows, indent = [], ink(" " * lead.cell_length)
    for note in (each for each in notes if (each.at, each.by) not in answers):
        rows += prose(note.gist, width, lead=lead)
        for comment in () if latest else note.comments:
            rows += prose(comment.caption, width, MUTED, indent)
            rows += prose(comment.message, width, lead=line(indent, ink("┃ ", MUTED)))
    return rows


def timeline_page(detail: Detail, width: int) -> list[Content]:
    kinds = min(max((len(moment.kind) for moment in detail.timeline), default=0), 18)
    rows = []
    for moment in detail.timeline:
        lead = line(
            clock(moment.at), cell(ink(moment.kind.replace("_", " "), MUTED), kinds), ink("  ")
        )
        rows += prose(moment.text, width, lead=lead)
    note = ink("As the run tells it. The gates and the overview show what deck checked.", MUTED)
    return paragraphs(rows, note.wrap(width)) if rows else [ink("Nothing is recorded yet.", MUTED)]


def artifact_row(artifact: Artifact, width: int) -> Content:
    size = f"{artifact.size} B"
    for unit, name in ((2**10, "KB"), (2**20, "MB"), (2**30, "GB")):
        if artifact.size >= unit:
            size = f"{artifact.size / unit:.1f} {name}"
    return spread(ink(artifact.name), ink(size, MUTED), width)


def clock(moment: float | None) -> Content:
    return label(time.strftime("%b %d %H:%M", time.localtime(moment)) if moment else "", _CLOCK)
