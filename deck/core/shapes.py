"""The JSON that scripts and agents read. Fields may be added here, never renamed or removed."""

from typing import Any

from deck.core.gates import GateResult
from deck.core.grounding.report import grounding_json
from deck.core.merging import Assessment, Gap, PullView
from deck.core.runs import Decision, Detail, Feedback, Option, PendingDecision, Summary
from deck.core.team.shapes import override_json, signatures_json
from deck.core.times import to_iso
from deck.core.weaving.shapes import weave_json

Json = dict[str, Any]


def summary_json(summary: Summary) -> Json:
    return {
        "runId": summary.run_id,
        "repo": summary.repo,
        "task": summary.task,
        "mode": summary.mode,
        "procedure": summary.procedure,
        "state": summary.state,
        "waitingOn": summary.waiting_on,
        "source": summary.source,
        "createdAt": _time(summary.created_at),
        "updatedAt": _time(summary.updated_at),
        "archived": summary.archived,
        "stale": summary.stale,
        "viewOnly": summary.view_only,
        "draft": summary.draft,
        "tags": list(summary.tags),
    }


def detail_json(detail: Detail) -> Json:
    return {
        **summary_json(detail.summary),
        "gates": [gate_json(gate) for gate in detail.gates],
        "items": [
            {"name": name, "status": "reported", "reportedStatus": status}
            for name, status in detail.items.items()
        ],
        "gaps": [gap_json(gap) for gap in detail.gaps],
        "decisions": [decision_json(decision) for decision in detail.decisions],
        "pendingDecision": detail.pending_decision and _pending_json(detail.pending_decision),
        "nextOptions": [option_json(option) for option in detail.next_options],
        "riskFlags": list(detail.risk_flags),
        "feedback": [_feedback_json(each) for each in detail.feedback],
        "artifacts": [{"name": each.name, "size": each.size} for each in detail.artifacts],
        "merge": detail.merge and merge_json(detail.merge),
        "grounding": detail.grounding and grounding_json(detail.grounding),
        "weave": detail.weave and weave_json(detail.weave),
    }


def gate_json(gate: GateResult) -> Json:
    log = gate.log
    return {
        "name": gate.name,
        "item": gate.item,
        "status": gate.status,
        "reportedStatus": gate.reported_status,
        "claimed": gate.claimed,
        "reason": gate.reason,
        "failureKind": gate.failure_kind,
        "seconds": gate.seconds,
        "tests": gate.tests,
        "failedTests": list(gate.failed_tests),
        "attempt": gate.attempt,
        "isolation": gate.isolation,
        "source": gate.source,
        "log": log and log.place,
    }


def gap_json(gap: Gap) -> Json:
    return {
        "code": gap.code,
        "severity": gap.severity,
        "message": gap.message,
        "claim": gap.claim,
        "evidence": gap.evidence,
        "gate": gap.gate,
        "path": gap.path,
        "line": gap.line,
        "acknowledged": gap.acknowledged,
    }


def decision_json(decision: Decision) -> Json:
    return {
        "action": decision.action,
        "response": decision.response,
        "rationale": decision.rationale,
        "confidence": decision.confidence,
        "reviewer": decision.reviewer,
        "at": _time(decision.at),
        "stateBefore": decision.state_before,
        "stateAfter": decision.state_after,
    }


def option_json(option: Option) -> Json:
    return {
        "action": option.action,
        "description": option.description,
        "requiresLLMDecision": option.requires_llm_decision,
        "riskLevel": option.risk_level,
        "prompt": option.prompt,
        "responseSchema": option.response_schema,
        "objective": option.objective,
        "constraints": list(option.constraints),
    }


def merge_json(merge: Assessment) -> Json:
    candidate = merge.candidate
    return {
        "forge": merge.forge,
        "target": candidate.target,
        "branch": candidate.branch,
        "base": candidate.base,
        "head": candidate.head,
        "tree": candidate.tree,
        "conflicts": list(candidate.conflicts),
        "merged": merge.merged_as is not None,
        "commit": merge.merged_as,
        "reviewer": merge.merged_by,
        "signatures": signatures_json(merge.signatures),
        "override": override_json(merge.signatures.override if merge.signatures else None),
        "pullRequest": merge.pull and _pull_json(merge.pull),
        "comparisons": [
            {"gate": each.name, "trial": each.item, "status": each.status} for each in merge.trials
        ],
        "blockers": [{"code": each.code, "message": each.message} for each in merge.blockers],
    }


def _pull_json(view: PullView) -> Json:
    pull = view.record
    return {
        "number": pull.number,
        "url": pull.url,
        "state": pull.state,
        "draft": pull.draft,
        "methods": list(view.methods),
        "notes": list(view.notes),
    }


def _feedback_json(said: Feedback) -> Json:
    when = _time(said.at)
    return {
        "message": said.message,
        "at": when,
        "head": said.head,
        "by": said.by,
        "gaps": list(said.gaps),
        "comments": [each.as_json() for each in said.comments],
    }


def _pending_json(pending: PendingDecision) -> Json:
    return {
        "prompt": pending.prompt,
        "options": [option_json(option) for option in pending.options],
        "since": _time(pending.since),
        "inferred": pending.inferred,
        "forHuman": pending.for_human,
    }


def _time(moment: float | None) -> str | None:
    return None if moment is None else to_iso(moment)
