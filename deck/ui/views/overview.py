"""The Overview tab: can this land, and if not, why not?"""

from collections import Counter

from textual.content import Content

from deck.core.merging import Assessment
from deck.core.runs import Detail, Step, Summary
from deck.core.text import count, listed
from deck.ui.views import evidence, history
from deck.ui.views.ink import (
    ACCENT,
    BAD,
    BLANK,
    GOOD,
    MUTED,
    RULE,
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
    short,
    spread,
)
from deck.ui.views.marks import gap_mark, only_claims_merged

_MOST_FILES = 12
_UNCONFIRMED = "the run reports a merge, which deck has not seen on the forge"


def title(detail: Detail, width: int) -> Content:
    """The line above every tab, so that a diff or a log is never read without its run."""
    run, right = detail.summary, BLANK
    if detail.merge:
        candidate = detail.merge.candidate
        branch = ink(candidate.branch, MUTED).truncate(width // 5, ellipsis=True)
        target = ink(candidate.target, MUTED).truncate(width // 6, ellipsis=True)
        head, base = ink(short(candidate.head), ACCENT), ink(short(candidate.base), MUTED)
        right = line(ink(" "), line(branch, head, ink("→", MUTED), target, base, gap=" "))
    elif run.view_only:
        right = ink(" view-only", MUTED)
    return spread(ink(run.task or run.run_id, STRONG), right, width)


def page(detail: Detail, width: int) -> list[Content]:
    merge, run = detail.merge, detail.summary
    merged = run.need == "merged" or bool(merge and merge.merged_as)
    steps = [_step(step, run, merged) for step in detail.track]
    track = ink(" ─ ", RULE).join(steps).wrap(width) if steps else []
    return paragraphs(
        [*track, *(_verdict(merge, width) if merge else [])],
        history.pending(detail.pending_decision, width),
        evidence.gate_table(detail.gates, width),
        [
            row
            for gap in detail.gaps
            for row in prose(gap.message, width, lead=line(gap_mark(gap), ink("  ")))
        ],
        [
            row
            for flag in detail.risk_flags
            for row in prose(flag, width, lead=ink("▲ risk  ", WARN))
        ],
        history.feedback(detail.feedback[-1:], width),
        _changes(merge, width) if merge and merge.changes else [],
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
    lead = ink("■ blocker  ", WARN)
    return [row for blocker in merge.blockers for row in prose(blocker.message, width, lead=lead)]


def change_totals(merge: Assessment) -> Content:
    roles = Counter(change.role for change in merge.changes if change.role != "source")
    touched = ", ".join(count(number, f"{role} file") for role, number in roles.items())
    added = sum(change.added or 0 for change in merge.changes)
    removed = sum(change.removed or 0 for change in merge.changes)
    return line(
        ink(count(len(merge.changes), "file")),
        line(ink(f"+{added}", GOOD), ink(f"−{removed}", BAD), gap=" "),
        ink(touched, WARN) if touched else ink("no test or config changes", MUTED),
        gap="  ",
    )


def _changes(merge: Assessment, width: int) -> list[Content]:
    shown = merge.changes[:_MOST_FILES]
    paths = min(max(ink(change.path).cell_length for change in shown), width - 24)
    rows = [change_totals(merge)]
    for change in shown:
        size = "binary" if change.added is None else f"+{change.added} −{change.removed}"
        role = ink(change.role, MUTED if change.role == "source" else WARN)
        rows.append(line(cell(role, 10), cell(ink(change.path), paths), ink(f"  {size}", MUTED)))
    if rest := len(merge.changes) - len(shown):
        rows.append(line(label(""), ink(f"and {rest} more", MUTED)))
    return rows


def _items(detail: Detail) -> list[Content]:
    rows = [
        line(cell(ink(name), 24), ink(f" reported {status}", MUTED))
        for name, status in detail.items.items()
    ]
    return [heading("Plan"), *rows] if rows else []


def _facts(detail: Detail, width: int) -> list[Content]:
    run = detail.summary
    facts = {
        "task": run.task if run.task and len(run.task) > width // 2 else None,
        "state": f"{run.state}: {_UNCONFIRMED}" if only_claims_merged(run) else run.state,
        "next": listed([option.action for option in detail.next_options], 8),
        "procedure": dotted(ink(run.procedure or ""), ink(run.mode or "")).plain,
        "forge": detail.merge.forge if detail.merge else None,
        "source": run.source,
        "run": run.run_id,
    }
    return [
        row
        for name, value in facts.items()
        if value
        for row in prose(value, width, MUTED, lead=label(name))
    ]
