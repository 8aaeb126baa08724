"""Prepares a file for the checks, in deck's or LexRunner's format, even if it is partly invalid.

Invalid parts are dropped and misspelt keys are corrected, so that the rest can be checked and one
run of `deck validate` reports every fault.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, NamedTuple

from pydantic import ValidationError

from deck.lock.document import Document
from deck.model.diagnostics import Diagnostic, closest, unknown_name
from deck.model.validation import (
    AuthoredModel,
    FieldError,
    M,
    Place,
    as_written,
    content_of,
    field_errors,
    keys_of,
)
from deck.procedures.catalog import NAME_KEYS, BrokenDefinition, Definition, is_lexrunner
from deck.procedures.lexrunner_format import DecisionOption, DecisionPoint, LexRunnerProcedure
from deck.procedures.model import DEFINITION_VERSION, Persona, Procedure
from deck.procedures.options import ABORT

_MAX_ROUNDS = 10

_LEXRUNNER_DEFAULTS = {"schemaVersion": "1", "id": "unnamed", "initialState": "unnamed"}


@dataclass
class PartialDocument(Generic[M]):
    """The valid part of a document, and a record of what was dropped from it."""

    document: Document  # what is left, with its original line numbers
    model: M | None = None  # None if too little is left
    dropped: dict[Place, Any] = field(default_factory=dict)
    hidden_faults: list[Diagnostic] = field(default_factory=list)  # faults below a misspelt key


def salvage(
    model: type[M], document: Document, path: str, defaults: Mapping[str, object]
) -> PartialDocument[M]:
    """Correct misspelt keys and drop bad values until the document validates.

    `defaults` supply required keys that are missing.
    """
    partial: PartialDocument[M] = PartialDocument(document)
    corrected: set[Place] = set()
    for _ in range(_MAX_ROUNDS):
        if not isinstance(content := content_of(partial.document), dict):
            break
        try:
            partial.model = model.model_validate({**defaults, **content})
        except ValidationError as cause:
            faults = field_errors(model, cause, partial.document, path)
        else:
            partial.dropped |= {(key,): None for key in defaults if key not in content}
            break
        if any(fault.place == () for fault in faults):
            break
        partial.hidden_faults += [
            f.diagnostic for f in faults if corrected & set(_prefixes(f.place))
        ]
        corrected = _repair(partial, faults)
    return partial


def _repair(partial: PartialDocument[M], faults: list[FieldError]) -> set[Place]:
    """Correct or drop each faulty key of the document, and return the corrected key paths."""
    old, new, corrected = partial.document, Document(), set()
    corrections = {fault.place: fault.meant for fault in faults}

    def copy(value: Any, old_place: Place, new_place: Place) -> Any:
        new.lines[new_place] = old.line_of(old_place)
        if not isinstance(value, dict | list):
            return value
        items: dict[str | int, Any] = {}
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            place, key = (*old_place, step), step if isinstance(value, dict) else len(items)
            if place in corrections:
                if (word := corrections[place]) is None or word in value or word in items:
                    partial.dropped[(*new_place, step)] = item
                    continue
                key = word
                corrected.add((*new_place, key))
            items[key] = copy(item, place, (*new_place, key))
        return items if isinstance(value, dict) else list(items.values())

    new.value = copy(old.value, (), ())
    partial.document = new
    return corrected


def _prefixes(place: Place) -> Iterator[Place]:
    return (place[:length] for length in range(1, len(place) + 1))


@dataclass(frozen=True)
class LintFile:
    """A file that is being checked. Its methods build diagnostics at a key path's line."""

    path: str
    document: Document
    is_builtin: bool = False  # deck's own tests check a built-in's schemas
    lexrunner: bool = False
    dropped: Mapping[Place, Any] = field(default_factory=dict)  # invalid values, by key path

    def error(self, code: str, place: Place, message: str, advice: str) -> Diagnostic:
        return Diagnostic(code, self.path, message, advice, line=self._line(place))

    def warning(self, code: str, place: Place, message: str, advice: str) -> Diagnostic:
        return as_warning(self.error(code, place, message, advice))

    def unknown(
        self, code: str, place: Place, noun: str, name: str, known: Iterable[str]
    ) -> Diagnostic:
        """Build an error for an unknown name, with the closest known name as a suggestion."""
        return unknown_name(code, self.path, noun, name, dict.fromkeys(known), self._line(place))

    def duplicates(self, place: Place, noun: str, names: Collection[str]) -> Iterator[Diagnostic]:
        """Yield an error for each repeated name in a list."""
        seen = set()
        for number, name in enumerate(names):
            if name in seen:
                message = f'The {noun} "{name}" is listed twice.'
                yield self.error("duplicate_name", (*place, number), message, "Keep one.")
            seen.add(name)

    def was_dropped(self, *place: str | int) -> bool:
        """Return whether this key path, or one of its parents, was dropped as invalid."""
        return any(place[:length] in self.dropped for length in range(1, len(place) + 1))

    def _line(self, place: Place) -> int:
        return self.document.line_of(as_written(self.document, place))


def as_warning(fault: Diagnostic) -> Diagnostic:
    return replace(fault, severity="warning")


class LintInput(NamedTuple):
    """A file, the model that could be read from it, and the faults found while reading it."""

    file: LintFile
    model: Procedure | Persona | None = None
    read_faults: Iterable[Diagnostic] = ()


