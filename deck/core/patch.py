"""The lines of a unified diff, numbered, and the rule for what counts as text."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

ADDED, REMOVED, CONTEXT, HUNK, NO_NEWLINE, FILE = "+", "-", " ", "@", "\\", "d"

_HUNK = re.compile(rb"@@ -(\d+)(?:,\d+)? \+(\d+)")
_NOT_TEXT = re.compile("[\x00-\x06\x0e-\x1a\x1c-\x1f\x7f\ufffd]+")


class Place(NamedTuple):
    """All that is needed to start parsing in the middle of a patch."""

    old: int = 0
    new: int = 0
    unfinished: str = ""  # the kind of a long line whose next piece comes first


class PatchLine(NamedTuple):
    kind: str  # the line's first character: ADDED, REMOVED and so on
    old: int  # line numbers; on a side that lacks this line, that of the next one
    new: int
    data: bytes  # without the sign and the newline
    continued: bool  # a later piece of a long line

    @property
    def place(self) -> Place:
        return Place(self.old, self.new, self.kind if self.continued else "")


def parse_patch(pieces: Iterable[bytes], place: Place) -> Iterator[PatchLine]:
    """One line for each piece. A piece with no newline at its end is continued by the next."""
    for piece in pieces:
        line, place = parse_line(piece, place)
        yield line


def parse_line(piece: bytes, place: Place) -> tuple[PatchLine, Place]:
    """The line, and where the next one starts."""
    old, new, unfinished = place
    kind = unfinished or chr(piece[0])
    if not unfinished and (hunk := kind == HUNK and _HUNK.match(piece)):
        old, new = int(hunk[1]), int(hunk[2])
    data = (piece if unfinished else piece[1:]).removesuffix(b"\n")
    line = PatchLine(kind, old, new, data, bool(unfinished))
    if not piece.endswith(b"\n"):
        return line, Place(old, new, kind)
    return line, Place(old + (kind in (REMOVED, CONTEXT)), new + (kind in (ADDED, CONTEXT)))


def mostly_text(sample: bytes) -> bool:
    """git calls a file binary for one NUL byte, which would be a way to hide code."""
    text = sample.decode(errors="replace")
    return b"\0" not in sample or len(_NOT_TEXT.sub("", text)) >= 0.8 * len(text)


def whole_characters(data: bytes) -> bytes:
    """`data` without a UTF-8 sequence that may be cut short at its end."""
    for back in range(1, min(4, len(data))):
        if data[-back] >= 0xC0:
            return data[:-back]
        if data[-back] < 0x80:
            break
    return data
