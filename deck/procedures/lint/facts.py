"""Works out which facts a procedure's conditions and placeholders can name, and their values."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, get_args

from deck.model.diagnostics import Diagnostic, closest
from deck.model.gates import GateStatus
from deck.model.validation import Place
from deck.procedures import options
from deck.procedures.catalog import Catalog
from deck.procedures.conditions import FACT_ROOTS, Comparison, format_value, split_path
from deck.procedures.grounding_rules import FACT_SCHEMA, schema_for
from deck.procedures.lint.files import LintFile
from deck.procedures.lint.schemas import resolve_reference
from deck.procedures.model import Action, Persona, Procedure, Schema

OTHER = "\0"  # represents any text that no condition names
_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array"}
_MAX_ITEMS = 1000

BUILTIN_ACTIONS = (
    *(options.PROVIDE_PARAMS, options.RETRY, options.SKIP, options.ABORT),
    *(options.GRANT, options.REFUSE),
)
RoutedAction = tuple[str, Action] | None  # the action whose routes are being checked
_BUILTIN_RESPONSE: Schema = {"properties": {"rationale": {}, "confidence": {}, "message": {}}}


@dataclass(frozen=True)
class PossibleValues:
    """The values that a fact can have, as far as its JSON Schemas show."""

    sources: tuple[tuple[Any, Schema], ...]  # each schema that may apply, with its root
    required: bool = True

    @classmethod
    def of(cls, schemas: Iterable[Schema | None], *, required: bool = True) -> "PossibleValues":
        return cls(tuple((each, each) for each in schemas if each is not None), required)

    @cached_property
    def parts(self) -> list[tuple[Schema, Schema]]:
        """The source schemas, plus every schema that their references and branches lead to."""
        parts, visited, queue = [], set(), list(self.sources)
        for part, root in queue:
            if isinstance(part, dict) and id(part) not in visited:
                visited.add(id(part))
                parts.append((part, root))
                inner = [each for key in ("allOf", "anyOf", "oneOf") for each in _list(part, key)]
                inner += [
                    part.get("then"),
                    part.get("else"),
                    resolve_reference(root, part.get("$ref")),
                ]
                queue += [(each, root) for each in inner]
        return parts

    @property
    def fields(self) -> list[str]:
        named = (name for part, _ in self.parts for name in _properties(part))
        return [*named, *self._required_fields]

    @property
    def is_open(self) -> bool:
        """Whether the value may have fields that its schemas do not name."""
        keys = ("additionalProperties", "patternProperties")
        if any(part.get(key, False) is not False for part, _ in self.parts for key in keys):
            return True
        return not self.fields and (not self.types or "object" in self.types)

    def field(self, name: str) -> "PossibleValues":
        """Return the possible values of one field."""
        schemas = ((_properties(part).get(name), root) for part, root in self.parts)
        sources = tuple((schema, root) for schema, root in schemas if schema is not None)
        return PossibleValues(sources, self.required and name in self._required_fields)

    @cached_property
    def types(self) -> set[str]:
        return {each for part, _ in self.parts for each in _types(part)}

    @cached_property
    def choices(self) -> list[Any] | None:
        """Every possible value, or None if they cannot be listed."""
        values: list[Any] = []
        for part, _ in self.parts:
            if "enum" in part or "const" in part:
                values += _list(part, "enum") or [part.get("const")]
            elif not _types(part) <= {"boolean", "null"}:
                return None
            else:
                values += [True, False] * ("boolean" in _types(part))
                values += [None] * ("null" in _types(part))
        return values or None

    def allows(self, value: object) -> bool:
        """Return whether the fact can have this value."""
        if value is None:
            return True
        if self.choices is not None:
            return value in self.choices
        kind = _JSON_TYPES.get(type(value), "object")
        return (
            not self.types or kind in self.types or (kind == "integer" and "number" in self.types)
        )

    def samples(self, tests: Iterable[Comparison]) -> list[Any]:
        """Return a sample value from each range that the comparisons distinguish."""
        absent = [None] * (not self.required or "null" in self.types)
        if self.choices is not None:
            return [*self.choices, *absent]
        tests = list(tests)
        named = [each for test in tests for each in (*(test.one_of or ()), *(test.none_of or ()))]
        bounds = [
            each for test in tests for each in (test.at_least, test.below) if each is not None
        ]
        types = self.types or ({"number"} if bounds else {"string"})
        values = [each for each in named if each is not None and not _is_number(each)]
        thresholds = [each for each in (*bounds, *named) if _is_number(each)]
        if types & {"number", "integer"}:
            values += self._numbers_near(
                thresholds, "minimum", "maximum", integers="number" not in types
            )
        if "array" in types:
            sizes = self._numbers_near([*thresholds, 1], "minItems", "maxItems", integers=True)
            values += [[OTHER] * size for size in sizes if 0 <= size <= _MAX_ITEMS]
        if "string" in types:
            values += [OTHER, *([] if self._bound("minLength") else [""])]
        values += [True, False] * ("boolean" in types) + [{OTHER: OTHER}] * ("object" in types)
        return [*values, *absent]

    def _numbers_near(
        self, thresholds: list[float], low: str, high: str, *, integers: bool
    ) -> Iterator[Any]:
        """Yield the numbers at and next to each threshold, within the schema's bounds."""
        minimum, maximum, step = self._bound(low), self._bound(high), 1 if integers else 0.001
        for threshold in sorted(
            {*thresholds, *(each for each in (minimum, maximum) if each is not None)} or {0}
        ):
            for near in (threshold, threshold - step, threshold + step):
                value = math.ceil(near) if integers else round(near, 9)
                if (minimum is None or value >= minimum) and (maximum is None or value <= maximum):
                    yield value

    def _bound(self, key: str) -> float | None:
        return next((part[key] for part, _ in self.parts if _is_number(part.get(key))), None)

    @property
    def _required_fields(self) -> list[str]:
        listed = (name for part, _ in self.parts for name in _list(part, "required"))
        return [name for name in listed if isinstance(name, str)]


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _list(part: Schema, key: str) -> list[Any]:
    value = part.get(key)
    return value if isinstance(value, list) else []


