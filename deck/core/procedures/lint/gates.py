"""Holds the gates that a definition names against those of a policy."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from deck.core.authored import Place
from deck.core.diagnostics import Diagnostic, closest
from deck.core.procedures.lint.sheet import Sheet
from deck.core.procedures.lint.texts import facts_used
from deck.core.procedures.model import ALL, Persona, Procedure
from deck.core.tasks.check import CHECK
from deck.lock.rules import POLICY_PATH


def faults(
    model: Procedure | Persona, known: Collection[str], sheet: Sheet
) -> Iterator[Diagnostic]:
    for place, gate in _named(model):
        if gate != ALL and gate not in known:
            found = sheet.unknown("unknown_gate", place, "gate of the policy", gate, known)
            if not closest(gate, known):
                advice = f"Add it under `gates` in {POLICY_PATH}, or write `all`."
                found = replace(found, suggestion=advice)
            yield found


def _named(model: Procedure | Persona) -> Iterator[tuple[Place, str]]:
    yield from ((("completionGates", at), gate) for at, gate in enumerate(model.completion_gates))
    if isinstance(model, Persona):
        return
    for name, state in model.states.items():
        yield from ((("states", name, "gates", at), gate) for at, gate in enumerate(state.gates))
    commands = {state.commands for state in model.states.values()}
    commands.add(CHECK.partition(":")[0] if model.takes_receipts else None)
    for place, path in facts_used(model):
        root, _, gate = path.partition(".")
        if root == "gates" and gate and gate.partition(":")[0] not in commands:
            yield place, gate
