"""Gates and gaps: what the agent claimed, beside what deck verified."""

from collections.abc import Sequence
from dataclasses import dataclass

from textual.content import Content

from deck.core.gates import GateResult
from deck.core.merging import Gap
from deck.core.text import count, listed
from deck.core.times import duration
from deck.ui.views.ink import (
    BAD,
    BLANK,
    MUTED,
    WARN,
    cell,
    dotted,
    ink,
    label,
    line,
    paragraphs,
    prose,
)
from deck.ui.views.marks import gap_mark, gate_mark

_CLAIM = 10
_WHAT_NOW = {
    "blocking": "This gap is proved, and blocks the merge. Send the run back with x.",
    "review": "Acknowledge this gap with a, or send the run back with x.",
    "hint": "A hint does not block the merge.",
}


@dataclass(frozen=True)
class GateColumns:
    name: int
    mark: int
    claims: bool
    reported: bool  # some result is only somebody's word

    @classmethod
    def fitting(cls, gates: Sequence[GateResult]) -> "GateColumns":
        name = max((gate_name(gate).cell_length for gate in gates), default=0)
        mark = max((gate_mark(gate).cell_length for gate in gates), default=0)
        claims = any(gate.claimed for gate in gates)
        reported = any(gate.status == "reported" for gate in gates)
        return cls(min(max(name, 10), 28) + 2, min(max(mark, 8), 24) + 2, claims, reported)

    def row(self, gate: GateResult, width: int) -> Content:
        numbers = dotted(
            ink(count(gate.tests, "test"), MUTED) if gate.tests is not None else BLANK,
            ink(duration(gate.seconds), MUTED) if gate.seconds is not None else BLANK,
            ink(f"attempt {gate.attempt}", WARN) if (gate.attempt or 0) > 1 else BLANK,
            ink("no sandbox", WARN) if gate.isolation == "none" else BLANK,
        )
        disputed = gate.claimed == "pass" and gate.failed
        return line(
            cell(cell(gate_name(gate), self.name - 2), self.name),
            cell(ink(gate.claimed or "–", WARN if disputed else MUTED), _CLAIM * self.claims),
            cell(gate_mark(gate), self.mark),
            numbers if numbers.plain else ink(gate.reason or "", MUTED),
        ).truncate(width, ellipsis=True)

    def head(self) -> Content:
        return line(
            label("gate", self.name),
            label("claimed", _CLAIM * self.claims),
            label("status" if self.reported else "verified"),
        )


def gate_name(gate: GateResult) -> Content:
    return line(ink(f"{gate.item}/", MUTED) if gate.item else BLANK, ink(gate.name))


def gate_table(gates: Sequence[GateResult], width: int) -> list[Content]:
    columns = GateColumns.fitting(gates)
    return [columns.head(), *(columns.row(gate, width) for gate in gates)] if gates else []


def gate_notes(gate: GateResult, width: int) -> list[Content]:
    """What the selected gate's row has no room for."""
    rows = prose(gate.reason, width, MUTED) if gate.reason else []
    if gate.failed_tests:
        rows += prose(listed(gate.failed_tests), width, lead=ink("✗ failed  ", BAD))
    return rows if gate.log else [*rows, ink("This gate has no log.", MUTED)]


def gap_row(gap: Gap, width: int) -> Content:
    return line(cell(gap_mark(gap), 16), ink(gap.message))


def gap_page(gap: Gap, width: int) -> list[Content]:
    place = f"{gap.path}:{gap.line}" if gap.path and gap.line else gap.path
    facts = {
        "claimed": gap.claim,
        "evidence": gap.evidence,
        "gate": gap.gate,
        "where": place,
        "code": gap.code,
    }
    advice = "The approval will record that you acknowledged this gap."
    return paragraphs(
        prose(gap.message, width),
        [
            row
            for name, text in facts.items()
            if text
            for row in prose(text, width, lead=label(name))
        ],
        prose(advice if gap.acknowledged else _WHAT_NOW[gap.severity], width, MUTED),
    )
