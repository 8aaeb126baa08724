"""The glyph, word and colour of each status. No colour appears without the other two."""

from __future__ import annotations

from typing import TYPE_CHECKING

from textual.content import Content

from deck.core.describe import UNCONFIRMED
from deck.core.gates import GateResult, GateStatus
from deck.core.runs import Need, Summary
from deck.ui.views.ink import ACCENT, BAD, GOOD, MUTED, WARN, ink

if TYPE_CHECKING:
    from deck.core.merging import Gap, GapSeverity

_NEEDS: dict[Need, tuple[str, str]] = {
    "merge": ("◆", ACCENT),
    "gap": ("▲", WARN),
    "question": ("?", ACCENT),
    "verify": ("↻", WARN),
    "blocked": ("■", BAD),
    "waiting": ("…", MUTED),
    "decision": ("…", MUTED),
    "paused": ("‖", WARN),
    "failed": ("✗", BAD),
    "conflict": ("≠", BAD),
    "returned": ("←", MUTED),
    "gates": ("◐", MUTED),
    "working": ("●", MUTED),
    "checking": ("○", MUTED),
    "merged": ("✓", GOOD),
    "done": ("·", MUTED),
    "stopped": ("□", MUTED),
}
_GATES: dict[GateStatus, tuple[str, str]] = {
    "pass": ("✓", GOOD),
    "fail": ("✗", BAD),
    "blocked": ("■", BAD),
    "timeout": ("✗", BAD),
    "unreadable": ("!", BAD),
    "skipped": ("–", WARN),
    "stale": ("↻", WARN),
    "missing": ("○", WARN),
    "interrupted": ("!", WARN),
    "pending": ("○", MUTED),
    "running": ("◐", ACCENT),
    "reported": ("◇", MUTED),
}
_GAPS: dict[GapSeverity, tuple[str, str]] = {
    "blocking": ("■", BAD),
    "review": ("▲", WARN),
    "hint": ("·", MUTED),
}


def only_claims_merged(run: Summary) -> bool:
    return run.state == UNCONFIRMED and run.need == "done"


def need_mark(run: Summary) -> Content:
    if run.stale:
        return ink("~ stale", WARN)
    if only_claims_merged(run):
        return ink("◇ reported", MUTED)
    glyph, style = _NEEDS[run.need]
    return ink(f"{glyph} {run.need}", style)


def gate_mark(gate: GateResult) -> Content:
    glyph, style = _GATES[gate.status]
    if gate.status == "reported" and gate.reported_status:
        return ink(f"{glyph} reported {gate.reported_status}", BAD if gate.failed else style)
    return ink(f"{glyph} {gate.status}", style)


def gap_mark(gap: Gap) -> Content:
    if gap.acknowledged:
        return ink("△ acknowledged", MUTED)
    glyph, style = _GAPS[gap.severity]
    return ink(f"{glyph} {gap.severity}", style)
