"""The Overview tab: can this land, and if not, why not?"""

from textual.content import Content

from deck.core.gates import UNDER_WAY
from deck.core.merging import Assessment, Gap
from deck.core.runs import Detail, Step, Summary
from deck.core.text import listed
from deck.ui.views import evidence, files, history
from deck.ui.views.ink import (
    ACCENT,
    BAD,
    GOOD,
    MUTED,
    RULE,
    STRONG,
    WARN,
    cell,
    dotted,
    heading,
    homely,
    ink,
    label,
    line,
    paragraphs,
    prose,
    short,
    spread,
)
from deck.ui.views.marks import gap_mark, only_claims_merged

_FACT = 12
_LEADS = {
    "sent_back": ("← returned", WARN),
    "blocking_gap": ("▲ gap", BAD),
    "gap_not_acknowledged": ("▲ gap", WARN),
}
_UNCONFIRMED = "the run reports a merge, which deck has not seen on the forge"


def title(detail: Detail, width: int, *, alone: bool) -> Content:
    """Above every tab, so that nothing is read without its run. `alone`: the subtitle is below."""
    run = detail.summary
    task = ink(run.task or run.run_id, STRONG)
    return task if alone else spread(task, line(ink(" "), subtitle(detail, width * 3 // 5)), width)


def subtitle(detail: Detail, width: int) -> Content:
    if detail.merge is None:
        return ink("view-only" if detail.summary.view_only else "", MUTED)
    candidate = detail.merge.candidate
    target = ink(candidate.target, MUTED).truncate(max(width // 4, 4), ellipsis=True)
    head, base = ink(short(candidate.head), ACCENT), ink(short(candidate.base), MUTED)
    rest = line(head, ink("→", MUTED), target, base, gap=" ")
    room = max(width - rest.cell_length - 1, 4)
    return line(ink(candidate.branch, MUTED).truncate(room, ellipsis=True), rest, gap=" ")


def page(detail: Detail, width: int) -> list[Content]:
    merge, run = detail.merge, detail.summary
    merged = run.need == "merged" or bool(merge and merge.merged_as)
    steps = [_step(step, run, merged) for step in detail.track]
    track = ink(" ─ ", RULE).join(steps).wrap(width) if steps else []
    return paragraphs(
        track,
        _verdict(merge, width) if merge else [],
        history.pending(detail.pending_decision, width),
        evidence.gate_table(detail.gates, width),
        [
            row
            for gap in detail.gaps
            if not (merge and merge.blockers and not merged and _blocks(gap))
            for row in prose(gap.message, width, lead=line(gap_mark(gap), ink("  ")))
        ],
        [
            row
            for flag in detail.risk_flags
            for row in prose(flag, width, lead=ink("▲ risk  ", WARN))
        ],
        [] if run.need == "returned" else history.feedback(detail.feedback[-1:], width),
        files.change_table(merge, width) if merge and merge.changes else [],
        _items(detail),
        _facts(detail, width),
    )


def _step(step: Step, run: Summary, merged: bool) -> Content:
    if step.name.casefold() == "merged" and step.status != "ahead" and not merged:
        return ink(f"{step.name} (reported)", MUTED)
    if step.status == "done":
        return line(ink(step.name), ink(" ✓", MUTED if run.view_only else GOOD))
    if step.status == "failed":
        return ink(f"{step.name} ✗", BAD)
    if step.status == "current":
        return ink(f"{step.name} ●", f"bold {ACCENT}")
    return ink(step.name, MUTED)


def _verdict(merge: Assessment, width: int) -> list[Content]:
    if merge.merged_as:
        signer = f", signed by {merge.merged_by}" if merge.merged_by else ""
        return prose(f"✓ Merged as {short(merge.merged_as)}{signer}", width, GOOD)
    if not merge.blockers:
        return [line(ink("◆ Ready", ACCENT), ink("  Read the diff, then sign.", MUTED))]
    unmet = [gate.status for gate in merge.gates if gate.status != "pass"]
    if len(unmet) == len(merge.blockers) and all(status in UNDER_WAY for status in unmet):
        return [line(ink("◐ Not yet", ACCENT), ink("  The gates are running.", MUTED))]
    rows = []
    for blocker in sorted(merge.blockers, key=lambda each: each.code not in _LEADS):
        mark, style = _LEADS.get(blocker.code, ("■ blocker", BAD))
        rows += prose(blocker.message, width, lead=cell(ink(mark, style), _FACT))
    return rows


def _blocks(gap: Gap) -> bool:
    """Such a gap is already told among the blockers."""
    return gap.severity != "hint" and not gap.acknowledged


def _items(detail: Detail) -> list[Content]:
    names = min(max([_FACT - 2, *map(len, detail.items)]), 28)
    rows = [
        line(cell(ink(name), names), ink(f"  reported {status}", MUTED))
        for name, status in detail.items.items()
    ]
    return [heading("Plan"), *rows] if rows else []


def _facts(detail: Detail, width: int) -> list[Content]:
    run = detail.summary
    facts = {
        "task": run.task if run.task and len(run.task) > max(width // 2, 40) else None,
        "state": f"{run.state}: {_UNCONFIRMED}" if only_claims_merged(run) else run.state,
        "next": None if detail.merge else listed([o.action for o in detail.next_options], 8),
        "procedure": dotted(ink(run.procedure or ""), ink(run.mode or "")).plain,
        "forge": homely(detail.merge.forge) if detail.merge else None,
        "source": homely(run.source),
        "run": run.run_id,
    }
    return [
        row
        for name, value in facts.items()
        if value
        for row in prose(value, width, MUTED, lead=label(name, _FACT))
    ]
