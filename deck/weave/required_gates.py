"""Lists the gates that an item must pass: the policy's, and any that the plan adds."""

import re
import shlex
from pathlib import PurePosixPath
from typing import NamedTuple

from deck.gates.outcome import ArtifactGate
from deck.model.digests import digest
from deck.model.plan import PlanGate, Retries
from deck.model.policy import Gate, Policy
from deck.model.weave import Batch

PREFIX = "plan:"
_MAX_ATTEMPTS, _MAX_BACKOFF = 10, 300


class RequiredGate(NamedTuple):
    """One gate that an item must pass."""

    name: str  # in evidence, and on the screen
    plan_name: str  # in the plan
    gate: Gate | None  # None if nothing says how to run it
    from_plan: bool = False  # the plan added it
    blocked_reason: str | None = None  # why deck will not run it
    attempts: int = 1
    backoff: float = 0


def required_gates(batch: Batch, item: str, policy: Policy) -> tuple[RequiredGate, ...]:
    """Return the gates that an item must pass, with the plan's retries and blockOn applied."""
    rules = batch.plan.rules

    def require(
        plan_name: str, gate: Gate | None, blocked_reason: str | None, *, from_plan: bool
    ) -> RequiredGate:
        blocked_word = next((each for each in rules.block_on if each and each in plan_name), None)
        if blocked_word:
            blocked_reason = f'The plan\'s blockOn contains "{blocked_word}".'
        retries = rules.retries.get(plan_name, Retries())
        limits = (
            min(retries.max_attempts, _MAX_ATTEMPTS),
            min(retries.backoff_seconds, _MAX_BACKOFF),
        )
        name = _unique_gate_name(plan_name, policy) if from_plan else plan_name
        return RequiredGate(name, plan_name, gate, from_plan, blocked_reason, *limits)

    found = [require(name, gate, None, from_plan=False) for name, gate in policy.gates.items()]
    for plan_gate in batch.items[item].gates:
        blocked_reason = _why_blocked(plan_gate)
        gate = None if blocked_reason else _as_gate(plan_gate)
        found.append(require(plan_gate.name, gate, blocked_reason, from_plan=True))
    undefined = "The plan requires this gate, but neither the item nor the policy defines it."
    known = {each.plan_name for each in found}
    found += [
        require(n, None, undefined, from_plan=True) for n in rules.required_gates if n not in known
    ]
    distinct = {each.name: each for each in found}.values()
    return tuple(each for each in distinct if batch.only_gate in (None, each.name, each.plan_name))


def policy_with_plan_gates(policy: Policy, gates: tuple[RequiredGate, ...]) -> Policy:
    """Return the policy with the plan's gates added. They never replace one of its own."""
    added = {each.name: each.gate for each in gates if each.from_plan and each.gate}
    return policy.model_copy(update={"gates": {**added, **policy.gates}}) if added else policy


def _unique_gate_name(plan_name: str, policy: Policy) -> str:
    """Return a name for a plan's gate that is safe in a file name and unused by the policy."""
    safe = re.sub(r"[^\w.:+-]", "-", plan_name, flags=re.ASCII)[:40]
    name = PREFIX + (safe if safe == plan_name else f"{safe}-{digest(plan_name)[:6]}")
    while name in policy.gates:
        name += "@"  # Neither a policy's gate name nor a sanitised one can end in this.
    return name


def _why_blocked(gate: PlanGate) -> str | None:
    """Return why deck cannot run a plan's gate, or None if it can."""
    if gate.runtime != "local":
        return f"deck cannot run the runtime {gate.runtime}."
    for path in (gate.cwd or ".", *(_artifact_path(gate, each) for each in gate.artifacts)):
        if _path_in_checkout(path) is None:
            return f"{path[:200]} is outside the checkout."
    if bad_name := next(
        (n for n in gate.env if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", n)), None
    ):
        return f"{bad_name[:100]} is not a valid environment variable name."
    return None


def _as_gate(gate: PlanGate) -> Gate:
    folder = _path_in_checkout(gate.cwd or ".")
    preamble = f"cd {shlex.quote(f'./{folder}')} || exit\n" if folder else ""
    fields: dict[str, object] = {
        "run": preamble + gate.run,
        "preamble": preamble,
        "env": gate.env,
        "artifacts": [_path_in_checkout(_artifact_path(gate, each)) for each in gate.artifacts],
    }
    return ArtifactGate.model_validate(
        fields | ({"timeout": t / 1000} if (t := gate.timeout_ms) else {})
    )


def _artifact_path(gate: PlanGate, path: str) -> str:
    return str(PurePosixPath(gate.cwd or ".", path))


def _path_in_checkout(path: str) -> str | None:
    """Normalise a path relative to the checkout's root. Return None if it leads outside."""
    parts: list[str] = []
    for part in PurePosixPath(path).parts:
        if part.startswith("/") or (part == ".." and not parts):
            return None
        parts[:] = parts[:-1] if part == ".." else [*parts, part]
    return "/".join(parts)