def read_defined(defined: Definition[Procedure] | Definition[Persona]) -> LintInput:
    """Prepare a valid definition for the checks."""
    if isinstance(defined.model, Procedure) and is_lexrunner(defined.document):
        return _read_lexrunner(defined.document, defined.path)
    return LintInput(
        LintFile(defined.path, defined.document, defined.origin == "builtin"), defined.model
    )


def read_broken(broken: BrokenDefinition) -> LintInput:
    """Prepare as much of an invalid file for the checks as can be salvaged."""
    document, path = broken.document, broken.path
    if broken.kind == "procedures" and is_lexrunner(document):
        return _read_lexrunner(document, path)
    version = document.value.get("version") if isinstance(document.value, dict) else None
    if type(version) is int and version > DEFINITION_VERSION:
        return LintInput(LintFile(path, document))
    model: Any = Procedure if broken.kind == "procedures" else Persona
    partial = salvage(model, document, path, {"version": 1, NAME_KEYS[broken.kind]: "unnamed"})
    return LintInput(
        LintFile(path, partial.document, dropped=partial.dropped),
        partial.model,
        partial.hidden_faults,
    )


def _read_lexrunner(document: Document, path: str) -> LintInput:
    partial = salvage(LexRunnerProcedure, document, path, _LEXRUNNER_DEFAULTS)
    original = LintFile(path, partial.document, dropped=partial.dropped)
    if (procedure := partial.model) is None:
        return LintInput(original)
    converted = _correct_state_names(procedure).converted(partial.document)
    file = LintFile(
        path, converted, lexrunner=True, dropped=dict(_convert_dropped(partial.dropped))
    )
    return LintInput(
        file, Procedure.model_validate(converted.value), _lexrunner_faults(procedure, original)
    )


def _correct_state_names(procedure: LexRunnerProcedure) -> LexRunnerProcedure:
    """Correct misspelt states under `transitions`, so that they are not also dead ends."""
    transitions = dict(procedure.transitions)
    for name in list(transitions.keys() - set(procedure.states))[:50]:
        if meant := closest(name, set(procedure.states) - transitions.keys()):
            transitions[meant] = transitions[name]
    return procedure.model_copy(update={"transitions": transitions})


def _convert_dropped(dropped: Mapping[Place, Any]) -> Iterator[tuple[Place, Any]]:
    """Translate the key paths of dropped values from LexRunner's format to deck's."""
    for place, value in dropped.items():
        match place:
            case ("initialState",):
                yield ("initial",), value
            case ("transitions", state, *_):
                yield ("states", state, "actions", *place[2:]), value


def _lexrunner_faults(procedure: LexRunnerProcedure, file: LintFile) -> Iterator[Diagnostic]:
    """Report the faults that only the LexRunner form shows, and that conversion would hide."""
    yield from _misspelt_keys(LexRunnerProcedure, file.document.value, (), file)
    yield from file.duplicates(("states",), "state", procedure.states)
    for name, events in procedure.transitions.items():
        if name not in procedure.states:
            yield file.unknown(
                "unknown_state", ("transitions", name), "state", name, procedure.states
            )
        lowered = [event.lower() for event in events or ()]
        for repeat in file.duplicates(("transitions", name), "event", lowered):
            yield replace(repeat, suggestion="Events that differ only in case are one action.")
    for number, point in enumerate(procedure.decision_points):
        place: Place = ("decisionPoints", number)
        written = file.document.value["decisionPoints"][number]
        yield from _misspelt_keys(DecisionPoint, written, place, file)
        yield from file.duplicates((*place, "options"), "option", [o.action for o in point.options])
        if point.state not in procedure.states:
            yield file.unknown(
                "unknown_state", (*place, "state"), "state", point.state, procedure.states
            )
            continue
        matched, events = procedure.events_for(point.state), procedure.transitions.get(point.state)
        for at, choice in enumerate(point.options):
            option_place = (*place, "options", at)
            yield from _misspelt_keys(DecisionOption, written["options"][at], option_place, file)
            # deck offers its own abort in every state that has a choice.
            if choice.action not in matched and not (choice.action == ABORT and events):
                yield _unmatched_option(
                    choice.action, point.state, list(events or ()), option_place, file
                )


def _unmatched_option(
    option: str, state: str, events: list[str], place: Place, file: LintFile
) -> Diagnostic:
    message = f'The option "{option}" matches no event of {state}, so it is not offered.'
    advice = f"Add {option.upper()} under transitions.{state}, or name the option after an event."
    if meant := closest(option.lower(), [event.lower() for event in events]):
        advice = f'Did you mean "{meant}"?'
    fault = file.warning("unknown_event", place, message, advice)
    return replace(fault, actual=option, candidates=tuple(events[:50]))


def _misspelt_keys(
    model: type[AuthoredModel], written: Mapping[str, object], place: Place, file: LintFile
) -> Iterator[Diagnostic]:
    """Warn about keys that resemble a real one. LexRunner allows other unknown keys."""
    absent = [key for key in keys_of(model) if key not in written]
    for key in written:
        if key not in keys_of(model) and closest(key, absent, 0.8):
            yield as_warning(file.unknown("unknown_key", (*place, key), "key here", key, absent))
