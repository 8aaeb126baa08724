"""A reviewer's comments on lines of a diff."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

Side = Literal["old", "new"]
MOST_COMMENTS, LONGEST_COMMENT, LONGEST_QUOTE = 200, 4_000, 300


@dataclass(frozen=True)
class Comment:
    path: str
    line: int
    side: Side  # `old` counts lines in the base, and `new` in the merged tree
    quote: str
    message: str
    head: str | None = None  # the one that it was written on
    blob: str = ""  # the text that `line` counts in

    @property
    def spot(self) -> tuple[str, str, int, Side]:
        return self.path, self.blob, self.line, self.side

    @property
    def where(self) -> str:
        return f"{self.path}:{self.line}{' (old)' if self.side == 'old' else ''}"

    @property
    def caption(self) -> str:
        """For where it cannot stand beside its line."""
        return f"{self.where}{f' at {self.head[:7]}' if self.head else ''}: {self.quote.strip()}"

    @property
    def is_telling(self) -> bool:
        """Whether its line can be looked for by its text. One with no word is too common."""
        return any(map(str.isalnum, self.quote))

    def as_json(self) -> dict[str, object]:
        names = ("path", "line", "side", "quote", "message", "head")
        return {name: getattr(self, name) for name in names}


def quote_of(line: bytes) -> str:
    return line.decode(errors="replace")[:LONGEST_QUOTE]


def comments_in(value: object) -> tuple[Comment, ...]:
    """From a journal or a note. What is not a comment is left out."""
    return tuple(_comments(value[:MOST_COMMENTS])) if isinstance(value, list | tuple) else ()


def _comments(records: list[object] | tuple[object, ...]) -> Iterator[Comment]:
    for record in records:
        match record:
            case {"path": str(path), "line": int(line), "message": str(message), **rest}:
                texts = {name: each for name, each in rest.items() if isinstance(each, str)}
                side: Side = "old" if texts.get("side") == "old" else "new"
                quote, head, blob = texts.get("quote", ""), texts.get("head"), texts.get("blob", "")
                yield Comment(path, line, side, quote, message, head, blob)
