"""LexRunner's plan: its digest, and the status of an item given its gates."""

from collections.abc import Iterable, Mapping
from typing import Any

from deck.core.contract_hash import contract_hash
from deck.core.gates import GateResult
from deck.core.lexrunner_fields import Fields, mapping, objects, strings, text

_GATE = {"env": {}, "runtime": "local", "artifacts": []}
_POLICY = {
    "requiredGates": [],
    "optionalGates": [],
    "maxWorkers": 1,
    "blockOn": [],
    "mergeRule": {"type": "strict-required"},
    "retries": {},
    "overrides": {},
}
_PERFORMANCE = {
    "batchSize": 50,
    "cacheTTLSeconds": 3600,
    "enableCaching": True,
    "throttleOnMemory": True,
    "memoryThresholdPercent": 80,
}
# By place in the plan; `*` stands for every member of a list or an object.
_DEFAULTS: dict[str, Fields] = {
    "": {"target": "main", "items": []},
    "/items/*": {"deps": [], "gates": []},
    "/items/*/tier": {"escalated": False},
    "/items/*/gates/*": _GATE,
    "/items/*/gates/*/container/mounts/*": {"type": "bind"},
    "/policy": _POLICY,
    "/policy/retries/*": {"maxAttempts": 1, "backoffSeconds": 0},
    "/policy/overrides/adminGreen": {"requireReason": False},
    "/policy/performance": _PERFORMANCE,
    "/policy/security": {"blockCritical": True, "blockHigh": True, "maxMedium": 5, "maxLow": 10},
}


def has_digest(plan: Fields, digest: str | None) -> bool:
    """LexRunner hashes a plan with its defaults filled in, which a hand-written file lacks."""
    try:
        return digest == contract_hash(plan) or digest == contract_hash(_filled(plan, ""))
    except RecursionError:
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
    needs = {text(item, "name") or "": strings(item, "deps") for item in objects(plan, "items")}
    reported: dict[str, set[str | None]] = {name: set() for name in needs}
    for result in results:
        if result.item is not None:
            reported.setdefault(result.item, set()).add(result.reported_status)
    statuses = {
        name: "fail" if "fail" in words else "pass" if words <= {"pass"} else "skipped"
        for name, words in reported.items()
    }
    return {**statuses, **dict.fromkeys(_blocked(needs, statuses), "blocked")}


def _blocked(needs: Mapping[str, list[str]], statuses: Mapping[str, str]) -> set[str]:
    dependants: dict[str, list[str]] = {}
    for name, deps in needs.items():
        for dep in deps:
            dependants.setdefault(dep, []).append(name)
    blocked: set[str] = set()
    queue = [name for name, status in statuses.items() if status == "fail"]
    for name in queue:
        fresh = set(dependants.get(name, ())) - blocked
        blocked |= fresh
        queue.extend(fresh)
    return blocked


def _filled(value: Any, place: str) -> Any:
    if isinstance(value, list):
        return [_filled(one, f"{place}/*") for one in value]
    if not isinstance(value, dict):
        return value
    return {
        key: _filled(one, f"{place}/{'*' if place == '/policy/retries' else key}")
        for key, one in {**_DEFAULTS.get(place, {}), **value}.items()
    }
