"""Makes any file ready for the checks, whatever its format and however much of it is broken."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from deck.core.authored import Authored, Place, keys_of
from deck.core.diagnostics import Diagnostic, closest
from deck.core.procedures.catalog import NAME_KEYS, Broken, Defined, is_lexrunner
from deck.core.procedures.lexrunner import Choice, DecisionPoint, LexRunnerProcedure
from deck.core.procedures.lint.sheet import Sheet, doubtful
from deck.core.procedures.model import DEFINITION_VERSION, Persona, Procedure
from deck.core.procedures.options import ABORT
from deck.core.salvage import salvage
from deck.lock.document import Document

_LEXRUNNER_STAND_INS = {"schemaVersion": "1", "id": "unnamed", "initialState": "unnamed"}


@dataclass(frozen=True)
class Reading:
    sheet: Sheet
    model: Procedure | Persona | None = None
    remarks: Iterable[Diagnostic] = ()  # what only the file's own shape shows


def read_defined(defined: Defined[Procedure] | Defined[Persona]) -> Reading:
    if isinstance(defined.model, Procedure) and is_lexrunner(defined.document):
        return _lexrunner(defined.document, defined.path)
    return Reading(
        Sheet(defined.path, defined.document, defined.origin == "builtin"), defined.model
    )


def read_broken(broken: Broken) -> Reading:
    document, path = broken.document, broken.path
    if broken.kind == "procedures" and is_lexrunner(document):
        return _lexrunner(document, path)
    version = document.value.get("version") if isinstance(document.value, dict) else None
    if type(version) is int and version > DEFINITION_VERSION:
        return Reading(Sheet(path, document))
    model: Any = Procedure if broken.kind == "procedures" else Persona
    kept = salvage(model, document, path, {"version": 1, NAME_KEYS[broken.kind]: "unnamed"})
    return Reading(Sheet(path, kept.document, lost=kept.lost), kept.model, kept.uncovered)


def _lexrunner(document: Document, path: str) -> Reading:
    kept = salvage(LexRunnerProcedure, document, path, _LEXRUNNER_STAND_INS)
    written = Sheet(path, kept.document, lost=kept.lost)
    if (foreign := kept.model) is None:
        return Reading(written)
    converted = _respelt(foreign).converted(kept.document)
    sheet = Sheet(path, converted, lexrunner=True, lost=dict(_losses(kept.lost)))
    return Reading(sheet, Procedure.model_validate(converted.value), _remarks(foreign, written))


def _respelt(foreign: LexRunnerProcedure) -> LexRunnerProcedure:
    """A misspelt state under `transitions` is one fault, and not also a dead end."""
    leaving = dict(foreign.transitions)
    for name in list(leaving.keys() - set(foreign.states))[:50]:
        if meant := closest(name, set(foreign.states) - leaving.keys()):
            leaving[meant] = leaving[name]
    return foreign.model_copy(update={"transitions": leaving})


def _losses(lost: Mapping[Place, Any]) -> Iterator[tuple[Place, Any]]:
    """At their places in deck's own shape."""
    for place, value in lost.items():
        match place:
            case ("initialState",):
                yield ("initial",), value
            case ("transitions", state, *_):
                yield ("states", state, "actions", *place[2:]), value


def _remarks(foreign: LexRunnerProcedure, sheet: Sheet) -> Iterator[Diagnostic]:
    yield from _near_misses(LexRunnerProcedure, sheet.document.value, (), sheet)
    yield from sheet.repeats(("states",), "state", foreign.states)
    for name, events in foreign.transitions.items():
        if name not in foreign.states:
            yield sheet.unknown(
                "unknown_state", ("transitions", name), "state", name, foreign.states
            )
        lowered = [event.lower() for event in events or ()]
        for repeat in sheet.repeats(("transitions", name), "event", lowered):
            yield replace(repeat, suggestion="Events that differ only in case are one action.")
    for number, point in enumerate(foreign.decision_points):
        place: Place = ("decisionPoints", number)
        written = sheet.document.value["decisionPoints"][number]
        yield from _near_misses(DecisionPoint, written, place, sheet)
        yield from sheet.repeats((*place, "options"), "option", [o.action for o in point.options])
        if point.state not in foreign.states:
            yield sheet.unknown(
                "unknown_state", (*place, "state"), "state", point.state, foreign.states
            )
            continue
        matched, events = foreign.events_for(point.state), foreign.transitions.get(point.state)
        for at, choice in enumerate(point.options):
            here = (*place, "options", at)
            yield from _near_misses(Choice, written["options"][at], here, sheet)
            # deck offers its own abort in every state that has a choice.
            if choice.action not in matched and not (choice.action == ABORT and events):
                yield _unmatched(choice.action, point.state, list(events or ()), here, sheet)


def _unmatched(
    option: str, state: str, events: list[str], place: Place, sheet: Sheet
) -> Diagnostic:
    message = f'The option "{option}" matches no event of {state}, so it is not offered.'
    advice = f"Add {option.upper()} under transitions.{state}, or name the option after an event."
    if meant := closest(option.lower(), [event.lower() for event in events]):
        advice = f'Did you mean "{meant}"?'
    found = sheet.doubt("unknown_event", place, message, advice)
    return replace(found, actual=option, candidates=tuple(events[:50]))


def _near_misses(
    model: type[Authored], written: Mapping[str, object], place: Place, sheet: Sheet
) -> Iterator[Diagnostic]:
    """LexRunner allows keys of any name, so only one that resembles a real key is doubted."""
    absent = [key for key in keys_of(model) if key not in written]
    for key in written:
        if key not in keys_of(model) and closest(key, absent, 0.8):
            yield doubtful(sheet.unknown("unknown_key", (*place, key), "key here", key, absent))
