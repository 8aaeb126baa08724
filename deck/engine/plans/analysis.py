"""Checks a plan, and works out its order and its conflicts. It runs no gate."""

from dataclasses import dataclass

from deck.assess.plan_commits import resolve_plan
from deck.assess.plan_conflicts import Prediction, predict
from deck.core.diagnostics import DeckError, Diagnostic
from deck.core.plans.model import Plan
from deck.core.plans.order import Order, order_of
from deck.core.plans.reading import Found, read_model
from deck.core.plans.remarks import remarks_on
from deck.engine.workbench import Workbench


@dataclass(frozen=True)
class Checked:
    path: str
    plan: Plan | None  # None if its shape is wrong
    faults: list[Found]
    remarks: list[Diagnostic]


@dataclass(frozen=True)
class Analysis:
    path: str
    plan: Plan
    order: Order
    faults: list[Diagnostic]  # of the plan itself
    prediction: Prediction | None  # None if the forge or the target cannot be read
    unchecked: list[Diagnostic]  # why some conflicts may have been missed

    @property
    def has_issues(self) -> bool:
        conflicts = self.prediction and self.prediction.conflicts
        return bool(self.faults or self.unchecked or conflicts)


def check_plan(bench: Workbench, data: bytes, path: str) -> Checked:
    plan, faults = read_model(Plan, data, path)
    gates = _policy_gates(bench) if plan and plan.rules.required_gates else None
    remarks = [remark for _, remark in remarks_on(plan, path, gates)] if plan else []
    return Checked(path, plan, faults, remarks)


def analyse_plan(bench: Workbench, data: bytes, path: str) -> Analysis:
    """Raises DeckError if the plan's shape is wrong."""
    plan, placed = read_model(Plan, data, path)
    faults = [fault for _, fault in placed]
    if plan is None:
        raise DeckError(*faults)
    order = order_of(plan.items)
    try:
        commits = resolve_plan(bench.project, plan, path)
        prediction = predict(bench.project.mirror, commits.base, commits.heads)
    except DeckError as cause:
        return Analysis(path, plan, order, faults, None, list(cause.diagnostics))
    unchecked = list(commits.problems.values())
    if not prediction.whole:
        message = f"Only {prediction.pairs:,} of the pairs that touch a common path were merged."
        unchecked.append(Diagnostic("too_many_pairs", path, message, "Split the plan.", "warning"))
    return Analysis(path, plan, order, faults, prediction, unchecked)


def _policy_gates(bench: Workbench) -> list[str] | None:
    bench.refresh()
    try:
        forge = bench.forge()
    except DeckError:
        return None
    return list(forge.policy.gates) if forge else None
