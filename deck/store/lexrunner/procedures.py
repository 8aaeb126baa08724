"""Finds the decision points of a LexRunner procedure."""

from pathlib import Path

from deck.core.diagnostics import error
from deck.core.lexrunner import KNOWN_PROCEDURES, DecisionPoints, decision_points
from deck.core.lexrunner_gates import PROFILES
from deck.lock import document
from deck.store import files
from deck.store.reader import Place, Stamp

_FOLDERS = (("procedures",), *((profile, "procedures") for profile in PROFILES))


class Procedures:
    def __init__(self, top: Path) -> None:
        self._places = [Place(top, parts) for parts in _FOLDERS]
        self._parsed: dict[str, tuple[Stamp, DecisionPoints]] = {}

    def stamp(self, procedure: str) -> tuple[Stamp | None, ...]:
        return tuple(place.stamp(f"{procedure}.yaml") for place in self._places)

    def points(self, procedure: str) -> DecisionPoints:
        """From its file, else as LexRunner ships it. Raises DeckError."""
        for place, stamp in zip(self._places, self.stamp(procedure), strict=True):
            if stamp is None or "/" in procedure:
                continue
            cached = self._parsed.get(procedure)
            if cached is None or cached[0] != stamp:
                cached = self._parsed[procedure] = stamp, _parse(place, f"{procedure}.yaml")
            return cached[1]
        return KNOWN_PROCEDURES.get(procedure, {})


def _parse(place: Place, name: str) -> DecisionPoints:
    data = files.read(place.root, *place.parts, name, limit=document.MAX_BYTES)
    try:
        value = document.load(data or b"").value
    except document.DocumentError as cause:
        raise error(cause.code, f"{place.path}/{name}", cause.message, cause.suggestion) from None
    return decision_points(value) if isinstance(value, dict) else {}
