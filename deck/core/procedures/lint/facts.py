"""Which facts a procedure has, for its conditions and placeholders to name."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import get_args

from deck.core.authored import Place
from deck.core.diagnostics import Diagnostic, closest
from deck.core.gates import GateStatus
from deck.core.grounding.schemas import FACT_SCHEMA, schema_for
from deck.core.procedures import options
from deck.core.procedures.catalog import Catalog
from deck.core.procedures.conditions import ROOTS, Test, in_words, steps_of
from deck.core.procedures.lint.sheet import Sheet
from deck.core.procedures.lint.values import Values
from deck.core.procedures.model import Action, Persona, Procedure, Schema

DECKS_OWN_ACTIONS = (
    *(options.PROVIDE_PARAMS, options.RETRY, options.SKIP, options.ABORT),
    *(options.GRANT, options.REFUSE),
)
Own = tuple[str, Action] | None  # the action whose response is being routed

_ANY = Values((), required=False)
_PLAIN = {
    "task": Values.of([{"type": "string"}], required=False),
    "attempt": Values.of([{"type": "integer", "minimum": 1}]),
    "faults": Values.of([{"type": "array"}]),
}
_VISITS = Values.of([{"type": "integer", "minimum": 0}])
_STATUSES = Values.of([{"enum": list(get_args(GateStatus))}], required=False)
_SAID_TO_DECK: Schema = {"properties": {"rationale": {}, "confidence": {}, "message": {}}}


@dataclass(frozen=True)
class Known:
    procedures: Sequence[Procedure]  # a persona's prompts are read in several
    personas: Sequence[Persona]
    sheet: Sheet

    @classmethod
    def of(cls, procedures: Sequence[Procedure], catalog: Catalog, sheet: Sheet) -> "Known":
        modes = [mode for each in procedures for mode in catalog.modes_for(each.id)]
        modes += [state.mode or "" for each in procedures for state in each.states.values()]
        personas = [
            catalog.personas[m].model for m in dict.fromkeys(modes) if m in catalog.personas
        ]
        return cls(procedures, personas, sheet)

    @property
    def params(self) -> list[str]:
        return [name for each in self.procedures for name in each.params]

    @property
    def actions(self) -> list[tuple[str, Action]]:
        states = (state for each in self.procedures for state in each.states.values())
        return [pair for state in states for pair in state.actions.items()]

    def values(self, path: str, place: Place, own: Own = None) -> Values | Diagnostic:
        """What the fact can be, or why there is no such fact."""
        root, *steps = steps_of(path)
        if root not in ROOTS:
            nearer = [f"{head}.{path}" for head in ("params", "response")]
            real = [
                e
                for e in nearer
                if isinstance(v := self.values(e, place, own), Values) and v.sources
            ]
            found = self.sheet.unknown("unknown_fact", place, "fact", root, ROOTS)
            return replace(found, suggestion=f'Did you mean "{real[0]}"?') if real else found
        if root == "grounding":
            if any(each.grounding for each in self.procedures) or self.sheet.lacks(root):
                return self._below([Values.of([FACT_SCHEMA])], root, steps, place)
            message, advice = "There is no plan here.", "Give the procedure a `grounding` key."
            return self.sheet.fault("unknown_fact", place, message, advice)
        if root in _PLAIN:
            return self._below([_PLAIN[root]], root, steps, place)
        if root == "response":
            return self._response([own] if own else self.actions, root, steps, place, own is None)
        if not steps:
            return _ANY
        name, *steps = steps
        if root == "gates":
            return _STATUSES
        if root == "visits":
            states = [state for each in self.procedures for state in each.states]
            if name not in states and not self.sheet.lacks("states", name):
                return self.sheet.unknown("unknown_state", place, "state", name, states)
            return self._below([_VISITS], f"visits.{name}", steps, place)
        if root == "params":
            return self._param(name, steps, place)
        named = [pair for pair in self.actions if pair[0] == name]
        if named or name in DECKS_OWN_ACTIONS or self._lost_an_action:
            return self._response(named, f"answers.{name}", steps, place, False) if named else _ANY
        return self.sheet.unknown("unknown_action", place, "action", name, dict(self.actions))

    def faults(self, path: str, test: Test, place: Place, own: Own) -> Iterator[Diagnostic]:
        values = self.values(path, place, own)
        if isinstance(values, Diagnostic):
            yield values
            return
        for key, named in (("oneOf", test.one_of), ("noneOf", test.none_of)):
            for at, value in enumerate(named or ()):
                if not values.allows(value):
                    yield self._never(path, value, values, (*place, key, at))
        counts = test.at_least is not None or test.below is not None
        if counts and values.types and not values.types & {"number", "integer", "array"}:
            message = f"{path} is neither a number nor a list, so this never holds."
            yield self.sheet.fault("unknown_value", place, message, "Compare it with a value.")
        if test == Test():
            message, advice = f"Nothing is asked of {path}.", "Give a value, or `empty: false`."
            yield self.sheet.doubt("no_effect", place, message, advice)

    def _never(self, path: str, value: object, values: Values, place: Place) -> Diagnostic:
        word, choices = in_words(value)[:100], list(map(in_words, values.choices or ()))
        found = self.sheet.unknown("unknown_value", place, "value", word, choices)
        if not choices or word in choices:
            kinds = " or ".join(sorted(values.types)) or "another"
            advice = f"Its type is {kinds}. Quotes make a value text."
            found = replace(found, suggestion=advice, candidates=None)
        return replace(found, message=f"{path} is never {value!r:.100}.")

    def _param(self, name: str, steps: list[str], place: Place) -> Values | Diagnostic:
        params = [each.params[name] for each in self.procedures if name in each.params]
        if self.sheet.lacks("params", name, "schema"):
            return _ANY
        if not params:
            return self.sheet.unknown("unknown_param", place, "parameter", name, self.params)
        given = all(not each.optional or each.default is not None for each in params)
        values = Values.of((each.value_schema for each in params), required=given)
        return self._below([values], f"params.{name}", steps, place)

    def _response(
        self,
        actions: Iterable[tuple[str, Action]],
        path: str,
        steps: list[str],
        place: Place,
        any_latest: bool,
    ) -> Values | Diagnostic:
        by_name = list(actions)
        added = [p.decisions[n] for p in self.personas for n, _ in by_name if n in p.decisions]
        layers = [
            Values.of(action.response_schema for _, action in by_name),
            Values.of(prompt.response_schema for prompt in added),
            Values.of(schema_for(action.plan) for _, action in by_name if action.plan),
        ]
        if any_latest and steps[:1] and steps[0] in _SAID_TO_DECK["properties"]:
            layers.append(Values.of([_SAID_TO_DECK], required=False))
        found = self._below(layers, path, steps, place)
        return _ANY if isinstance(found, Diagnostic) and self._lost_an_action else found

    def _below(
        self, layers: list[Values], path: str, steps: list[str], place: Place
    ) -> Values | Diagnostic:
        """A later layer, such as a persona's schema, only adds fields."""
        for step in steps:
            if not (having := [each.field(step) for each in layers if step in each.fields]):
                fields = [name for each in layers for name in each.fields]
                is_open = any(each.is_open for each in layers if each.sources) or not (
                    fields or any(each.sources for each in layers)
                )
                if is_open and not closest(step, fields, 0.8):
                    return _ANY
                return self.sheet.unknown("unknown_fact", place, f"field of {path}", step, fields)
            layers, path = having, f"{path}.{step}"
        return next((each for each in layers if each.sources), layers[0])

    @property
    def _lost_an_action(self) -> bool:
        """Or its schema, so that not every response is known."""
        losses = (place for place in self.sheet.lost if place[0] == "states")
        return any(
            len(p) <= 2 or (p[2] == "actions" and p[4:] in ((), ("schema",))) for p in losses
        )
