"""Keeps what is sound in a file of the wrong shape, so that the rest of it can be checked too."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic

from pydantic import ValidationError

from deck.core.authored import Fault, M, Place, content_of, faults_in
from deck.core.diagnostics import Diagnostic
from deck.lock.document import Document

_MAX_ROUNDS = 10


@dataclass
class Salvage(Generic[M]):
    document: Document  # what is left, at its own lines
    model: M | None = None  # None if too little is
    lost: dict[Place, Any] = field(default_factory=dict)
    uncovered: list[Diagnostic] = field(default_factory=list)  # faults below a misspelt key


def salvage(
    model: type[M], document: Document, path: str, stand_ins: Mapping[str, object]
) -> Salvage[M]:
    """Respell each misspelt key, and leave out each bad value. `stand_ins` fill required keys."""
    kept: Salvage[M] = Salvage(document)
    respelt: set[Place] = set()
    for _ in range(_MAX_ROUNDS):
        if not isinstance(content := content_of(kept.document), dict):
            break
        try:
            kept.model = model.model_validate({**stand_ins, **content})
        except ValidationError as cause:
            faults = faults_in(model, cause, kept.document, path)
        else:
            kept.lost |= {(key,): None for key in stand_ins if key not in content}
            break
        if any(fault.place == () for fault in faults):
            break
        kept.uncovered += [f.diagnostic for f in faults if respelt & set(_holders(f.place))]
        respelt = _mend(kept, faults)
    return kept


def _mend(kept: Salvage[M], faults: list[Fault]) -> set[Place]:
    """Gives the places that it respelt."""
    old, new, respelt = kept.document, Document(), set()
    meant = {fault.place: fault.meant for fault in faults}

    def copy(value: Any, was: Place, now: Place) -> Any:
        new.lines[now] = old.line_of(was)
        if not isinstance(value, dict | list):
            return value
        items: dict[str | int, Any] = {}
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            place, key = (*was, step), step if isinstance(value, dict) else len(items)
            if place in meant:
                if (word := meant[place]) is None or word in value or word in items:
                    kept.lost[(*now, step)] = item
                    continue
                key = word
                respelt.add((*now, key))
            items[key] = copy(item, place, (*now, key))
        return items if isinstance(value, dict) else list(items.values())

    new.value = copy(old.value, (), ())
    kept.document = new
    return respelt


def _holders(place: Place) -> Iterator[Place]:
    return (place[:length] for length in range(1, len(place) + 1))
