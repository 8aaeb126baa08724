"""What a reviewer reads just before signing. Only gaps and team rules can outgrow 80x24."""

from collections.abc import Sequence

from textual.content import Content

from deck.core.board import Alarm
from deck.core.gates import GateResult
from deck.core.merging import Assessment, Gap, Method
from deck.core.team.blocking import cosigns
from deck.core.team.shapes import override_words
from deck.core.text import count
from deck.lock.overrides import Override
from deck.ui.views.files import change_totals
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
    homely,
    ink,
    label,
    line,
    paragraphs,
    prose,
)
from deck.ui.views.marks import gate_mark
from deck.ui.views.signatures import signature_rules


def merge_facts(
    title: str,
    merge: Assessment,
    width: int,
    *,
    viewed: frozenset[str] | None,
    signer: str | None,
    methods: Sequence[Method],
    method: Method,
    override: Override | None = None,
) -> list[Content]:
    """`viewed` and `signer` are None until the desk has answered."""
    candidate, waiting = merge.candidate, ink("…", MUTED)
    queued = bool(merge.pull and merge.pull.queue)
    choices = (
        ink(f"● {each}", STRONG) if each == method else ink(f"○ {each}", MUTED) for each in methods
    )
    forge, room = homely(merge.forge), width - label("").cell_length
    facts = [
        ("forge", ink(forge if len(forge) <= room else f"…{forge[1 - room :]}")),
        ("target", ink(candidate.target, STRONG)),
        ("base", _commit(candidate.base, "")),
        ("head", line(_commit(candidate.head, f"bold {ACCENT}"), ink(f"  {candidate.branch}"))),
        ("gates", gate_totals(merge.gates)),
        ("gaps", _gap_totals(merge.gaps)),
        ("changes", change_totals(merge)),
        ("viewed", waiting if viewed is None else _viewed(merge, viewed)),
        ("signer", ink(signer) if signer else waiting),
    ]
    if not cosigns(merge):  # Whoever lands it chooses the method.
        facts.append(
            ("method", line(*choices, ink("by the merge queue" * queued, MUTED), gap="   "))
        )
    rows = [ink(title, STRONG), BLANK, *(line(label(name), value) for name, value in facts)]
    signed_for = [
        row
        for gap in merge.gaps
        if gap.severity != "hint"
        for row in prose(gap.message, width, lead=ink("△ " if gap.acknowledged else "■ ", WARN))
    ]
    rows = [cell(row, width) for row in rows]
    if override:
        rows[2:2] = prose(override_words(override), width, f"bold {WARN}", label("override"))
    return paragraphs([*rows, *signature_rules(merge.signatures, width)], signed_for)


def _commit(commit: str | None, style: str) -> Content:
    return line(ink((commit or "")[:7], style), ink((commit or "")[7:], MUTED))


def gate_totals(gates: Sequence[GateResult]) -> Content:
    if not gates:
        return ink("▲ none: nothing was run", WARN)
    if unmet := [gate for gate in gates if gate.status != "pass"]:
        return dotted(*(line(gate_mark(gate), ink(gate.name), gap=" ") for gate in unmet))
    exposed = any(gate.isolation == "none" for gate in gates)
    return line(
        ink(f"✓ {len(gates)}/{len(gates)} pass", GOOD),
        ink("no sandbox", WARN) if exposed else BLANK,
        ink(", ".join(gate.name for gate in gates), MUTED),
        gap="  ",
    )


def _gap_totals(gaps: Sequence[Gap]) -> Content:
    known, hints = sum(g.acknowledged for g in gaps), sum(g.severity == "hint" for g in gaps)
    still_open = sum(gap.is_open for gap in gaps)
    return dotted(
        ink(f"■ {still_open} open", BAD) if still_open else BLANK,
        ink(f"△ {known} acknowledged, listed below", WARN) if known else BLANK,
        ink(count(hints, "hint"), MUTED) if hints else BLANK,
        BLANK if gaps else ink("none"),
    )


def _viewed(merge: Assessment, viewed: frozenset[str]) -> Content:
    seen = sum(change.path in viewed for change in merge.changes)
    text = f"{seen} of {count(len(merge.changes), 'file')}"
    return ink(text) if seen == len(merge.changes) else ink(f"▲ {text}", WARN)


def alarm_facts(alarm: Alarm, width: int) -> list[Content]:
    subject = {"history_rewritten": "moved", "forge_changed": "forge"}.get(alarm.code, "commit")
    facts = {"source": homely(alarm.source), "branch": alarm.branch, subject: alarm.subject}
    effect = "lets merges go on" if alarm.blocks else "clears the alarm"
    return paragraphs(
        prose(alarm.message, width, lead=ink("▲ ", BAD))[:5],
        [row for name, text in facts.items() for row in prose(text, width, lead=label(name))[:2]],
        prose(
            f"Your signature {effect}. It undoes nothing, and the audit still lists this.",
            width,
            MUTED,
        ),
    )
