"""A weave's matrix: its items by level, their result on each gate, and why any were left out."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from textual.content import Content

from deck.model.gates import IN_PROGRESS, GateResult
from deck.model.text import count, listed
from deck.model.weave import WeaveMatrix, WeaveRow
from deck.ui.views.gates import failed_tests
from deck.ui.views.status_marks import gate_mark
from deck.ui.views.text import (
    ACCENT,
    BAD,
    BLANK,
    GOOD,
    MUTED,
    STRONG,
    WARN,
    cell,
    dot_joined,
    heading,
    hints,
    label,
    line,
    short_hash,
    styled,
    wrapped,
)

MatrixRow = WeaveRow | WeaveMatrix  # the matrix itself is the row for all the items together

_OUTCOMES = {
    "failed": ("✗ failed", BAD),
    "blocked": ("■ blocked", BAD),
    "conflict": ("≠ conflict", BAD),
    "pair": ("✗ pair", BAD),
    "breaks": ("✗ breaks", BAD),
    "held": ("‖ held", WARN),
    "dropped": ("– dropped", WARN),
    "dependent": ("■ blocked", WARN),
    "pass": ("✓ passes", MUTED),
    "merged": ("✓ merged", MUTED),
    "skipped": ("– skipped", MUTED),
    "pending": ("○ waiting", MUTED),
    "running": ("◐ running", ACCENT),
}
_LEVEL_WIDTH, _OUTCOME_WIDTH, _MAX_IN_OVERVIEW = 6, 12, 8


def lines_of(weave: WeaveMatrix) -> list[MatrixRow]:
    """Return the matrix's rows, starting with the umbrella if the weave makes one."""
    return [weave, *weave.rows] if weave.makes_umbrella else [*weave.rows]


def identify(row: MatrixRow) -> Hashable:
    return ("item", row.name) if isinstance(row, WeaveRow) else "together"


