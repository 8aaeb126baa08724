"""One shape for everything that is wrong with an input or a set-up."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Literal

Severity = Literal["error", "warning", "info"]


@dataclass(frozen=True)
class Diagnostic:
    """Programs match `code`; people read the rest. The text may be foreign: clean it to show it."""

    code: str
    path: str
    message: str
    suggestion: str | None = None
    severity: Severity = "error"
    line: int | None = None
    expected: str | None = None
    actual: str | None = None
    candidates: tuple[str, ...] | None = None

    def to_json(self) -> dict[str, object]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    @property
    def advice(self) -> str:
        """What is wrong and what to do, without the place."""
        return f"{self.message} {self.suggestion}" if self.suggestion else self.message

    def __str__(self) -> str:
        place = f"{self.path}:{self.line}" if self.line else self.path
        return f"{place}{': ' if place else ''}{self.advice} [{self.code}]"


class DeckError(Exception):
    """Carries every diagnostic that stopped an action."""

    def __init__(self, first: Diagnostic, *more: Diagnostic) -> None:
        super().__init__(first, *more)
        self.diagnostic = first
        self.diagnostics = (first, *more)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


def error(code: str, path: object, message: str, suggestion: str | None = None) -> DeckError:
    return DeckError(Diagnostic(code, str(path), message, suggestion))


def closest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known name that `name` most resembles, whatever the case and width of its letters."""
    import difflib
    from unicodedata import normalize

    plain = {normalize("NFKC", each).casefold(): each for each in known}
    close = difflib.get_close_matches(normalize("NFKC", name).casefold(), plain, 1, cutoff)
    return plain[close[0]] if close else None


def unknown_name(
    code: str, path: str, noun: str, name: str, known: Iterable[str], line: int | None = None
) -> Diagnostic:
    """`No gate is named "tset". Did you mean "test"?`"""
    names = tuple(known)
    if close := closest(name, names):
        suggestion = f'Did you mean "{close}"?'
    else:
        suggestion = f"Use one of: {', '.join(names[:20])}." if names else "There are none."
    message = f'No {noun} is named "{name}".'
    return Diagnostic(
        code, path, message, suggestion, line=line, actual=name, candidates=names[:50]
    )