def _properties(part: Schema) -> dict[str, Any]:
    value = part.get("properties")
    return value if isinstance(value, dict) else {}


def _types(part: Schema) -> set[str]:
    written = _list(part, "type") or [part.get("type")]
    return {each for each in written if each in (*_JSON_TYPES.values(), "object", "null")}


_ANY = PossibleValues((), required=False)
_SIMPLE_FACTS = {
    "task": PossibleValues.of([{"type": "string"}], required=False),
    "attempt": PossibleValues.of([{"type": "integer", "minimum": 1}]),
    "faults": PossibleValues.of([{"type": "array"}]),
}
_VISITS = PossibleValues.of([{"type": "integer", "minimum": 0}])
_STATUSES = PossibleValues.of([{"enum": list(get_args(GateStatus))}], required=False)


class KnownFacts(NamedTuple):
    """The facts that some procedures and their personas make available."""

    procedures: Sequence[Procedure]  # a persona's prompts are used in several
    personas: Sequence[Persona]
    file: LintFile

    @classmethod
    def of(cls, procedures: Sequence[Procedure], catalog: Catalog, file: LintFile) -> "KnownFacts":
        modes = [mode for each in procedures for mode in catalog.modes_for(each.id)]
        modes += [state.mode or "" for each in procedures for state in each.states.values()]
        personas = [
            catalog.personas[m].model for m in dict.fromkeys(modes) if m in catalog.personas
        ]
        return cls(procedures, personas, file)

    @property
    def params(self) -> list[str]:
        return [name for each in self.procedures for name in each.params]

    @property
    def actions(self) -> list[tuple[str, Action]]:
        states = (state for each in self.procedures for state in each.states.values())
        return [pair for state in states for pair in state.actions.items()]

    def values(
        self, path: str, place: Place, routed: RoutedAction = None
    ) -> PossibleValues | Diagnostic:
        """Return the possible values of the fact at `path`, or an error if it does not exist."""
        root, *steps = split_path(path)
        if root not in FACT_ROOTS:
            prefixed = [f"{head}.{path}" for head in ("params", "response")]
            existing = [
                e
                for e in prefixed
                if isinstance(v := self.values(e, place, routed), PossibleValues) and v.sources
            ]
            fault = self.file.unknown("unknown_fact", place, "fact", root, FACT_ROOTS)
            return (
                replace(fault, suggestion=f'Did you mean "{existing[0]}"?') if existing else fault
            )
        if root == "grounding":
            if any(each.grounding for each in self.procedures) or self.file.was_dropped(root):
                return self._descend([PossibleValues.of([FACT_SCHEMA])], root, steps, place)
            message, advice = "There is no plan here.", "Give the procedure a `grounding` key."
            return self.file.error("unknown_fact", place, message, advice)
        if root in _SIMPLE_FACTS:
            return self._descend([_SIMPLE_FACTS[root]], root, steps, place)
        if root == "response":
            return self._response(
                [routed] if routed else self.actions, root, steps, place, routed is None
            )
        if not steps:
            return _ANY
        name, *steps = steps
        if root == "gates":
            return _STATUSES
        if root == "visits":
            states = [state for each in self.procedures for state in each.states]
            if name not in states and not self.file.was_dropped("states", name):
                return self.file.unknown("unknown_state", place, "state", name, states)
            return self._descend([_VISITS], f"visits.{name}", steps, place)
        if root == "params":
            return self._param(name, steps, place)
        named = [pair for pair in self.actions if pair[0] == name]
        if named or name in BUILTIN_ACTIONS or self._dropped_an_action:
            return self._response(named, f"answers.{name}", steps, place, False) if named else _ANY
        return self.file.unknown("unknown_action", place, "action", name, dict(self.actions))

    def faults(
        self, path: str, test: Comparison, place: Place, routed: RoutedAction
    ) -> Iterator[Diagnostic]:
        """Report a comparison that names an unknown fact, can never pass, or tests nothing."""
        values = self.values(path, place, routed)
        if isinstance(values, Diagnostic):
            yield values
            return
        for key, named in (("oneOf", test.one_of), ("noneOf", test.none_of)):
            for at, value in enumerate(named or ()):
                if not values.allows(value):
                    yield self._impossible_value(path, value, values, (*place, key, at))
        has_bounds = test.at_least is not None or test.below is not None
        if has_bounds and values.types and not values.types & {"number", "integer", "array"}:
            message = f"{path} is neither a number nor a list, so this is never true."
            yield self.file.error("unknown_value", place, message, "Compare it with a value.")
        if test == Comparison():
            message, advice = (
                f"The condition on {path} is empty.",
                "Give a value, or `empty: false`.",
            )
            yield self.file.warning("no_effect", place, message, advice)

    def _impossible_value(
        self, path: str, value: object, values: PossibleValues, place: Place
    ) -> Diagnostic:
        word, choices = format_value(value)[:100], list(map(format_value, values.choices or ()))
        fault = self.file.unknown("unknown_value", place, "value", word, choices)
        if not choices or word in choices:
            kinds = " or ".join(sorted(values.types)) or "another"
            advice = f"Its type is {kinds}. Quotes make a value text."
            fault = replace(fault, suggestion=advice, candidates=None)
        return replace(fault, message=f"{path} is never {value!r:.100}.")

    def _param(self, name: str, steps: list[str], place: Place) -> PossibleValues | Diagnostic:
        params = [each.params[name] for each in self.procedures if name in each.params]
        if self.file.was_dropped("params", name, "schema"):
            return _ANY
        if not params:
            return self.file.unknown("unknown_param", place, "parameter", name, self.params)
        given = all(not each.optional or each.default is not None for each in params)
        values = PossibleValues.of((each.value_schema for each in params), required=given)
        return self._descend([values], f"params.{name}", steps, place)

    def _response(
        self,
        actions: Iterable[tuple[str, Action]],
        path: str,
        steps: list[str],
        place: Place,
        any_latest: bool,
    ) -> PossibleValues | Diagnostic:
        by_name = list(actions)
        added = [p.decisions[n] for p in self.personas for n, _ in by_name if n in p.decisions]
        layers = [
            PossibleValues.of(action.response_schema for _, action in by_name),
            PossibleValues.of(prompt.response_schema for prompt in added),
            PossibleValues.of(schema_for(action.plan) for _, action in by_name if action.plan),
        ]
        if any_latest and steps[:1] and steps[0] in _BUILTIN_RESPONSE["properties"]:
            layers.append(PossibleValues.of([_BUILTIN_RESPONSE], required=False))
        values = self._descend(layers, path, steps, place)
        return _ANY if isinstance(values, Diagnostic) and self._dropped_an_action else values

    def _descend(
        self, layers: list[PossibleValues], path: str, steps: list[str], place: Place
    ) -> PossibleValues | Diagnostic:
        """Follow `steps` into nested fields. A later layer (a persona's) only adds fields."""
        for step in steps:
            if not (with_field := [each.field(step) for each in layers if step in each.fields]):
                fields = [name for each in layers for name in each.fields]
                is_open = any(each.is_open for each in layers if each.sources) or not (
                    fields or any(each.sources for each in layers)
                )
                if is_open and not closest(step, fields, 0.8):
                    return _ANY
                return self.file.unknown("unknown_fact", place, f"field of {path}", step, fields)
            layers, path = with_field, f"{path}.{step}"
        return next((each for each in layers if each.sources), layers[0])

    @property
    def _dropped_an_action(self) -> bool:
        """Whether an action or its schema was dropped, so that some responses are unknown."""
        dropped = (place for place in self.file.dropped if place[0] == "states")
        return any(
            len(p) <= 2 or (p[2] == "actions" and p[4:] in ((), ("schema",))) for p in dropped
        )
