"""What a run has done: decisions, feedback, its timeline and its artifacts."""

import json
import time
from collections.abc import Sequence

from textual.content import Content

from deck.core.runs import Artifact, Decision, Detail, Feedback, PendingDecision
from deck.core.times import age
from deck.ui.views.ink import (
    ACCENT,
    BLANK,
    MUTED,
    STRONG,
    WARN,
    cell,
    dotted,
    heading,
    ink,
    label,
    line,
    paragraphs,
    prose,
    spread,
)

_CLOCK = 14


def pending(decision: PendingDecision | None, width: int) -> list[Content]:
    if decision is None:
        return []
    waited = age(time.time() - decision.since) if decision.since else "now"
    rows = [
        dotted(
            heading("Pending decision"),
            ink(f"for {waited}", MUTED) if waited != "now" else BLANK,
            ink("inferred from the state", MUTED) if decision.inferred else BLANK,
        ),
        *prose(decision.prompt, width),
    ]
    names = min(max((len(option.action) for option in decision.options), default=0), 28) + 4
    for option in decision.options:
        risk = f" ({option.risk_level} risk)" if option.risk_level else ""
        lead = cell(ink(f"› {option.action}", ACCENT), names)
        rows += prose(option.description + risk, width, MUTED, lead=lead)
    return rows


def feedback(notes: Sequence[Feedback], width: int) -> list[Content]:
    lead = ink("← sent back  ", WARN)
    return [row for note in notes for row in prose(note.message, width, lead=lead)]


def decisions_page(detail: Detail, width: int) -> list[Content]:
    return paragraphs(
        pending(detail.pending_decision, width),
        *(_decision(decision, width) for decision in reversed(detail.decisions)),
        feedback(detail.feedback, width),
    ) or [ink("This run has faced no decision.", MUTED)]


def _decision(decision: Decision, width: int) -> list[Content]:
    move = " → ".join(filter(None, (decision.state_before, decision.state_after)))
    indent = label("", _CLOCK)
    rows = [line(_clock(decision.at), ink(decision.action, STRONG), ink(f"  {move}", MUTED))]
    if decision.rationale:
        rows += prose(decision.rationale, width, lead=indent)
    if decision.response not in (None, {}, ""):
        response = json.dumps(decision.response, ensure_ascii=False, default=str)
        rows += prose(response, width, MUTED, lead=indent)
    return rows


def timeline_page(detail: Detail, width: int) -> list[Content]:
    kinds = min(max((len(moment.kind) for moment in detail.timeline), default=0), 18)
    rows = []
    for moment in detail.timeline:
        lead = line(
            _clock(moment.at), cell(ink(moment.kind.replace("_", " "), MUTED), kinds), ink("  ")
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


def _clock(moment: float | None) -> Content:
    return label(time.strftime("%b %d %H:%M", time.localtime(moment)) if moment else "", _CLOCK)
