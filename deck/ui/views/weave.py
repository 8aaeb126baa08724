"""A weave: its items by level, each against every gate, and why some were set aside."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from textual.content import Content

from deck.core.gates import UNDER_WAY, GateResult
from deck.core.text import count, listed
from deck.core.weaving.matrix import Row, Weave
from deck.ui.views.evidence import failed_tests
from deck.ui.views.ink import (
    ACCENT,
    BAD,
    BLANK,
    GOOD,
    MUTED,
    STRONG,
    WARN,
    cell,
    dotted,
    heading,
    hints,
    ink,
    label,
    line,
    prose,
    short,
)
from deck.ui.views.marks import gate_mark

Line = Row | Weave  # a Weave stands for the items together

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
_LEVEL, _OUTCOME, _IN_BRIEF = 6, 12, 8


def lines_of(weave: Weave) -> list[Line]:
    return [weave, *weave.rows] if weave.makes_umbrella else [*weave.rows]


def identify(row: Line) -> Hashable:
    return ("item", row.name) if isinstance(row, Row) else "together"


@dataclass(frozen=True)
class Matrix:
    weave: Weave
    name: int
    columns: dict[str, int]
    worded: bool  # there is room for each status's word beside its glyph
    firsts: frozenset[str]  # the first item of each level

    @classmethod
    def fitting(cls, weave: Weave, width: int) -> "Matrix":
        name = min(max([10, *(len(row.name) for row in weave.rows)]), max(width // 4, 10)) + 2
        room, names = width - _LEVEL - name - _OUTCOME, weave.columns
        words = max([9, *(len(gate.status) + 2 for gate in weave.cells)])
        columns = {gate: max(min(len(gate), 14), words) + 2 for gate in names}
        if not (worded := sum(columns.values()) <= room):
            columns = {gate: max(min(len(gate) + 1, room // len(names)), 2) for gate in names}
        firsts = {row.level: row.name for row in reversed(weave.rows)}
        return cls(weave, name, columns, worded, frozenset(firsts.values()))

    def head(self) -> Content:
        gates = (cell(label(gate, width - 1), width) for gate, width in self.columns.items())
        lead = label("level", _LEVEL), label("item", self.name), label("outcome", _OUTCOME)
        return line(*lead, *gates)

    def row(self, row: Line, width: int) -> Content:
        if isinstance(row, Row):
            level = ink(str(row.level) if row.name in self.firsts else "", MUTED)
            name, mark = ink(row.name, MUTED if row.aside else ""), outcome(row, self.weave)
            note = _note(row)
        else:
            level, name, mark = BLANK, ink("together", STRONG), _together(row)
            note = ink(count(len(row.trying), "item") if row.trying else "", MUTED)
        results = {gate.name: gate for gate in row.gates}
        cells = (cell(self._cell(results.get(g)), room) for g, room in self.columns.items())
        name = cell(cell(name, self.name - 2), self.name)
        drawn = line(cell(level, _LEVEL), name, cell(mark, _OUTCOME), *cells, note)
        return drawn.truncate(width, ellipsis=True)

    def _cell(self, gate: GateResult | None) -> Content:
        if gate is None:
            return ink("·", MUTED)
        return gate_mark(gate) if self.worded else gate_mark(gate)[:1]


def outcome(row: Row, weave: Weave) -> Content:
    if row.woven:
        return ink("✓ woven", GOOD)
    if weave.stage == "umbrella" and row.name in weave.trying and not row.aside:
        return ink("◐ trying", ACCENT)
    return ink(*_OUTCOMES.get(row.aside.kind if row.aside else row.status, ("○ not run", WARN)))


def shown_gate(row: Line) -> GateResult | None:
    """The result whose log says most about a line."""
    if isinstance(row, Row) and row.aside:
        return row.proof
    logged = [gate for gate in row.gates if gate.log]
    return min(logged, key=lambda g: (not g.failed, g.status not in UNDER_WAY), default=None)


def notes(row: Line, weave: Weave, width: int) -> list[Content]:
    gate = shown_gate(row)
    if isinstance(row, Row):
        changes = count(len(row.change.changes), "file") if row.change else ""
        after = f"after {listed(row.deps, 3)}" if row.deps else ""
        facts = [
            ink(row.name, STRONG),
            *(ink(e, MUTED) for e in (short(row.commit), changes, after)),
        ]
        told = prose(row.reason, width) if row.reason else []
    else:
        facts = [ink(weave.tally, STRONG), ink(f"on {weave.target} {short(weave.base)}", MUTED)]
        told = prose(_stage(weave), width) if weave.stage != "settled" else []
    log = ink(f"log of {gate.name}" if gate and gate.log else "", MUTED)
    failures = failed_tests(gate, width) if gate and gate.failed_tests else []
    return [dotted(*facts, log), *told, *failures]


def in_brief(weave: Weave | None, width: int) -> list[Content]:
    """For the overview."""
    if weave is None:
        return []
    rows = [line(heading("Weave"), ink(weave.tally), hints([("8", "matrix")]), gap="  ")]
    rows += prose(_stage(weave), width, MUTED) if weave.stage != "settled" else []
    aside = [row for row in weave.rows if row.aside and not row.woven]
    for row in aside[:_IN_BRIEF]:
        rows += prose(f"{row.name}: {row.reason}", width, lead=cell(outcome(row, weave), _OUTCOME))
    more = len(aside) - _IN_BRIEF
    return [*rows, ink(f"and {more} more", MUTED)] if more > 0 else rows


def marked(drawn: Content, is_marked: bool) -> Content:
    return line(ink("● " if is_marked else "  ", ACCENT), drawn)


def names_in_columns(names: Sequence[Content], width: int) -> list[Content]:
    room = min(max(name.cell_length for name in names) + 3, max(width, 1))
    across = max(width // room, 1)
    return [
        line(*(cell(name, room) for name in names[at : at + across]))
        for at in range(0, len(names), across)
    ]


def _note(row: Row) -> Content:
    if row.aside and row.aside.others and not row.woven:
        word = "needs" if row.aside.kind == "dependent" else "with"
        return ink(f"{word} {listed(row.aside.others, 2)}", MUTED)
    return ink(f"after {listed(row.deps, 2)}" if row.deps else "", MUTED)


def _together(weave: Weave) -> Content:
    if weave.stage == "settled":
        return ink("◆ umbrella", ACCENT) if weave.head else ink("✗ nothing", BAD)
    marks = {"umbrella": ("◐ trying", ACCENT), "items": ("○ waiting", MUTED)}
    return ink(*marks.get(weave.stage, ("! stopped", WARN)))


def _stage(weave: Weave) -> str:
    if weave.stage == "items":
        return "Each item is being checked on its own tree."
    if weave.stage == "umbrella":
        return f"The gates are running on {count(len(weave.trying), 'item')} together."
    if weave.stage == "stopped":
        return "The weave was stopped before it finished."
    return f"{weave.problem or 'The weaver died before it finished.'} v resumes the weave."
