"""What a reviewer reads just before signing. Only gaps and team rules can make it exceed 80x24."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from textual.content import Content

from deck.lock.overrides import Override
from deck.merge.signatures import would_cosign
from deck.model.commit_message import Squash
from deck.model.forge import Alarm, Method, describe_override
from deck.model.gaps import Gap
from deck.model.gates import EXIT_CODE_ONLY, GateResult, gate_label
from deck.model.merge import Assessment, Signatures
from deck.model.text import count, listed
from deck.status.json_output import signature_labels
from deck.ui.views.changed_files import change_totals
from deck.ui.views.stacks import dialog_lines
from deck.ui.views.status_marks import gap_glyph, gate_mark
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
    label,
    left_and_right,
    line,
    paragraphs,
    styled,
    with_tilde,
    wrapped,
)

_LEADS = {"signed": ("✓ signed", GOOD), "override": ("▲ override", WARN)}


def signed_so_far(signatures: Signatures | None, width: int, indent: int) -> list[Content]:
    """Return the signatures and overrides that the request already has."""
    return [
        row
        for name, text in signature_labels(signatures)
        for row in wrapped(text, width, lead=cell(styled(*_LEADS[name]), indent))
    ]


def signature_rules(signatures: Signatures | None, width: int) -> list[Content]:
    """Return who must sign, and whether this signature lands the change."""
    if signatures is None:
        return []
    rows = []
    for each in signatures.tallies:
        signed = f", signed by {listed(each.signed)}" if each.signed else ""
        rule, who = each.rule, count(each.rule.count, "reviewer")
        if names := listed(rule.reviewers):
            who = names if rule.count == len(rule.reviewers) else f"{rule.count} of {names}"
        text = f"{who} for {listed(each.paths, 1)}{signed}"
        rows += wrapped(text, width, lead=label("needs"))
    if signatures.turn == "cosign":
        effect = "nothing lands yet: another reviewer signs after you"
        rows += wrapped(effect, width, ACCENT, label("then"))
    elif rows:
        rows += wrapped("it lands: yours is the last signature", width, ACCENT, label("then"))
    return rows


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
    squash: Squash | None = None,
) -> list[Content]:
    """Return the merge dialog's lines. `viewed` and `signer` are None until they have been read."""
    candidate, waiting = merge.candidate, styled("…", MUTED)
    queued = bool(merge.pull and merge.pull.queue)
    choices = (
        styled(f"● {each}", STRONG) if each == method else styled(f"○ {each}", MUTED)
        for each in methods
    )
    forge, room = with_tilde(merge.forge), width - label("").cell_length
    hints = [gap for gap in merge.gaps if gap.severity == "hint"]
    facts = [
        ("forge", styled(forge if len(forge) <= room else f"…{forge[1 - room :]}")),
        ("target", styled(candidate.target, STRONG)),
        ("base", _commit(candidate.base, "")),
        ("head", line(_commit(candidate.head, f"bold {ACCENT}"), styled(f"  {candidate.branch}"))),
        ("gates", gate_totals(merge.gates)),
        *([("proposed", _new_gate_totals(merge.new_gates))] if merge.new_gates else []),
        ("gaps", _gap_totals(merge.gaps)),
        *([("hints", _hint_totals(hints, room))] if hints else []),
        ("changes", change_totals(merge)),
        ("viewed", waiting if viewed is None else _viewed(merge, viewed)),
        ("signer", styled(signer) if signer else waiting),
    ]
    if not would_cosign(merge):  # Whoever lands it chooses the method.
        facts.append(
            ("method", line(*choices, styled("by the merge queue" * queued, MUTED), gap="   "))
        )
        facts += [("author", _squash_totals(squash))] if squash and not queued else []
    rows = [styled(title, STRONG), BLANK, *(line(label(name), value) for name, value in facts)]
    gap_rows = [
        row
        for gap in merge.gaps
        if gap.severity != "hint"
        for row in wrapped(
            gap.message, width, lead=styled("△ " if gap.acknowledged else "■ ", WARN)
        )
    ]
    warnings = merge.pull.warnings if merge.pull and not would_cosign(merge) else ()
    gap_rows[:0] = (
        row for each in warnings for row in wrapped(each, width, WARN, styled("▲ ", WARN))
    )
    rows = [cell(row, width) for row in rows]
    rows[2:2] = dialog_lines(merge, width)
    if override:
        rows[2:2] = wrapped(describe_override(override), width, f"bold {WARN}", label("override"))
    return paragraphs([*rows, *signature_rules(merge.signatures, width)], gap_rows)


