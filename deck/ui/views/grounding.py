"""A plan's phases and guardrails, and what was found. Only what deck checked is green."""

from itertools import zip_longest

from textual.content import Content

from deck.core.grounding.planner import NO_SKIPPING, PHASES
from deck.core.grounding.records import (
    CLAIM_KINDS,
    CLEARED_BY,
    Basis,
    Conclusion,
    Entry,
    Grounding,
    Stage,
)
from deck.core.grounding.report import BASIS_WORDS, cited
from deck.core.runs import Detail
from deck.core.text import count, listed
from deck.ui.views.ink import (
    ACCENT,
    BAD,
    BLANK,
    GOOD,
    MUTED,
    WARN,
    cell,
    dotted,
    heading,
    ink,
    label,
    line,
    paragraphs,
    prose,
    short,
)

_MARKS: dict[Basis, tuple[str, str]] = {
    "checked": ("✓", GOOD),
    "agent_word": ("◇", MUTED),
    "reviewer_word": ("◇", ACCENT),
    "refuted": ("✗", BAD),
}
_GUARDED = {rail: kind.replace("_", " ") for kind, rail in CLAIM_KINDS.items() if rail}
_NAME, _KIND = 21, 14
_LEFT = 38  # a phase, and the widest usual mark
_LATEST = 30  # of each list; the artifact has them all


def is_track(detail: Detail) -> bool:
    """Whether the track would only repeat the phases, with a green tick for the agent's word."""
    names = [step.name for step in detail.track[:-1]]
    return bool(detail.grounding and names) and all(name in PHASES for name in names)


def standing(grounding: Grounding | None, width: int, *, stopped: bool = False) -> list[Content]:
    """Phases beside guardrails, where both fit."""
    if grounding is None:
        return []
    earlier = listed([plan.keyword for plan in grounding.plans[:-1]], 3)
    changed = prose(f"▲ The scope changed from {earlier}.", width, WARN) if earlier else []
    phases = [_phase(each, stopped) for each in grounding.phases]
    left = max(_LEFT, *(row.cell_length + 2 for row in phases))
    head = dotted(heading("Grounding"), ink(grounding.plan.keyword))
    rails = [heading("Guardrails"), *map(_guardrail, grounding.guardrails)]
    if left + max(row.cell_length for row in rails) > width:
        return paragraphs([cell(head, width), *phases, *changed], rails)
    pairs = zip_longest([cell(head, left - 2), *phases], rails, fillvalue=BLANK)
    return [*(line(cell(phase, left), rail) for phase, rail in pairs), *changed]


def findings(grounding: Grounding | None, width: int) -> list[Content]:
    if grounding is None:
        return []
    claims = [_claim(each, grounding, width) for each in grounding.claims[-_LATEST:]]
    entries = [_entry(each, grounding, width) for each in grounding.entries[-_LATEST:]]
    guesses = [prose(e, width, lead=ink("? ", MUTED)) for e in grounding.hypotheses[-_LATEST:]]
    return paragraphs(
        _section("Claims", claims, len(grounding.claims)),
        _section("Evidence entries", entries, len(grounding.entries)),
        _section("Hypotheses", guesses, len(grounding.hypotheses)),
    )


def _section(title: str, items: list[list[Content]], total: int) -> list[Content]:
    left_out = total - len(items)
    more = ink(f"{count(left_out, 'earlier one')} in findings.md", MUTED) if left_out else BLANK
    rows = [row for item in items for row in item]
    return [dotted(heading(title), more), *rows] if rows else []


def _mark(basis: Basis) -> Content:
    glyph, style = _MARKS[basis]
    return ink(f"{glyph} {BASIS_WORDS[basis]}", style)


def _phase(phase: Stage, stopped: bool) -> Content:
    here = ink("□ stopped", MUTED) if stopped else ink("● now", ACCENT)
    waiting = {"active": here, "skipped": ink("– not needed", MUTED)}
    mark = _mark(phase.basis) if phase.basis else waiting.get(phase.status, ink("○ ahead", MUTED))
    quiet = phase.status in ("pending", "skipped")
    return line(cell(ink(phase.name, MUTED if quiet else ""), _NAME), mark)


def _guardrail(rail: Stage) -> Content:
    name = cell(ink(_GUARDED.get(rail.name, "step order")), _KIND)
    if rail.name == NO_SKIPPING:
        return line(
            name, ink("kept" if rail.basis else "⊘ no skipping", "" if rail.basis else MUTED)
        )
    if rail.basis:
        return line(name, ink("cleared "), _mark(rail.basis))
    return line(name, ink(f"⊘ until {CLEARED_BY[rail.name]}", MUTED))


def _claim(claim: Conclusion, grounding: Grounding, width: int) -> list[Content]:
    early = ink(f"▲ before {CLEARED_BY[claim.before]}", WARN) if claim.before else BLANK
    about = dotted(early, ink(cited(claim), MUTED), _scope(claim.plan, grounding))
    return [
        *prose(claim.statement, width, lead=label(claim.kind.replace("_", " "), _KIND)),
        *_below(about, width),
    ]


def _entry(entry: Entry, grounding: Grounding, width: int) -> list[Content]:
    source = entry.source
    if entry.basis in ("checked", "refuted"):
        source = f"{entry.file}{f':{entry.line}' if entry.line else ''} at {short(entry.commit)}"
    about = dotted(_mark(entry.basis), ink(source, MUTED), _scope(entry.plan, grounding))
    quote = f"“{' '.join(entry.quote.split())}”" if entry.quote else ""
    return [
        *prose(entry.finding, width, lead=label(f"{entry.number} {entry.kind}", _KIND)),
        *_below(about, width),
        *(prose(quote, width, MUTED, lead=label("", _KIND)) if quote else ()),
    ]


def _scope(plan: int, grounding: Grounding) -> Content:
    earlier = plan < len(grounding.plans)
    return ink(f"under {grounding.plans[plan - 1].keyword}", MUTED) if earlier else BLANK


def _below(about: Content, width: int) -> list[Content]:
    return [line(label("", _KIND), row) for row in about.wrap(max(width - _KIND, 8))]
