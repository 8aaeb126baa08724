"""Validates a plan, and computes its merge order and conflicts. It runs no gates."""

from typing import NamedTuple

from deck.model.diagnostics import DeckError, Diagnostic
from deck.model.plan import MergeOrder, Plan, merge_order
from deck.weave.plans.commits import resolve_plan
from deck.weave.plans.conflicts import ConflictPrediction, predict_conflicts
from deck.weave.plans.reading import LocatedDiagnostic, plan_warnings, read_model
from deck.workspace.agent_workspace import AgentWorkspace


class ValidatedPlan(NamedTuple):
    """A parsed plan with its errors and warnings."""

    path: str
    plan: Plan | None  # None if it does not match the schema
    faults: list[LocatedDiagnostic]
    warnings: list[Diagnostic]


class PlanAnalysis(NamedTuple):
    """A plan's merge order and predicted conflicts."""

    path: str
    plan: Plan
    order: MergeOrder
    faults: list[Diagnostic]  # of the plan itself
    prediction: ConflictPrediction | None  # None if the forge or the target cannot be read
    unchecked: list[Diagnostic]  # why some conflicts may have been missed

    @property
    def has_issues(self) -> bool:
        conflicts = self.prediction and self.prediction.conflicts
        return bool(self.faults or self.unchecked or conflicts)


def check_plan(workspace: AgentWorkspace, data: bytes, path: str) -> ValidatedPlan:
    """Parse a plan, and collect its errors and warnings without raising."""
    plan, faults = read_model(Plan, data, path)
    gates = _policy_gates(workspace) if plan and plan.rules.required_gates else None
    warnings = [warning for _, warning in plan_warnings(plan, path, gates)] if plan else []
    return ValidatedPlan(path, plan, faults, warnings)


def analyse_plan(workspace: AgentWorkspace, data: bytes, path: str) -> PlanAnalysis:
    """Compute a plan's merge order and predict its conflicts.

    Raises DeckError if the plan does not match the schema.
    """
    plan, located = read_model(Plan, data, path)
    faults = [fault for _, fault in located]
    if plan is None:
        raise DeckError(*faults)
    order = merge_order(plan.items)
    try:
        commits = resolve_plan(workspace.project, plan, path)
        prediction = predict_conflicts(workspace.project.mirror, commits.base, commits.heads)
    except DeckError as cause:
        return PlanAnalysis(path, plan, order, faults, None, list(cause.diagnostics))
    unchecked = list(commits.problems.values())
    if not prediction.complete:
        message = f"Only {prediction.pairs:,} of the pairs that touch a common path were merged."
        unchecked.append(Diagnostic("too_many_pairs", path, message, "Split the plan.", "warning"))
    return PlanAnalysis(path, plan, order, faults, prediction, unchecked)


def _policy_gates(workspace: AgentWorkspace) -> list[str] | None:
    """Return the names of the policy's gates, or None if the policy cannot be read."""
    workspace.refresh()
    try:
        forge = workspace.forge()
    except DeckError:
        return None
    return list(forge.policy.gates) if forge else None