def title_rows(title: str, width: int, *, editable: bool) -> list[Content]:
    """Return the whole title, with the key that edits it."""
    hint = line(styled("ctrl+t", f"bold {ACCENT}"), styled("edit", MUTED), gap=" ")
    first, *rest = wrapped(title, width - hint.cell_length - 2, STRONG)
    return [left_and_right(first, hint, width) if editable else first, *rest]


def _squash_totals(squash: Squash) -> Content:
    others = len(squash.people) - 1
    return dot_joined(
        styled(str(squash.author or "the signer")),
        styled(count(others, "co-author")) if others > 0 else BLANK,
        styled(f"{count(len(squash.messages), 'message')} kept", MUTED),
    )


def _commit(commit: str | None, style: str) -> Content:
    return line(styled((commit or "")[:7], style), styled((commit or "")[7:], MUTED))


def gate_totals(gates: Sequence[GateResult]) -> Content:
    """Return one line that names the gates that have not passed, or says that all have."""
    if not gates:
        return styled("▲ none: nothing was run", WARN)
    if unmet := [gate for gate in gates if gate.status != "pass"]:
        return dot_joined(*(line(gate_mark(gate), styled(gate.name), gap=" ") for gate in unmet))
    unsandboxed = any(gate.isolation == "none" for gate in gates)
    return line(
        styled(f"✓ {len(gates)}/{len(gates)} pass", GOOD),
        styled("no sandbox", WARN) if unsandboxed else BLANK,
        styled(EXIT_CODE_ONLY, WARN) if any(gate.exit_code_only for gate in gates) else BLANK,
        styled(", ".join(gate.name for gate in gates), MUTED),
        gap="  ",
    )


def _new_gate_totals(gates: Sequence[GateResult]) -> Content:
    return gate_totals([replace(gate, name=gate_label(gate.name)) for gate in gates])


def _gap_totals(gaps: Sequence[Gap]) -> Content:
    acknowledged, still_open = sum(g.acknowledged for g in gaps), sum(g.is_open for g in gaps)
    return dot_joined(
        styled(f"■ {still_open} open", BAD) if still_open else BLANK,
        styled(f"△ {acknowledged} acknowledged, listed below", WARN) if acknowledged else BLANK,
        BLANK if acknowledged or still_open else styled("none"),
    )


def _hint_totals(hints: Sequence[Gap], room: int) -> Content:
    """Count the hints, and name as many kinds as fit in `room` cells, with their numbers."""
    places = Counter(gap.code for gap in hints for _ in gap.all_places or [None])
    names = [code.replace("_", " ") + f" ×{n}" * (n > 1) for code, n in places.items()]
    lead = f"{gap_glyph('hint', acknowledged=False)} {places.total()}"
    texts = (listed(names, limit) for limit in range(len(names), 0, -1))
    fitting = next((each for each in texts if len(lead) + 2 + len(each) <= room), listed(names, 1))
    return line(styled(lead, WARN), styled(fitting), gap="  ")


def _viewed(merge: Assessment, viewed: frozenset[str]) -> Content:
    viewed_count = sum(change.path in viewed for change in merge.changes)
    text = f"{viewed_count} of {count(len(merge.changes), 'file')}"
    return styled(text) if viewed_count == len(merge.changes) else styled(f"▲ {text}", WARN)


def alarm_facts(alarm: Alarm, width: int) -> list[Content]:
    """Return the alarm dialog's lines."""
    subject = {"history_rewritten": "moved", "forge_changed": "forge"}.get(alarm.code, "commit")
    facts = {"source": with_tilde(alarm.source), "branch": alarm.branch, subject: alarm.subject}
    effect = "unblocks merging" if alarm.blocks else "clears the alarm"
    return paragraphs(
        wrapped(alarm.message, width, lead=styled("▲ ", BAD))[:5],
        [row for name, text in facts.items() for row in wrapped(text, width, lead=label(name))[:2]],
        wrapped(
            f"Your signature {effect}. It undoes nothing, and the audit still lists this.",
            width,
            MUTED,
        ),
    )
