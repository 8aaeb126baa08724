"""Reads a plan's bytes, and finds every fault at once, both of shape and of fit."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from deck.core.authored import Place, content_of, faults_in
from deck.core.diagnostics import DeckError, Diagnostic, unknown_name
from deck.core.json_object import json_object
from deck.core.plans.order import Node, order_of
from deck.core.versions import too_new
from deck.lock.document import Document, DocumentError, load

M = TypeVar("M", bound=BaseModel)
Found = tuple[Place, Diagnostic]
_GUESSES = 20  # Each one reads every name.


def read_model(model: type[M], data: bytes, path: str) -> tuple[M | None, list[Found]]:
    """The model, unless its shape is wrong, and each fault with its place in the file."""
    try:
        document = Document(json_object(data))
    except DocumentError as cause:
        advice = cause.suggestion.replace("Mend or remove it", "Mend it")
        return None, [((), Diagnostic(cause.code, path, cause.message, advice, line=cause.line))]
    if newer := newer_plan(document.value, path):  # Its other keys may mean anything.
        return None, with_lines([(("schemaVersion",), newer.diagnostic)], data)
    plan, found = None, []
    try:
        plan = model.model_validate(content_of(document))
    except ValidationError as cause:
        found = [(f.place, f.diagnostic) for f in faults_in(model, cause, document, path)]
    found += _misfits(document.value, path)
    return plan, with_lines(found, data)


def newer_plan(plan: dict[str, Any], path: str) -> DeckError | None:
    later = re.match(r"([2-9]|[1-9]\d+)\.\d", str(plan.get("schemaVersion")))
    return too_new(path, later[1]) if later else None


def with_lines(found: list[Found], data: bytes) -> list[Found]:
    """Only the slow reader knows lines, so it runs only when there is something to point at."""
    lines = None
    with contextlib.suppress(DocumentError):
        lines = load(data) if found else None
    placed = [(at, replace(d, line=lines.line_of(at) if lines else None)) for at, d in found]
    return sorted(placed, key=lambda each: each[1].line or 0)


def _misfits(plan: dict[str, Any], path: str) -> Iterator[Found]:
    """Reads whatever is well formed, so that a fault of shape hides none of these."""
    items = _named(plan.get("items"), "name")
    nodes = [Node(name, _names(item.get("deps"))) for _, name, item in items]
    order, places = order_of(nodes), {name: at for at, name, _ in items}
    for at, name in _repeats(items):
        message = f'Two items are named "{name}".'
        found = Diagnostic("duplicate_item", path, message, "Keep one of them.", actual=name)
        yield ("items", at, "name"), found
    # An item whose name is at fault may be the one that a dependency means.
    all_named = len(items) == len(_listed(plan.get("items")))
    for count, (name, dep) in enumerate(order.unknown if all_named else ()):
        found = Diagnostic("unknown_dependency", path, "", "Add that item.", actual=dep)
        if count < _GUESSES:
            found = unknown_name(found.code, path, "item", dep, (n for n in places if n != name))
        if not found.candidates:
            found = replace(found, suggestion="Add that item, or remove the dependency.")
        message = f'"{name}" depends on "{dep}", which is not in the plan.'
        yield ("items", places[name], "deps"), replace(found, message=message)
    for cycle in order.cycles:
        message = f"These items depend on each other: {' -> '.join(cycle)}."
        found = Diagnostic("dependency_cycle", path, message, "Remove one of the dependencies.")
        yield ("items", places[cycle[0]], "deps"), found
    for at, name, item in items:
        for gate_at, gate in _repeats(_named(item.get("gates"), "name")):
            message = f'"{name}" has two gates named "{gate}".'
            found = Diagnostic("duplicate_gate", path, message, "Rename one.", actual=gate)
            yield ("items", at, "gates", gate_at, "name"), found
    inputs = plan.get("gitInputs")
    pins = _named(inputs.get("sources"), "item") if isinstance(inputs, dict) else []
    for at, name in _repeats(pins):
        found = Diagnostic("bad_pin", path, f'"{name}" is pinned twice.', "Keep one pin.")
        yield ("gitInputs", "sources", at), found
    for at, name, _ in pins if all_named else ():
        if name not in places:
            message = f'A commit is pinned for "{name}", which is not in the plan.'
            found = Diagnostic("bad_pin", path, message, "Remove the pin, or add that item.")
            yield ("gitInputs", "sources", at), found


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _names(value: object) -> list[str]:
    """A number counts as its digits, as it does in the model."""
    plain = (one for one in _listed(value) if isinstance(one, str | int | float) and one != "")
    return [one if isinstance(one, str) else str(one).lower() for one in plain]


def _named(value: object, key: str) -> list[tuple[int, str, dict[str, Any]]]:
    return [
        (at, name, one)
        for at, one in enumerate(_listed(value))
        if isinstance(one, dict)
        for name in _names([one.get(key)])
    ]


def _repeats(named: list[tuple[int, str, Any]]) -> Iterator[tuple[int, str]]:
    seen = set()
    for at, name, _ in named:
        if name in seen:
            yield at, name
        seen.add(name)