class MatrixLayout(NamedTuple):
    """The column widths of a weave's matrix."""

    weave: WeaveMatrix
    name: int
    columns: dict[str, int]
    shows_words: bool  # there is room for each status's word beside its glyph
    level_starts: frozenset[str]  # the first item of each level

    @classmethod
    def fitting(cls, weave: WeaveMatrix, width: int) -> "MatrixLayout":
        """Return the layout that fits `width`."""
        name = min(max([10, *(len(row.name) for row in weave.rows)]), max(width // 4, 10)) + 2
        room, names = width - _LEVEL_WIDTH - name - _OUTCOME_WIDTH, weave.columns
        words = max([9, *(len(gate.status) + 2 for gate in weave.cells)])
        columns = {gate: max(min(len(gate), 14), words) + 2 for gate in names}
        if not (shows_words := sum(columns.values()) <= room):
            columns = {gate: max(min(len(gate) + 1, room // len(names)), 2) for gate in names}
        level_starts = {row.level: row.name for row in reversed(weave.rows)}
        return cls(weave, name, columns, shows_words, frozenset(level_starts.values()))

    def head(self) -> Content:
        gates = (cell(label(gate, width - 1), width) for gate, width in self.columns.items())
        lead = (
            label("level", _LEVEL_WIDTH),
            label("item", self.name),
            label("outcome", _OUTCOME_WIDTH),
        )
        return line(*lead, *gates)

    def row(self, row: MatrixRow, width: int) -> Content:
        if isinstance(row, WeaveRow):
            level = styled(str(row.level) if row.name in self.level_starts else "", MUTED)
            name, mark = styled(row.name, MUTED if row.aside else ""), outcome(row, self.weave)
            note = _note(row)
        else:
            level, name, mark = BLANK, styled("together", STRONG), _together(row)
            note = styled(count(len(row.trying), "item") if row.trying else "", MUTED)
        results = {gate.name: gate for gate in row.gates}
        cells = (cell(self._cell(results.get(g)), room) for g, room in self.columns.items())
        name = cell(cell(name, self.name - 2), self.name)
        drawn = line(cell(level, _LEVEL_WIDTH), name, cell(mark, _OUTCOME_WIDTH), *cells, note)
        return drawn.truncate(width, ellipsis=True)

    def _cell(self, gate: GateResult | None) -> Content:
        if gate is None:
            return styled("·", MUTED)
        return gate_mark(gate) if self.shows_words else gate_mark(gate)[:1]


def outcome(row: WeaveRow, weave: WeaveMatrix) -> Content:
    if row.woven:
        return styled("✓ woven", GOOD)
    if weave.stage == "umbrella" and row.name in weave.trying and not row.aside:
        return styled("◐ trying", ACCENT)
    return styled(*_OUTCOMES.get(row.aside.kind if row.aside else row.status, ("○ not run", WARN)))


def shown_gate(row: MatrixRow) -> GateResult | None:
    """Return the gate result whose log best explains a row."""
    if isinstance(row, WeaveRow) and row.aside:
        return row.proof
    logged = [gate for gate in row.gates if gate.log]
    return min(logged, key=lambda g: (not g.failed, g.status not in IN_PROGRESS), default=None)


def notes(row: MatrixRow, weave: WeaveMatrix, width: int) -> list[Content]:
    """Return the details of the selected row."""
    gate = shown_gate(row)
    if isinstance(row, WeaveRow):
        changes = count(len(row.change.changes), "file") if row.change else ""
        after = f"after {listed(row.deps, 3)}" if row.deps else ""
        facts = [
            styled(row.name, STRONG),
            *(styled(e, MUTED) for e in (short_hash(row.commit), changes, after)),
        ]
        explanation = wrapped(row.reason, width) if row.reason else []
    else:
        facts = [
            styled(weave.tally, STRONG),
            styled(f"on {weave.target} {short_hash(weave.base)}", MUTED),
        ]
        explanation = wrapped(_stage(weave), width) if weave.stage != "settled" else []
    log = styled(f"log of {gate.name}" if gate and gate.log else "", MUTED)
    failures = failed_tests(gate, width) if gate and gate.failed_tests else []
    return [dot_joined(*facts, log), *explanation, *failures]


def overview_lines(weave: WeaveMatrix | None, width: int, tab_key: str) -> list[Content]:
    """Return the weave's summary for the overview. `tab_key` opens the Weave tab."""
    if weave is None:
        return []
    rows = [line(heading("Weave"), styled(weave.tally), hints([(tab_key, "matrix")]), gap="  ")]
    rows += wrapped(_stage(weave), width, MUTED) if weave.stage != "settled" else []
    if weave.together and (names := [styled(row.name) for row in weave.rows if not row.aside]):
        rows += names_in_columns(names, width)
    left_out = [row for row in weave.rows if row.aside and not row.woven]
    for row in left_out[:_MAX_IN_OVERVIEW]:
        rows += wrapped(
            f"{row.name}: {row.reason}", width, lead=cell(outcome(row, weave), _OUTCOME_WIDTH)
        )
    more = len(left_out) - _MAX_IN_OVERVIEW
    return [*rows, styled(f"and {more} more", MUTED)] if more > 0 else rows


def names_in_columns(names: Sequence[Content], width: int) -> list[Content]:
    room = min(max(name.cell_length for name in names) + 3, max(width, 1))
    across = max(width // room, 1)
    return [
        line(*(cell(name, room) for name in names[at : at + across]))
        for at in range(0, len(names), across)
    ]


def _note(row: WeaveRow) -> Content:
    if row.aside and row.aside.others and not row.woven:
        word = "needs" if row.aside.kind == "dependent" else "with"
        return styled(f"{word} {listed(row.aside.others, 2)}", MUTED)
    return styled(f"after {listed(row.deps, 2)}" if row.deps else "", MUTED)


def _together(weave: WeaveMatrix) -> Content:
    if weave.stage == "settled":
        return styled("◆ umbrella", ACCENT) if weave.head else styled("✗ nothing", BAD)
    marks = {"umbrella": ("◐ trying", ACCENT), "items": ("○ waiting", MUTED)}
    return styled(*marks.get(weave.stage, ("! stopped", WARN)))


def _stage(weave: WeaveMatrix) -> str:
    if weave.stage == "items":
        return "Each item is being checked on its own tree."
    if weave.stage == "umbrella":
        return f"The gates are running on {count(len(weave.trying), 'item')} together."
    if weave.stage == "stopped":
        return "The weave was stopped before it finished."
    return f"{weave.problem or 'The worker died before it finished.'} v resumes the weave."
