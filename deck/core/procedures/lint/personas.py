"""Checks a persona against the procedures that it takes part in."""

from collections.abc import Iterator

from deck.core.diagnostics import Diagnostic, closest
from deck.core.procedures.catalog import Catalog
from deck.core.procedures.lint import schemas
from deck.core.procedures.lint.facts import DECKS_OWN_ACTIONS, Known
from deck.core.procedures.lint.flow import stuck_as
from deck.core.procedures.lint.sheet import Sheet, doubtful
from deck.core.procedures.lint.texts import placeholder_faults, texts_of, unfilled
from deck.core.procedures.model import MERGE_ACTION, Persona


def faults(persona: Persona, catalog: Catalog, sheet: Sheet) -> Iterator[Diagnostic]:
    for key, noun, names in (
        ("procedures", "procedure", persona.procedures),
        ("forbidden", "action", persona.forbidden),
        ("completionGates", "gate", persona.completion_gates),
    ):
        yield from map(doubtful, sheet.repeats((key,), noun, names))
    yield from _procedures(persona, catalog, sheet)
    for at, text in enumerate(persona.constraints):
        yield from unfilled(text, ("constraints", at), sheet)
    for name, prompt in persona.decisions.items():
        yield from schemas.faults(prompt.response_schema, ("decisions", name, "schema"), sheet)
        yield from unfilled(prompt.objective or "", ("decisions", name, "objective"), sheet)
    # While one of its procedures is unusable, nobody knows which actions and facts it has.
    if all(name in catalog.procedures for name in persona.procedures):
        yield from _actions(persona, catalog, sheet)


def _procedures(persona: Persona, catalog: Catalog, sheet: Sheet) -> Iterator[Diagnostic]:
    known = catalog.names("procedures")
    personas = {**{m: each.model for m, each in catalog.personas.items()}, persona.mode: persona}
    for at, name in enumerate(persona.procedures):
        place = ("procedures", at)
        if name not in known:
            yield sheet.unknown("unknown_procedure", place, "procedure", name, known)
        if (defined := catalog.procedures.get(name)) is None:
            continue
        merges = any(state.merge and not state.mode for state in defined.model.states.values())
        if merges and MERGE_ACTION in persona.forbidden:
            message = f"{name} asks for a merge, which {persona.mode} is forbidden to do."
            yield sheet.doubt("procedure_not_allowed", place, message, "Remove one of the two.")
        # A project's own procedure is told of this at its state.
        if defined.origin == "builtin" and (
            stuck := stuck_as(persona.mode, defined.model, personas)
        ):
            yield sheet.doubt("dead_end", place, f"In {name}: {stuck[1]}", "Forbid less.")


def _actions(persona: Persona, catalog: Catalog, sheet: Sheet) -> Iterator[Diagnostic]:
    own = [
        each.model
        for name, each in catalog.procedures.items()
        if name in persona.procedures
        or any(state.mode == persona.mode for state in each.model.states.values())
    ]
    known = Known(own, [persona], sheet)
    actions = [*dict(known.actions), *DECKS_OWN_ACTIONS, MERGE_ACTION]
    for at, name in enumerate(persona.forbidden):
        # It may forbid what no procedure offers. Only a near miss is likely to be a mistake.
        if name not in actions and closest(name, actions, 0.85):
            yield doubtful(
                sheet.unknown("unknown_action", ("forbidden", at), "action", name, actions)
            )
    if not own and not catalog.broken and not any(p[0] == "procedures" for p in sheet.lost):
        message = f"{persona.mode} lists no procedure, and no state runs in it."
        yield sheet.doubt("no_effect", ("mode",), message, "List some under `procedures`.")
    for name, prompt in persona.decisions.items() if own else ():
        place = ("decisions", name)
        if name not in actions:
            yield doubtful(sheet.unknown("unknown_action", place, "action", name, actions))
        elif name in persona.forbidden:
            message = f"{name} is forbidden, so this is never asked."
            yield sheet.doubt("no_effect", place, message, "Remove one of the two.")
        for here, text in texts_of(prompt, place):
            yield from placeholder_faults(text, here, known)
