"""A task: what was handed off, and what its receipt says."""

from __future__ import annotations

from typing import TYPE_CHECKING

from textual.content import Content

from deck.core.runs import Detail
from deck.core.text import listed
from deck.ui.views.ink import BAD, GOOD, MUTED, heading, ink, label, line, paragraphs, prose, short

if TYPE_CHECKING:
    from deck.core.tasks.handoff import Handoff

_FACT = 12
_MOST_LINES = 6  # of one fact


def speaks_for(detail: Detail) -> bool:
    """A verdict implies the agent's next step, so its options need not push the gaps down."""
    pending = detail.pending_decision
    return detail.handoff is not None and not (pending and pending.for_human)


def verdict(handoff: Handoff | None, width: int) -> list[Content]:
    if handoff is None:
        return []
    if handoff.problem:
        return prose(handoff.problem.advice, width, lead=ink("■ blocker   ", BAD))
    if handoff.verified:
        caveat = "By the task's own check, which is not a merge gate."
        return prose(caveat, width, MUTED, lead=ink("✓ Verified  ", GOOD))
    if handoff.has_verdict and handoff.receipt:
        said = "success" if handoff.receipt.claims.success else "failure too"
        return [line(ink("✗ Not verified", BAD), ink(f"  The receipt claims {said}.", MUTED))]
    return [ink("… Waiting for a receipt.", MUTED)] if handoff.state == "pending" else []


def records(handoff: Handoff | None, width: int) -> list[Content]:
    if handoff is None:
        return []
    return paragraphs(_receipt(handoff, width), _snapshot(handoff, width))


def _snapshot(handoff: Handoff, width: int) -> list[Content]:
    snapshot = handoff.snapshot
    failure, expect = snapshot.failure, snapshot.verification.expect
    expected = [
        *([f"exit code {expect.exit_code}"] if expect.exit_code else []),
        *(f'output with "{each}"' for each in expect.must_include),
        *(f'output without "{each}"' for each in expect.must_not_include),
    ]
    facts = {
        "fails in": f"{failure.file_rel}:{failure.line}" if failure.line else failure.file_rel,
        "commit": short(snapshot.repo.commit_sha),
        "may change": listed(snapshot.writable, 8),
        "check": snapshot.verification.cmd.strip(),
        "expects": listed(expected, 8),
        "remarks": "\n".join(map(str, snapshot.invariants)),
        "task id": snapshot.task_id,
    }
    about = ink(f"  {snapshot.procedure} · {snapshot.determinism}", MUTED)
    return [line(heading("Snapshot"), about).truncate(width, ellipsis=True), *_rows(facts, width)]


def _receipt(handoff: Handoff, width: int) -> list[Content]:
    if (receipt := handoff.receipt) is None:
        return []
    claims = receipt.claims
    outcome = "success" if claims.success else "failure"
    facts = {
        "claims": f"{outcome}, with {claims.confidence} confidence",
        "touched": listed(claims.files_touched, 8) or "nothing",
        "rationale": claims.rationale,
        "assumes": "\n".join(each.text for each in claims.assumptions_made),
        "blocked by": "\n".join(receipt.blockers),
    }
    return [line(heading("Receipt"), ink("  the agent's word", MUTED)), *_rows(facts, width)]


def _rows(facts: dict[str, str], width: int) -> list[Content]:
    rows = []
    for name, text in facts.items():
        lines = prose(text, width, lead=label(name, _FACT)) if text else []
        if len(lines) > _MOST_LINES + 1:
            more = ink(f"and {len(lines) - _MOST_LINES} more lines, among the artifacts", MUTED)
            lines[_MOST_LINES:] = [line(label("", _FACT), more)]
        rows += lines
    return rows
