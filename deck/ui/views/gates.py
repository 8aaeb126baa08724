"""Gate results: what the agent claimed, beside what deck verified."""

import time
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from textual.content import Content

from deck.model.detail import Detail
from deck.model.gaps import COMPARISON_LABELS
from deck.model.gate_progress import progress_text
from deck.model.gates import EXIT_CODE_ONLY, GateResult, gate_label
from deck.model.text import count, listed
from deck.model.times import duration
from deck.ui.views.failures import FailureColumns, FailureRow, failure_notes
from deck.ui.views.status_marks import gate_mark
from deck.ui.views.text import (
    BAD,
    BLANK,
    MUTED,
    WARN,
    cell,
    dot_joined,
    heading,
    label,
    line,
    styled,
    wrapped,
)

_CLAIM_WIDTH = 10
_INDENT = "  "
_MAX_MEASURED = 200  # failing tests of one gate, to size their columns
_VERBS = {"pass": "passes", "fail": "fails"}
_COMPARISON_TREES = {
    "base": "the target as it is, without the change",
    "old_tests": "the new source with the old tests and harness",
    "old_settings": "the new source with the old lint, type and coverage settings",
    "old_source": "the new tests on the old source, where they should fail",
}


class ComparisonRow(NamedTuple):
    """A comparison run: a gate's result on a tree other than the candidate's."""

    result: GateResult  # its `item` names the kind of comparison


GateRow = GateResult | FailureRow | ComparisonRow | Content  # the last is a heading


class GateColumns(NamedTuple):
    """The column widths and options of a table of gates."""

    name: int
    mark: int
    claims: bool
    reported: bool  # some result is only reported, not verified
    numbered: bool  # the attempt number is shown even for a first attempt

    @classmethod
    def fitting(cls, gates: Sequence[GateResult], *, numbered: bool = False) -> "GateColumns":
        """Return the columns that fit these gates."""
        name = max((gate_name(gate).cell_length for gate in gates), default=0)
        mark = max((gate_mark(gate).cell_length for gate in gates), default=0)
        claims = any(gate.claimed for gate in gates)
        reported = any(gate.status == "reported" for gate in gates)
        return cls(
            min(max(name, 10), 34 if any(map(_is_new, gates)) else 28) + 2,
            min(max(mark, 8), 24) + 2,
            claims,
            reported,
            numbered,
        )

    def row(self, gate: GateResult | ComparisonRow | Content, width: int) -> Content:
        if not isinstance(gate, GateResult):
            return self._compared(gate.result) if isinstance(gate, ComparisonRow) else gate
        numbers = self._numbers(gate)
        disputed = gate.claimed == "pass" and gate.failed
        return line(
            cell(cell(gate_name(gate), self.name - 2), self.name),
            cell(
                styled(gate.claimed or "–", WARN if disputed else MUTED), _CLAIM_WIDTH * self.claims
            ),
            cell(gate_mark(gate), self.mark),
            numbers if numbers.plain else styled(gate.reason or "", MUTED),
        ).truncate(width, ellipsis=True)

    def head(self) -> Content:
        return line(
            label("gate", self.name),
            label("claimed", _CLAIM_WIDTH * self.claims),
            label("status" if self.reported else "verified"),
        )

    def _compared(self, comparison: GateResult) -> Content:
        """Render a comparison run in words.

        A tick or cross would read as the candidate's result.
        """
        status = f"{comparison.status} {comparison.reported_status or ''}".strip()
        outcome = f"{_VERBS.get(status, status)} {COMPARISON_LABELS[comparison.item or '']}"
        name = cell(cell(styled(comparison.name, MUTED), self.name - 2), self.name)
        return line(
            name,
            cell(styled(outcome), max(len(outcome), 28) + 2),
            self._numbers(comparison, brief=True),
        )

    def _numbers(self, gate: GateResult, *, brief: bool = False) -> Content:
        if gate.activity:
            return styled(progress_text([gate], time.time()) or "", MUTED)
        is_retry = (gate.attempt or 0) > 1
        show_attempt = is_retry or (self.numbered and gate.attempt)
        return dot_joined(
            styled(count(gate.tests, "test"), MUTED) if gate.tests is not None else BLANK,
            styled(EXIT_CODE_ONLY, WARN) if gate.exit_code_only and not brief else BLANK,
            styled(duration(gate.seconds), MUTED)
            if gate.seconds is not None and not brief
            else BLANK,
            styled(f"attempt {gate.attempt}", WARN if is_retry else MUTED)
            if show_attempt
            else BLANK,
            styled("on GitHub", MUTED) if gate.source and gate.status == "pass" else BLANK,
            styled("no sandbox", WARN) if gate.isolation == "none" else BLANK,
        )


