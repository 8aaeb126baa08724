"""Takes out of a far side's account whatever only a check on this side may say."""

from collections.abc import Callable
from dataclasses import replace

from deck.core.describe import UNCONFIRMED
from deck.core.gates import FINISHED, Content, GateResult
from deck.core.runs import Artifact, Detail, Summary
from deck.store.ssh import wire
from deck.store.ssh.messages import Report

Locate = Callable[[Content], Content]
_LONGEST = 2000


def clipped(row: Summary) -> Summary:
    texts = {
        name: getattr(row, name) for name in ("state", "repo", "task", "mode", "procedure", "note")
    }
    long = {name: text[:_LONGEST] for name, text in texts.items() if len(text or "") > _LONGEST}
    return replace(row, **long) if long else row


def row_of(said: Summary, source: str) -> Summary:
    """Raises BadFrameError."""
    if not wire.is_name(said.run_id):
        raise wire.BadFrameError(f'the run id "{said.run_id[:80]}"')
    checked_here = (said.needs_check or said.is_request) and not said.view_only
    row = replace(clipped(said), source=source, needs_check=checked_here, stale=False)
    if row.state == "merged" and not row.view_only:
        row = replace(row, state=UNCONFIRMED)
    if row.need in ("merge", "merged"):
        row = replace(row, need="verify" if row.waiting_on else "done", note="as reported")
    return row


def detail_of(report: Report, run_id: str, source: str, locate: Locate) -> Detail:
    pending = report.pending_decision
    return Detail(
        summary=row_of(replace(report.summary, run_id=run_id, view_only=True), source),
        track=report.track,
        gates=tuple(_reported(gate, locate) for gate in report.gates),
        items=report.items,
        gaps=tuple(replace(gap, acknowledged=False) for gap in report.gaps),
        decisions=tuple(replace(each, reviewer=None) for each in report.decisions),
        pending_decision=pending and replace(pending, mark=None),
        next_options=report.next_options,
        risk_flags=report.risk_flags,
        feedback=report.feedback,
        timeline=report.timeline,
        artifacts=located(report.artifacts, locate),
    )


def located(artifacts: tuple[Artifact, ...], locate: Locate) -> tuple[Artifact, ...]:
    return tuple(
        Artifact(each.name, min(max(each.size, 0), 1 << 50), locate(each.content))
        for each in artifacts
    )


def _reported(gate: GateResult, locate: Locate) -> GateResult:
    gate = replace(gate, evidence=None, source=None, log=gate.log and locate(gate.log))
    if gate.status in FINISHED and gate.status != "blocked":
        return replace(gate, status="reported", reported_status=gate.status)
    return gate
