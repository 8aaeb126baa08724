"""Gates: what the agent claimed, beside what deck verified."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from textual.content import Content

from deck.core.gates import GateResult
from deck.core.merging import TRIAL_WORDS
from deck.core.runs import Detail
from deck.core.text import count, listed
from deck.core.times import duration
from deck.ui.views.ink import (
    BAD,
    BLANK,
    MUTED,
    WARN,
    cell,
    dotted,
    heading,
    ink,
    label,
    line,
    prose,
)
from deck.ui.views.marks import gate_mark

_CLAIM = 10
_VERBS = {"pass": "passes", "fail": "fails"}
_WHY = {
    "base": "the target as it is, without the change",
    "old_tests": "the new source under the base's tests and harness",
    "old_source": "the new tests on the base's source, where they ought to fail",
}


@dataclass(frozen=True)
class Comparison:
    """A gate's run on another tree than the candidate's."""

    result: GateResult  # with its trial as `item`


GateRow = GateResult | Comparison | Content  # the last is a heading


@dataclass(frozen=True)
class GateColumns:
    name: int
    mark: int
    claims: bool
    reported: bool  # some result is only somebody's word
    numbered: bool  # a first attempt is named too

    @classmethod
    def fitting(cls, gates: Sequence[GateResult], *, numbered: bool = False) -> "GateColumns":
        name = max((gate_name(gate).cell_length for gate in gates), default=0)
        mark = max((gate_mark(gate).cell_length for gate in gates), default=0)
        claims = any(gate.claimed for gate in gates)
        reported = any(gate.status == "reported" for gate in gates)
        return cls(
            min(max(name, 10), 28) + 2, min(max(mark, 8), 24) + 2, claims, reported, numbered
        )

    def row(self, gate: GateRow, width: int) -> Content:
        if not isinstance(gate, GateResult):
            return self._compared(gate.result) if isinstance(gate, Comparison) else gate
        numbers = self._numbers(gate)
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

    def _compared(self, trial: GateResult) -> Content:
        """In words, with no tick or cross, which would read as the candidate's."""
        said = f"{trial.status} {trial.reported_status or ''}".strip()
        outcome = f"{_VERBS.get(said, said)} {TRIAL_WORDS[trial.item or '']}"
        name = cell(cell(ink(trial.name, MUTED), self.name - 2), self.name)
        return line(
            name, cell(ink(outcome), max(len(outcome), 28) + 2), self._numbers(trial, brief=True)
        )

    def _numbers(self, gate: GateResult, *, brief: bool = False) -> Content:
        again = (gate.attempt or 0) > 1
        named = again or (self.numbered and gate.attempt)
        return dotted(
            ink(count(gate.tests, "test"), MUTED) if gate.tests is not None else BLANK,
            ink(duration(gate.seconds), MUTED) if gate.seconds is not None and not brief else BLANK,
            ink(f"attempt {gate.attempt}", WARN if again else MUTED) if named else BLANK,
            ink("on GitHub", MUTED) if gate.source and gate.status == "pass" else BLANK,
            ink("no sandbox", WARN) if gate.isolation == "none" else BLANK,
        )


def gate_name(gate: GateResult) -> Content:
    return line(ink(f"{gate.item}/", MUTED) if gate.item else BLANK, ink(gate.name))


def gate_table(gates: Sequence[GateResult], width: int) -> list[Content]:
    columns = GateColumns.fitting(gates)
    return [columns.head(), *(columns.row(gate, width) for gate in gates)] if gates else []


def gate_rows(detail: Detail) -> list[GateRow]:
    trials = [Comparison(each) for each in detail.merge.trials] if detail.merge else []
    title = line(heading("Compared"), ink("  not the candidate's results", MUTED))
    return [*detail.gates, BLANK, title, *trials] if trials else [*detail.gates]


def identify(row: GateRow) -> Hashable | None:
    if isinstance(row, Comparison):
        return "compared", row.result.item, row.result.name
    return (
        (row.item, row.name, *filter(None, [row.source])) if isinstance(row, GateResult) else None
    )


def gate_notes(row: GateResult | Comparison, width: int) -> list[Content]:
    """What the selected row has no room for."""
    gate = row.result if isinstance(row, Comparison) else row
    rows = prose(gate.reason, width, MUTED) if gate.reason else []
    if isinstance(row, Comparison):
        rows[:0] = prose(f"Not the candidate, but {_WHY[gate.item or '']}.", width, MUTED)
    if gate.failed_tests and isinstance(row, Comparison):
        rows += prose(listed(gate.failed_tests), width, lead=ink("failed there  ", MUTED))
    elif gate.failed_tests:
        rows += failed_tests(gate, width)
    return rows if gate.log else [*rows, ink("This gate has no log.", MUTED)]


def failed_tests(gate: GateResult, width: int) -> list[Content]:
    return prose(listed(gate.failed_tests), width, lead=ink("✗ failed  ", BAD))
