"""The merge verdict, as one pure function. The button, the CLI and the agents all read it.

To block merges for a new reason, return a `Blocker` in a `CheckResult`, and list the check in
`status.assessor`. A check can add gaps and blockers, and has no way to remove one.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

from deck.forge.protocol import ForgeReport
from deck.lock.overrides import OVERRIDABLE, Override
from deck.lock.rules import POLICY_PATH
from deck.merge.repair import repair_override
from deck.merge.signatures import (
    SignatureFacts,
    choose_override,
    missing_signatures,
    needed_override,
    signature_status,
    with_cosigning_review,
)
from deck.model.changes import FileChange
from deck.model.decision_notes import DecisionNote
from deck.model.diagnostics import Diagnostic
from deck.model.evidence import StoredEvidence
from deck.model.forge import Alarm
from deck.model.gaps import Gap, GapSeverity, mark_acknowledged, raise_hints
from deck.model.gates import GateResult
from deck.model.grounding import Grounding
from deck.model.merge import Assessment, Blocker, Candidate, EarlierBase, Signatures
from deck.model.next_steps import left_to_verifier
from deck.model.policy import Policy
from deck.model.runs import Feedback
from deck.model.text import listed

# Why a run's own procedure keeps its request from landing.
ProcedureHold = Literal["ended", "paused", "not_reached"]

GATE_ADVICE = {
    "fail": "failed.",
    "timeout": "timed out.",
    "blocked": "could not start. Read its log.",
    "pending": "is waiting for its turn.",
    "running": "is still running.",
    "stale": "ran on an earlier candidate.",
    "missing": "has not run.",
    "interrupted": "was interrupted.",
    "unreadable": "has evidence that cannot be read.",
    "reported": "is only reported.",
}


class Merged(NamedTuple):
    """The commit as which a request has landed, read from the forge."""

    commit: str
    message: str
    reviewer: str | None = None  # None if no approval matches the commit
    signatures: Signatures | None = None


@dataclass(frozen=True)
class MergeFacts:
    """Everything that the verdict depends on, apart from the features' checks."""

    forge: str
    policy: Policy
    policy_commit: str | None
    candidate: Candidate
    report: ForgeReport
    changes: tuple[FileChange, ...] = ()
    gates: tuple[GateResult, ...] = ()  # those that deck runs itself
    evidence: StoredEvidence | None = None  # what `gates` was computed from
    acknowledged: frozenset[str] = frozenset()  # ids of gaps
    alarms: tuple[Alarm, ...] = ()
    closed: bool = False
    hold: ProcedureHold | None = None
    sent_back: Feedback | None = None
    merged: Merged | None = None
    signatures: SignatureFacts | None = None  # None where one plain signature is enough
    host_problem: Diagnostic | None = None  # the workspace's host is not answering
    forge_problem: Diagnostic | None = None
    policy_problem: Diagnostic | None = None  # with the policy on the forge
    candidate_problem: Diagnostic | None = None  # the head could not be read
    new_policy_problem: Diagnostic | None = None  # with the policy that the merge would leave
    new_policy: Policy | None = None  # that policy, if the change edits it and it is valid
    hook_update: str | None = None  # how to update the forge's hook, if it would refuse a repair
    earlier_base: EarlierBase | None = None  # it only changes the wording of a blocker


@dataclass(frozen=True)
class CheckResult:
    """What one feature adds to a verdict."""

    gaps: tuple[Gap, ...] = ()
    blockers: tuple[Blocker, ...] = ()
    comparisons: tuple[GateResult, ...] = ()  # gates that ran on other trees
    new_gates: tuple[GateResult, ...] = ()  # gates of the policy that the change proposes
    related_runs: tuple[str, ...] = ()  # other runs that can change this result
    decision_notes: tuple[DecisionNote, ...] = ()
    grounding: Grounding | None = None