def _is_new(gate: GateResult) -> bool:
    return gate_label(gate.name) != gate.name


class GateList:
    """Draws the rows of the Gates tab, with each gate's failing tests indented below it."""

    def __init__(self, gates: Sequence[GateResult]) -> None:
        self.columns = GateColumns.fitting(gates, numbered=True)
        self._failures = [each for gate in gates for each in gate.first_failures(_MAX_MEASURED)]
        self._failure_columns: dict[int, FailureColumns] = {}  # by width

    def row(self, row: GateRow, width: int) -> Content:
        if not isinstance(row, FailureRow):
            return self.columns.row(row, width)
        width -= len(_INDENT)
        if width not in self._failure_columns:
            self._failure_columns[width] = FailureColumns.fitting(self._failures, width)
        return line(styled(_INDENT), self._failure_columns[width].row(row.failure, width))


def gate_name(gate: GateResult) -> Content:
    return line(
        styled(f"{gate.item}/", MUTED) if gate.item else BLANK, styled(gate_label(gate.name))
    )


def gate_table(gates: Sequence[GateResult], width: int) -> list[Content]:
    columns = GateColumns.fitting(gates)
    return [columns.head(), *(columns.row(gate, width) for gate in gates)] if gates else []


def gate_rows(detail: Detail) -> list[GateRow]:
    """Return the rows of the Gates tab: each gate and its failing tests, then comparison runs."""
    rows: list[GateRow] = []
    for gate in detail.all_gates:
        rows += [gate, *(FailureRow(gate, each) for each in gate.first_failures())]
    comparisons = [ComparisonRow(each) for each in detail.merge.comparisons] if detail.merge else []
    title = line(heading("Compared"), styled("  not the candidate's results", MUTED))
    return [*rows, BLANK, title, *comparisons] if comparisons else rows


def identify(row: GateRow) -> Hashable | None:
    """Return a row's identity for selection, or None for a heading."""
    if isinstance(row, FailureRow):
        return "failure", identify(row.gate), row.failure.test
    if isinstance(row, ComparisonRow):
        return "compared", row.result.item, row.result.name
    return (
        (row.item, row.name, *filter(None, [row.source])) if isinstance(row, GateResult) else None
    )


def gate_notes(row: GateResult | FailureRow | ComparisonRow, width: int) -> list[Content]:
    """Return the details that do not fit in the selected row."""
    if isinstance(row, FailureRow):
        return failure_notes(row, width)
    gate = row.result if isinstance(row, ComparisonRow) else row
    rows = wrapped(gate.reason, width, MUTED) if gate.reason else []
    if isinstance(row, ComparisonRow):
        rows[:0] = wrapped(
            f"Not the candidate, but {_COMPARISON_TREES[gate.item or '']}.", width, MUTED
        )
    if gate.failed_tests and isinstance(row, ComparisonRow):
        rows += wrapped(listed(gate.failed_names), width, lead=styled("failed there  ", MUTED))
    return rows if gate.log else [*rows, styled("This gate has no log.", MUTED)]


def failed_tests(gate: GateResult, width: int) -> list[Content]:
    return wrapped(listed(gate.failed_names), width, lead=styled("✗ failed  ", BAD))
