"""Turns text into lines. Every string enters through `ink` or `prose`, which clean it."""

import os
from collections.abc import Iterable

from textual.content import Content

from deck.core.text import one_line

GOOD, WARN, BAD, ACCENT = "$success", "$warning", "$error", "$primary"
MUTED, RULE, STRONG = "$text-muted", "$border-blurred", "bold"
BLANK = Content("")

_LONGEST_CELL, _LONGEST_PROSE = 1_000, 20_000


def ink(text: str, style: str = "") -> Content:
    """One line of plain text: never markup, never an escape sequence."""
    return _styled(_clipped(text, _LONGEST_CELL), style)


def line(*parts: Content, gap: str = "") -> Content:
    """Join the parts that are not empty."""
    return Content(gap).join([part for part in parts if part.plain])


def dotted(*parts: Content) -> Content:
    return ink(" · ", MUTED).join([part for part in parts if part.plain])


def cell(content: Content, width: int) -> Content:
    """Exactly `width` columns."""
    return content.truncate(width, ellipsis=True, pad=True) if width > 0 else BLANK


def spread(left: Content, right: Content, width: int) -> Content:
    """`right` at the right edge; `left` gives way."""
    return line(cell(left, width - right.cell_length - 1), ink(" "), right)


def prose(text: str, width: int, style: str = "", lead: Content = BLANK) -> list[Content]:
    """Wrapped text that hangs from `lead`."""
    room = max(width - lead.cell_length, 8)
    rows: list[Content] = []
    for paragraph in _clipped(text, _LONGEST_PROSE).split("\n"):
        body = _styled(paragraph.rstrip("\r"), style)
        rows += body.wrap(room) if body.cell_length > room else [body]
    indent = Content(" " * lead.cell_length)
    return [line(indent if number else lead, row) for number, row in enumerate(rows)]


def label(name: str, width: int = 10) -> Content:
    return cell(ink(name, MUTED), width)


def heading(text: str) -> Content:
    return ink(text.upper(), f"bold {MUTED}")


def paragraphs(*blocks: Iterable[Content]) -> list[Content]:
    """The blocks that have lines, with a blank line between them."""
    rows: list[Content] = []
    for block in map(list, blocks):
        if block:
            rows += [BLANK, *block] if rows else block
    return rows


def hints(pairs: Iterable[tuple[str, str]]) -> Content:
    """`m merge   x send back`."""
    drawn = (line(ink(key, f"bold {ACCENT}"), ink(what, MUTED), gap=" ") for key, what in pairs)
    return line(*drawn, gap="   ")


def homely(path: str) -> str:
    """A path with `~` for the home folder."""
    home = os.environ.get("HOME", "").rstrip("/")
    return f"~{path.removeprefix(home)}" if home and path.startswith(f"{home}/") else path


def short(commit: str | None) -> str:
    return commit[:7] if commit else "(gone)"


def _styled(text: str, style: str) -> Content:
    content = Content(one_line(text))
    return content.stylize(style) if style else content


def _clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}… ({len(text) - limit} more characters)"