def assess(facts: MergeFacts, checks: Sequence[CheckResult] = ()) -> Assessment:
    """Return the request's gates, its gaps, and every reason that it cannot be merged."""
    found = raise_hints((gap for each in checks for gap in each.gaps), facts.policy.review_hints)
    found = mark_acknowledged(found, facts.acknowledged)
    gaps = tuple(sorted(found, key=lambda gap: get_args(GapSeverity).index(gap.severity)))
    gates, merged, pull = (*facts.gates, *_forge_checks(facts)), facts.merged, facts.report.pull
    new_gates = tuple(result for each in checks for result in each.new_gates)
    signatures = merged.signatures if merged else None
    if merged:
        blockers = [Blocker("already_merged", merged.message)]
    else:
        override = needed_override(gates, gaps)
        repair = _repair(facts, (*gates, *new_gates), gaps)
        if facts.signatures:
            rules, is_current = facts.signatures.rules, facts.hook_update is None
            usable = repair if [each.path for each in facts.changes] == [POLICY_PATH] else None
            override = choose_override(rules, override, usable, hook_takes_repairs=is_current)
            signatures = signature_status(facts.signatures, override, pull)
        repairing = override if override and override.repair else None
        if signatures and repairing and facts.hook_update:
            signatures = replace(signatures, no_override=facts.hook_update)
        blockers = [
            *_run_blockers(facts),
            *_forge_blockers(facts),
            *_candidate_blockers(facts),
            *facts.report.blockers,
            *(_repair_blockers(facts, repairing) if repairing else _gate_blockers(facts, repair)),
            *_check_report_blockers(facts),
            *(blocker for each in checks for blocker in each.blockers),
            *gap_blockers(gaps),
        ]
        if facts.evidence and facts.evidence.outside_verifier:
            blockers = list(map(left_to_verifier, blockers))
        if signatures and (missing := missing_signatures(signatures)):
            # The caller will not be the one who merges, so the forge's rules for that can wait.
            blockers = [*(each for each in blockers if not each.last_signer_only), *missing]
            pull = pull and with_cosigning_review(pull, signatures)
    return Assessment(
        forge=facts.forge,
        candidate=facts.candidate,
        policy_commit=facts.policy_commit,
        gates=gates,
        gaps=gaps,
        blockers=tuple(blockers),
        changes=facts.changes,
        merged_as=merged.commit if merged else None,
        merged_by=merged.reviewer if merged else None,
        comparisons=tuple(result for each in checks for result in each.comparisons),
        new_gates=new_gates,
        remarks=tuple(note for each in checks for note in each.decision_notes),
        grounding=next((each.grounding for each in checks if each.grounding), None),
        related_runs=tuple(dict.fromkeys(run for each in checks for run in each.related_runs)),
        signatures=signatures,
        pull=pull,
        methods=facts.report.methods,
        earlier_base=facts.earlier_base,
    )


def gap_blockers(gaps: Iterable[Gap]) -> Iterator[Blocker]:
    """Yield a blocker for each blocking gap, and for each review gap that is not acknowledged."""
    for gap in gaps:
        if gap.severity == "blocking":
            yield Blocker("blocking_gap", gap.message, overridable=True)
        elif gap.severity == "review" and not gap.acknowledged:
            yield Blocker("gap_not_acknowledged", gap.message)


def check_blockers(checks: Sequence[GateResult], *, needs_a_check: bool) -> Iterator[Blocker]:
    """Yield a blocker for each of the forge's own checks that has not passed."""
    for each in checks:
        if each.status != "pass":
            yield Blocker("gate_not_passed", f"The check {each.name} has not passed. {each.reason}")
    if needs_a_check and not checks:
        message = "No check has passed on this commit, so nothing was checked."
        yield Blocker("no_checks", f"{message} Add CI, or a gate in .deck/policy.yaml.")


def host_advice(fault: Diagnostic) -> str:
    """Return the message for a workspace whose host is not answering."""
    return f"{fault.path} is not answering, so this may be out of date. {fault.advice}"


def _forge_checks(facts: MergeFacts) -> tuple[GateResult, ...]:
    if facts.report.has_checks:
        return facts.report.checks or ()
    reason = "This forge reports no checks."
    return tuple(
        GateResult(n, "missing", reason=reason, source="forge") for n in facts.policy.checks
    )


def _run_blockers(facts: MergeFacts) -> Iterator[Blocker]:
    if facts.hold == "paused":
        yield Blocker("run_paused", "This run is paused.")
    elif facts.hold == "not_reached":
        yield Blocker("step_not_reached", "Its procedure has not reached the merge step yet.")
    if facts.hold == "ended":
        yield Blocker("run_closed", "This run has ended.")
    elif facts.closed:
        yield Blocker("run_closed", "This request was closed.")
    if facts.sent_back:
        yield Blocker("sent_back", f'A reviewer sent it back: "{facts.sent_back.gist}"')


def _forge_blockers(facts: MergeFacts) -> Iterator[Blocker]:
    host, problem = facts.host_problem, facts.forge_problem
    if host:
        yield Blocker("host_unreachable", host_advice(host))
    if facts.report.unreachable:
        yield Blocker("forge_unreachable", facts.report.unreachable)
    elif problem:
        yield Blocker("forge_unreachable", f"{problem.path}: {problem.advice}")
    if problem := facts.policy_problem:
        yield Blocker("policy_invalid", f"The policy on the forge cannot be used. {problem}")
    for alarm in facts.alarms:
        if alarm.blocks:
            yield Blocker(alarm.code, alarm.message, case="alarm")


