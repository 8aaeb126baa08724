"""What a valid plan asks for that will not happen as its author may expect."""

from collections.abc import Collection, Iterator

from deck.core.diagnostics import Diagnostic
from deck.core.plans.model import Plan
from deck.core.plans.reading import Found
from deck.core.text import listed


def remarks_on(plan: Plan, path: str, policy_gates: Collection[str] | None) -> Iterator[Found]:
    """One warning for each cause. `policy_gates` is None where the project's are not known."""
    if not plan.items:
        yield ("items",), Diagnostic("plan_empty", path, "Plan contains no items", None, "warning")
    foreign = {
        gate.name: ("items", at, "gates", gate_at, "runtime")
        for at, item in enumerate(plan.items)
        for gate_at, gate in enumerate(item.gates)
        if gate.runtime != "local"
    }
    if foreign:
        message = f"deck runs only local gates, so these will be blocked: {listed([*foreign])}."
        found = Diagnostic("runtime_unsupported", path, message, "Make them local.", "warning")
        yield min(foreign.values()), found
    if plan.rules.overrides.admin_green:
        message = "adminGreen grants nothing: only a reviewer's signature does."
        found = Diagnostic("admin_green_ignored", path, message, "Remove it.", "warning")
        yield ("policy", "overrides", "adminGreen"), found
    for at, name in enumerate(plan.rules.required_gates):
        if policy_gates is None or name in policy_gates:
            continue
        if lacking := [i.name for i in plan.items if all(g.name != name for g in i.gates)]:
            message = f'"{name}" is required, but is no gate of the policy or of {listed(lacking)}.'
            advice = "Define it, or remove it: an item cannot pass without it."
            found = Diagnostic("required_gate_undefined", path, message, advice, "warning")
            yield ("policy", "requiredGates", at), found
