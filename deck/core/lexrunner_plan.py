"""The plan of a LexRunner gate run: its digest, and the status of an item given its gates.

Fields are read one by one, so that a plan which deck would not run still shows what is missing.
"""

from collections.abc import Iterable

from deck.core.contract_hash import contract_hash
from deck.core.gates import GateResult
from deck.core.lexrunner_fields import Fields, mapping, objects, strings, text
from deck.core.plans.order import Node, dependents


def has_digest(plan: Fields, digest: str | None) -> bool:
    """LexRunner hashes a plan with its defaults filled in, which a hand-written file lacks."""
    try:
        if digest == contract_hash(plan):
            return True
        from deck.core.plans.model import Plan

        return digest == Plan.model_validate(plan).digest
    except (RecursionError, ValueError):
        return False


def planned_gates(plan: Fields) -> dict[tuple[str, str], Fields | None]:
    """By item and gate. None is a gate that the policy requires and the item does not declare."""
    required = strings(mapping(plan, "policy"), "requiredGates")
    gates: dict[tuple[str, str], Fields | None] = {}
    for item in objects(plan, "items"):
        name = text(item, "name") or ""
        gates.update({(name, text(gate, "name") or ""): gate for gate in objects(item, "gates")})
        gates.update({(name, gate): None for gate in required if (name, gate) not in gates})
    return gates


def item_statuses(plan: Fields, results: Iterable[GateResult]) -> dict[str, str]:
    """pass, fail, skipped (a gate has no result) or blocked (by a dependency)."""
    nodes = [Node(text(i, "name") or "", strings(i, "deps")) for i in objects(plan, "items")]
    reported: dict[str, set[str | None]] = {node.name: set() for node in nodes}
    for result in results:
        if result.item is not None:
            reported.setdefault(result.item, set()).add(result.reported_status)
    statuses = {
        name: "fail" if "fail" in words else "pass" if words <= {"pass"} else "skipped"
        for name, words in reported.items()
    }
    failed = [name for name, status in statuses.items() if status == "fail"]
    return {**statuses, **dict.fromkeys(dependents(nodes, failed), "blocked")}