def _candidate_blockers(facts: MergeFacts) -> Iterator[Blocker]:
    candidate = facts.candidate
    branch, target = candidate.branch, candidate.target
    if problem := facts.candidate_problem:
        yield Blocker("head_unreadable", f"{branch} cannot be read. {problem.advice}")
    elif target not in facts.policy.protected:
        advice = f"The policy protects {listed(facts.policy.protected)}."
        yield Blocker("target_not_protected", f"{target} is not a protected branch. {advice}")
    elif candidate.base is None:
        advice = "Create it at an approved commit."
        yield Blocker("target_missing", f"The forge has no branch {target}. {advice}")
    elif candidate.head is None:
        yield Blocker("branch_missing", f"The branch {branch} is gone.")
    elif candidate.conflicts:
        paths = listed(candidate.conflicts, 20)
        yield Blocker("conflict", f"{branch} conflicts with {target} in {paths}.")
    elif candidate.tree is None:
        yield Blocker("unrelated_history", f"{branch} shares no history with {target}.")
    elif not facts.changes:
        yield Blocker("nothing_to_merge", f"{branch} would change nothing in {target}.")
    if facts.report.conflict and not candidate.conflicts:
        yield Blocker("conflict", facts.report.conflict)
    if problem := facts.new_policy_problem:
        yield Blocker("breaks_policy", f"It would leave the policy unusable. {problem}")


def _repair(
    facts: MergeFacts, results: Sequence[GateResult], gaps: Sequence[Gap]
) -> Override | None:
    """Return the repair that the change would be if it edited no other file."""
    if facts.new_policy is None or facts.new_policy_problem:
        return None
    has_checks = facts.report.has_checks
    return repair_override(
        facts.policy, facts.new_policy, results, gaps, forge_has_checks=has_checks
    )


def _repair_blockers(facts: MergeFacts, repair: Override) -> Iterator[Blocker]:
    """Yield what replaces the gates' blockers when the change repairs the policy."""
    how = "This change edits only the policy, and passes under the new one."
    if repair.gates:
        message = f"The gate {listed(repair.gates)} does not pass under the current policy. {how}"
        yield Blocker("gate_not_passed", message, overridable=True, case="repair")
    else:
        yield Blocker(
            "no_gates", f"The current policy has no gates. {how}", overridable=True, case="repair"
        )
    if facts.hook_update:
        yield Blocker("hook_too_old", facts.hook_update)


def _gate_blockers(facts: MergeFacts, repair: Override | None) -> Iterator[Blocker]:
    policy, report = facts.policy, facts.report
    has_gates = bool(policy.gates) or policy.allow_no_gates
    if not (has_gates or policy.checks or report.has_checks):
        advice = "Add one to the policy, or set `allowNoGates: true`."
        yield Blocker("no_gates", f"The policy has no gates, so nothing was checked. {advice}")
    # With no merged tree no gate can run, and the candidate's own blocker says why.
    for gate in facts.gates if facts.candidate.tree else ():
        if gate.status != "pass":
            advice = GATE_ADVICE.get(gate.status, f"is {gate.status}.")
            if gate.status == "blocked" and gate.reason:
                advice = f"could not start. {gate.reason}"
            case: str = gate.status
            if gate.status == "stale" and facts.earlier_base:
                advice, case = _earlier_advice(gate.name, facts.earlier_base)
            message = f"The gate {gate.name} {advice}"
            if repair and len(facts.changes) > 1:
                message += (
                    " It passes under the new policy, so if the gate is broken, the change "
                    f"to {POLICY_PATH} alone can land first, as a repair."
                )
            yield Blocker("gate_not_passed", message, gate.status in OVERRIDABLE, case=case)
    if not report.has_checks:
        for gate in _forge_checks(facts) if facts.candidate.tree else ():
            advice = "Give it a command to `run` in the policy."
            yield Blocker("check_unavailable", f"{gate.name} is missing. {gate.reason} {advice}")


def _earlier_advice(gate: str, earlier: EarlierBase) -> tuple[str, str]:
    """Return the wording and the case of the blocker for a gate whose base has moved."""
    if gate in earlier.failed_gates:
        return "failed on an earlier base.", "failed_earlier"
    if earlier.outcome == "failed":
        return GATE_ADVICE["stale"], "stale"
    verb = "passed" if earlier.outcome == "passed" else "ran"
    return f"{verb} on an earlier base, and has not run on this one.", "base_moved"


def _check_report_blockers(facts: MergeFacts) -> Iterator[Blocker]:
    """Yield the blockers for the checks of a forge that reports them. No override lifts these."""
    report, has_gates = facts.report, bool(facts.policy.gates) or facts.policy.allow_no_gates
    if not report.has_checks:
        return
    if report.checks is not None:
        yield from check_blockers(report.checks, needs_a_check=not has_gates)
    elif not (report.blockers or report.unreachable):
        yield Blocker("pull_unread", "deck has not read its checks yet. Wait a moment.")
