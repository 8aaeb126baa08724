"""Turns the gates of a proposed policy into gates that a verifier can run beside the current ones.

A proposed policy is an agent's word. Until a reviewer asks for more, its commands get no network
and no limit beyond what the current policy already gives some command.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeVar

from deck.lock.overrides import PROPOSED_PREFIX
from deck.model.gates import GateResult
from deck.model.policy import Command, Gate, OfflineSetup, Policy, ProposedGate

_LIMITS = ("timeout", "memory", "disk")
_AnyCommand = TypeVar("_AnyCommand", bound=Command)


class NewGate(NamedTuple):
    """A gate that a proposed policy adds or changes."""

    as_written: ProposedGate
    restricted: ProposedGate  # with no more than the current policy gives

    def restrictions_behind(self, result: GateResult) -> list[str]:
        """List the restricted keys that may explain why the restricted gate did not pass."""
        if result.status not in ("fail", "timeout", "blocked"):
            return []
        wanted, given = self.as_written, self.restricted
        keys = []
        if result.failure_kind in ("setup_failed", "over_limit") and wanted.setup and given.setup:
            keys += _lowered(wanted.setup, given.setup)
            keys += ["network"] if isinstance(given.setup, OfflineSetup) else []
        if result.failure_kind != "setup_failed":
            keys += _lowered(wanted, given)
            keys += ["network"] if wanted.network and not given.network else []
        if result.failure_kind == "over_limit":
            relevant = ["memory", "disk"]
        elif result.status == "blocked" and result.failure_kind != "setup_failed":
            relevant = []
        else:
            # A setup that timed out is also `setup_failed`.
            relevant = ["network"] if result.status == "fail" else ["network", "timeout"]
        return [key for key in relevant if key in keys]


def new_gates(current: Policy, proposed: Policy) -> dict[str, NewGate]:
    """Return the gates whose definition differs from the current one, by their prefixed names."""
    found = {}
    for name, gate in proposed.gates.items():
        if not is_unchanged(name, current, proposed):
            as_written = ProposedGate.model_construct(**dict(gate), setup=proposed.setup)
            found[PROPOSED_PREFIX + name] = NewGate(as_written, _restrict(as_written, current))
    return found


def is_unchanged(gate: str, current: Policy, proposed: Policy) -> bool:
    """Whether a gate of the proposed policy, with its setup, is the same in the current one."""
    return gate in current.gates and current.definition(gate) == proposed.definition(gate)


def with_gates(policy: Policy, gates: Mapping[str, Gate]) -> Policy:
    """Return the policy with more gates. It still decides whose evidence counts."""
    return policy.model_copy(update={"gates": {**policy.gates, **gates}})


def _restrict(gate: ProposedGate, current: Policy) -> ProposedGate:
    approved = [*current.gates.values(), *filter(None, [current.setup])]
    setup = gate.setup and _within_limits(gate.setup, approved)
    # Only setup gets the settings of package indexes, so a gate's network does not allow it.
    if setup and current.setup is None:
        setup = OfflineSetup.model_construct(**dict(setup), network=False)
    has_network = current.setup is not None or any(g.network for g in current.gates.values())
    changes = {"setup": setup, "network": gate.network and has_network}
    return _within_limits(gate, approved).model_copy(update=changes)


def _within_limits(command: _AnyCommand, approved: Iterable[Command]) -> _AnyCommand:
    """Lower each limit to the highest of its default and the approved commands' values."""
    known = [Command(run="true"), *approved]
    highest = {key: max(getattr(each, key) for each in known) for key in _LIMITS}
    return command.model_copy(update={k: min(getattr(command, k), v) for k, v in highest.items()})


def _lowered(wanted: Command, given: Command) -> list[str]:
    return [key for key in _LIMITS if getattr(wanted, key) != getattr(given, key)]
