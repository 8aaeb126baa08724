"""The merge check for a request's grounding plans.

A request only names the runs that followed a plan, so each of those runs is replayed here.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from deck.forge.commit_verifier import AuditEntry
from deck.forge.project import Project
from deck.forge.protocol import ForgeSnapshot
from deck.gaps.claims import journal_rewritten_gap
from deck.grounding.gaps import check_quotes, grounding_gaps
from deck.merge.facts import RunContext
from deck.merge.verdict import CheckResult, MergeFacts
from deck.model.diagnostics import DeckError
from deck.model.gaps import Gap, mark_acknowledged
from deck.model.merge import Blocker
from deck.procedures.state import ProcedureState
from deck.replay.verified_run import verify_run
from deck.runs.journal import RunDir
from deck.runs.notes import CheckedJournal

LINKED = "linked"  # the event in a grounded run's journal that names a request using its plan
MAX_PLANS = 8  # for one request


class LinkedPlan(NamedTuple):
    """A replayed run that follows a grounding plan, and that requests can link to."""

    run_dir: RunDir
    journal: CheckedJournal
    procedure_state: ProcedureState

    @property
    def abandoned(self) -> bool:
        return self.procedure_state.ending in ("failed", "aborted")

    @property
    def requests(self) -> list[str]:
        """The run ids of the requests that are linked to this plan."""
        return [e.text("request") or "" for e in self.journal.run.events if e.type == LINKED]

    def other_approvals(self, forge: ForgeSnapshot, excluding: str) -> list[AuditEntry]:
        """Return the approvals of the requests that used this plan, except the run `excluding`."""
        others = {self.run_dir.run_id, *self.requests} - {excluding}
        return list(filter(None, (forge.approval_of(e) for e in sorted(others))))


def read_linked_plan(context: RunContext) -> LinkedPlan | None:
    """Replay a run. Return None if it follows no plan, or cannot be read."""
    run_dir, forge = context.run_dir, context.forge
    if not re.fullmatch(r"[0-9A-Z]{26}", run_dir.run_id):
        return None
    try:
        journal, merged = context.journal, forge.approval_of(run_dir.run_id) is not None
        verified = verify_run(context.project, forge, run_dir, journal.run, merged=merged)
    except DeckError:
        return None
    if verified is None or verified.procedure_state.procedure.grounding is None:
        return None
    return LinkedPlan(run_dir, journal, verified.procedure_state)


def check_grounding(
    context: RunContext, facts: MergeFacts, *, required: bool = True
) -> CheckResult:
    """Return the gaps of every plan that the request names, and what the policy still needs.

    `required` is false for an umbrella whose items each have their own plan.
    """
    project, forge, run_dir = context.project, context.forge, context.run_dir
    requests = [e for e in reversed(context.journal.run.events) if e.type == "merge_requested"]
    names = list(dict.fromkeys(name for event in requests for name in event.texts("grounding")))
    plans = {
        name: read_linked_plan(context.for_run(run_dir.sibling(name))) for name in names[:MAX_PLANS]
    }
    latest = next(iter(plans.values()), None)
    gaps: list[Gap] = []
    acknowledged: set[str] = set()
    for name, plan in plans.items():
        own = list(_plan_gaps(project, name, plan, run_dir))
        # The agent cannot fix a plan that it has abandoned, so its gaps must not block for ever.
        gaps += own if plan is latest else map(_downgrade_to_review, own)
        acknowledged.update(plan.journal.acknowledged if plan else ())
    if latest and not facts.merged:
        gaps += _reuse_gaps(latest, forge, run_dir, facts.candidate.head)
    blockers: tuple[Blocker, ...] = ()
    if forge.policy.require_grounding and (required or latest):
        blockers = tuple(_plan_blockers(latest, run_dir, facts.candidate.branch))
    grounding = latest.procedure_state.grounding if latest else None
    return CheckResult(
        mark_acknowledged(gaps, acknowledged),
        blockers,
        grounding=grounding and check_quotes(project, grounding),
    )


def _downgrade_to_review(gap: Gap) -> Gap:
    return replace(gap, severity="review") if gap.severity == "blocking" else gap


def _plan_gaps(
    project: Project, name: str, plan: LinkedPlan | None, request: RunDir
) -> Iterator[Gap]:
    """Yield the gaps of the plan in the run `name`. `plan` is None if that run is unreadable."""
    if plan is None:
        message = f"This request names the plan of run {name[:26]}, which deck can no longer read."
        gap = Gap("grounding_lost", "review", message, claim="grounded", evidence="no such plan")
        yield gap.with_facts(run=name)
        return
    if grounding := plan.procedure_state.grounding:
        yield from grounding_gaps(check_quotes(project, grounding))
    if plan.journal.rewrites and plan.run_dir != request:
        yield journal_rewritten_gap(plan.journal.rewrites).within("grounded_run", name)


def _reuse_gaps(
    plan: LinkedPlan, forge: ForgeSnapshot, request: RunDir, head: str | None
) -> Iterator[Gap]:
    """Yield a gap if the plan was already used for a change that has landed.

    The same commit for another target counts as the same change.
    """
    if others := [e for e in plan.other_approvals(forge, request.run_id) if e.head != head]:
        landed = others[0].commit[:7]
        message = f"This request reuses the plan of another change, which landed as {landed}."
        gap = Gap("grounding_reused", "review", message, claim="grounded", evidence=landed)
        yield gap.with_facts(commit=others[0].commit)


def _plan_blockers(plan: LinkedPlan | None, request: RunDir, branch: str) -> Iterator[Blocker]:
    """Yield a blocker unless the request has a finished plan."""
    if plan is None or plan.abandoned or plan.procedure_state.definitions.draft:
        reason = "this request has none"
        if plan:
            reason = (
                "this request's plan was abandoned"
                if plan.abandoned
                else "a plan from a draft procedure does not count"
            )
        message = f"The policy requires a finished plan, and {reason}."
        yield Blocker("grounding_missing", message)
        return
    procedure_state = plan.procedure_state
    complete = procedure_state.grounding is not None and procedure_state.grounding.plan.complete
    if not (complete and (procedure_state.ending or plan.run_dir == request)):
        progress = f"run {procedure_state.run_id} is at {procedure_state.display_state}"
        message = f"The policy requires a finished plan, and {progress}."
        if procedure_state.ending:
            message += " That run ended before its plan was finished."
        yield Blocker(
            "grounding_unfinished", message, case="ended" if procedure_state.ending else ""
        )
