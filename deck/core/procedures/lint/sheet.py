"""One file as the checks see it: where each part was written, and which parts were unusable."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from deck.core.authored import Place, as_written
from deck.core.diagnostics import Diagnostic, unknown_name
from deck.lock.document import Document


@dataclass(frozen=True)
class Sheet:
    path: str
    document: Document
    trusted: bool = False  # a built-in, whose schemas deck's own tests check
    lexrunner: bool = False
    lost: Mapping[Place, Any] = field(default_factory=dict)

    def fault(self, code: str, place: Place, message: str, advice: str) -> Diagnostic:
        return Diagnostic(code, self.path, message, advice, line=self._line(place))

    def doubt(self, code: str, place: Place, message: str, advice: str) -> Diagnostic:
        return doubtful(self.fault(code, place, message, advice))

    def unknown(
        self, code: str, place: Place, noun: str, name: str, known: Iterable[str]
    ) -> Diagnostic:
        return unknown_name(code, self.path, noun, name, dict.fromkeys(known), self._line(place))

    def repeats(self, place: Place, noun: str, names: Collection[str]) -> Iterator[Diagnostic]:
        seen = set()
        for number, name in enumerate(names):
            if name in seen:
                message = f'The {noun} "{name}" is listed twice.'
                yield self.fault("duplicate_name", (*place, number), message, "Keep one.")
            seen.add(name)

    def lacks(self, *place: str | int) -> bool:
        """Whether this place, or one that holds it, was left out for its shape."""
        return any(place[:length] in self.lost for length in range(1, len(place) + 1))

    def _line(self, place: Place) -> int:
        return self.document.line_of(as_written(self.document, place))


def doubtful(fault: Diagnostic) -> Diagnostic:
    return replace(fault, severity="warning")
