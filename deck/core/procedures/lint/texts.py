"""Checks conditions and placeholders, and that every choice among conditions leaves a way on."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from deck.core.authored import Place
from deck.core.diagnostics import Diagnostic, closest
from deck.core.procedures.conditions import PLACEHOLDER, ROOTS, Test, in_words
from deck.core.procedures.lint.facts import Known, Own
from deck.core.procedures.lint.sheet import Sheet
from deck.core.procedures.lint.values import OTHER, Values
from deck.core.procedures.model import Procedure, Prompt, Route, State

When = Mapping[str, Test]
_BRACED = re.compile(r"\{+ ?([\w-]+)((?:[.|][\w-]+)*) ?\}+")
_MAX_TRIALS = 100_000


def faults(procedure: Procedure, known: Known, sheet: Sheet) -> Iterator[Diagnostic]:
    for place, text in _texts(procedure):
        yield from placeholder_faults(text, place, known)
    for name, param in procedure.params.items():
        if isinstance(param.default, str) and param.default != "{task}":
            yield from unfilled(param.default, ("params", name, "default"), sheet)
    unsound = set()
    for place, when, own in _conditions(procedure):
        for path, test in when.items():
            for fault in known.faults(path, test, (*place, path), own):
                unsound.add(place[1])
                yield fault
    # What a mistaken or a lost condition leaves uncovered is no second fault.
    unsound |= {place[1] for place in sheet.lost if {"when", "next", "onFail"} & set(place[2:])}
    for name, state in procedure.states.items():
        if name not in unsound and not state.end:
            yield from _choices(name, state, known)


def placeholder_faults(text: str, place: Place, known: Known) -> Iterator[Diagnostic]:
    for found in _BRACED.finditer(text):
        if real := PLACEHOLDER.search(found[0]):
            checked = (known.values(path, place) for path in real[1].split("|"))
            yield from (each for each in checked if isinstance(each, Diagnostic))
        head, rest = found.groups()
        meant = f"params.{head}" if head in known.params else closest(head, ROOTS, 0.8)
        if meant and not PLACEHOLDER.fullmatch(found[0]):
            message, advice = f"{found[0]} is no placeholder.", f'Did you mean "{{{meant}{rest}}}"?'
            yield known.sheet.doubt("unknown_fact", place, message, advice)


def unfilled(text: str, place: Place, sheet: Sheet) -> Iterator[Diagnostic]:
    if found := PLACEHOLDER.search(text):
        yield sheet.doubt("no_effect", place, f"{found[0]} is not filled in here.", "Remove it.")


def texts_of(prompt: Prompt, place: Place) -> Iterator[tuple[Place, str]]:
    yield (*place, "prompt"), prompt.prompt or ""
    yield from (((*place, "constraints", at), text) for at, text in enumerate(prompt.constraints))


def facts_used(procedure: Procedure) -> Iterator[tuple[Place, str]]:
    for place, when, _ in _conditions(procedure):
        yield from (((*place, path), path) for path in when)
    for place, text in _texts(procedure):
        yield from ((place, p) for paths in PLACEHOLDER.findall(text) for p in paths.split("|"))


def _texts(procedure: Procedure) -> Iterator[tuple[Place, str]]:
    for name, state in procedure.states.items():
        place = ("states", name)
        yield (*place, "description"), state.description
        yield (*place, "human"), state.human or ""
        yield from (((*place, "notes", at, "say"), note.say) for at, note in enumerate(state.notes))
        for key, action in state.actions.items():
            yield (*place, "actions", key, "description"), action.description
            yield (*place, "actions", key, "objective"), action.objective or ""
            yield from texts_of(action, (*place, "actions", key))


def _conditions(procedure: Procedure) -> Iterator[tuple[Place, When, Own]]:
    for name, state in procedure.states.items():
        for at, note in enumerate(state.notes):
            yield ("states", name, "notes", at, "when"), note.when, None
        for key, action in state.actions.items():
            yield ("states", name, "actions", key, "when"), action.when, None
        for place, routes, own in _forks(name, state):
            yield from (((*place, at, "when"), each.when, own) for at, each in enumerate(routes))


def _forks(name: str, state: State) -> Iterator[tuple[Place, Sequence[Route], Own]]:
    yield ("states", name, "next"), state.next, None
    yield ("states", name, "onFail"), state.on_fail, None
    for own in state.actions.items():
        yield ("states", name, "actions", own[0], "next"), own[1].next, own


def _choices(name: str, state: State, known: Known) -> Iterator[Diagnostic]:
    sheet, place = known.sheet, ("states", name, "actions")
    if not any(lost[:3] == place[:3] and len(lost) <= 4 for lost in sheet.lost) and (
        case := _uncovered([action.when for action in state.actions.values()], {}, known, None)
    ):
        message, advice = f"{name} offers no action {case}.", "Add an action with no `when`."
        yield sheet.fault("dead_end", place, message, advice)
    for here, routes, own in _forks(name, state):
        # By the time that its routes are read, `response` is the action's own.
        offered = own[1].when.items() if own else ()
        given = {path: test for path, test in offered if not path.startswith("response")}
        if own and not routes:
            yield sheet.fault("dead_end", here, f"{own[0]} leads nowhere.", "Name a state.")
        elif case := _uncovered([route.when for route in routes], given, known, own):
            message = f"No route from {own[0] if own else name} fits {case}."
            yield sheet.fault(
                "dead_end", here, message, "End the list with a route with no `when`."
            )
        for at, route in enumerate(routes[1:50], start=1):
            if any(not each.when or each.when == route.when for each in routes[:at]):
                message = f"The route to {route.to} is never taken, since an earlier one fits."
                yield sheet.doubt("no_effect", (*here, at), message, "Put it first, or remove it.")


def _uncovered(conditions: Sequence[When], given: When, known: Known, own: Own) -> str | None:
    """In words, a case in which none of the conditions holds."""
    if not conditions or not all(conditions):
        return None
    samples: dict[str, list[Any]] = {}
    for path in dict.fromkeys(path for when in conditions for path in when):
        values = known.values(path, (), own)
        tests = [when[path] for when in (*conditions, given) if path in when]
        every = values.samples(tests) if isinstance(values, Values) else []
        samples[path] = [each for each in every if path not in given or given[path].passes(each)]
    if math.prod(map(len, samples.values())) * len(conditions) > _MAX_TRIALS:
        return "for certain, and there are too many cases to try"
    for picked in itertools.product(*samples.values()):
        case = dict(zip(samples, picked, strict=True))
        if not any(all(test.passes(case[p]) for p, test in when.items()) for when in conditions):
            return "when " + " and ".join(f"{path} {_is(value)}" for path, value in case.items())
    return None


def _is(value: object) -> str:
    if value is None or value in ("", []):
        return "is absent" if value is None else "is empty"
    if isinstance(value, list):
        return f"has a length of {len(value)}"
    return "is anything else" if value in (OTHER, {OTHER: OTHER}) else f"is {in_words(value)}"
