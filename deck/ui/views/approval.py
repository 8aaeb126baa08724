"""What a reviewer reads just before signing. It fits 80x24 whatever the run holds."""

from collections.abc import Sequence

from textual.content import Content

from deck.core.board import Alarm
from deck.core.merging import Assessment, Method
from deck.core.text import count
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
from deck.ui.views.marks import gap_mark, gate_mark

_MOST_GAPS = 3


def merge_facts(
    title: str,
    merge: Assessment,
    width: int,
    *,
    viewed: frozenset[str] | None,
    signer: str | None,
    methods: Sequence[Method],
    method: Method,
) -> list[Content]:
    """`viewed` and `signer` are None until the desk has answered."""
    candidate, waiting = merge.candidate, ink("…", MUTED)
    choices = (
        ink(f"● {each}", STRONG) if each == method else ink(f"○ {each}", MUTED) for each in methods
    )
    forge, room = homely(merge.forge), width - label("").cell_length
    facts = [
        ("forge", ink(forge if len(forge) <= room else f"…{forge[1 - room :]}")),
        ("target", ink(candidate.target, STRONG)),
        ("base", _commit(candidate.base, "")),
        ("head", line(_commit(candidate.head, f"bold {ACCENT}"), ink(f"  {candidate.branch}"))),
        ("gates", _gates(merge)),
        *(("" if number else "gaps", row) for number, row in enumerate(_gaps(merge))),
        ("changes", change_totals(merge)),
        ("viewed", waiting if viewed is None else _viewed(merge, viewed)),
        ("signer", ink(signer) if signer else waiting),
        ("method", line(*choices, gap="   ")),
    ]
    rows = [ink(title, STRONG), BLANK, *(line(label(name), value) for name, value in facts)]
    return [cell(row, width) for row in rows]


def _commit(commit: str | None, style: str) -> Content:
    return line(ink((commit or "")[:7], style), ink((commit or "")[7:], MUTED))


def _gates(merge: Assessment) -> Content:
    if not merge.gates:
        return ink("▲ none: nothing was run", WARN)
    if unmet := [gate for gate in merge.gates if gate.status != "pass"]:
        return dotted(*(line(gate_mark(gate), ink(gate.name), gap=" ") for gate in unmet))
    exposed = any(gate.isolation == "none" for gate in merge.gates)
    return line(
        ink(f"✓ {len(merge.gates)}/{len(merge.gates)} pass", GOOD),
        ink("no sandbox", WARN) if exposed else BLANK,
        ink(", ".join(gate.name for gate in merge.gates), MUTED),
        gap="  ",
    )


def _gaps(merge: Assessment) -> list[Content]:
    gaps = sorted(merge.gaps, key=lambda gap: gap.severity == "hint")
    shown = gaps if len(gaps) <= _MOST_GAPS else gaps[: _MOST_GAPS - 1]
    rows = [line(gap_mark(gap), ink(gap.message), gap="  ") for gap in shown]
    if rest := len(gaps) - len(shown):
        rows.append(ink(f"and {rest} more in the Gaps tab", MUTED))
    return rows or [ink("none")]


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
