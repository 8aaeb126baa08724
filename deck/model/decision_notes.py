"""Finds decision notes: the comments tagged `@RATIONALE`, `@REJECTED` or `@INVARIANT`."""

import re
from typing import NamedTuple

SHOWN_TAGS = ("RATIONALE", "REJECTED")  # shown above a file's diff
PROTECTED_TAGS = ("REJECTED", "INVARIANT")  # removing or rewriting one is a gap

# A tag must start its line or its comment. Prose that only mentions one does not count.
_TAG = re.compile(
    r"""(?P<lead>^\s*(?:[^\w\s`@]{1,4}\s*)?|\s(?:\#|//|/\*|--)\s*)
    @(?P<tag>RATIONALE|REJECTED|INVARIANT)\b:?(?P<text>.*)""",
    re.VERBOSE,
)
_COMMENT_END = re.compile(r"\s*(\*/|-->|\"\"\"|''')\s*$")


class DecisionNote(NamedTuple):
    """One tagged comment. `lines` has its text, without the tag and the comment markers."""

    path: str
    line: int
    tag: str
    lines: tuple[str, ...]

    @property
    def text(self) -> str:
        return " ".join(" ".join(self.lines).split())

    @property
    def possible_texts(self) -> set[str]:
        """The text cut off after each line, since later lines may belong to another comment."""
        ends = range(min(1, len(self.lines)), len(self.lines) + 1)
        return {" ".join(" ".join(self.lines[:end]).split()) for end in ends}


def decision_notes_in(path: str, text: str) -> list[DecisionNote]:
    """Return the decision notes in a file's text, in any language."""
    if not any(f"@{tag}" in text for tag in (*SHOWN_TAGS, *PROTECTED_TAGS)):
        return []
    lines = text.split("\n")
    tagged = ((number, line) for number, line in enumerate(lines, start=1) if "@" in line)
    matches = ((number, _TAG.search(line[:2000])) for number, line in tagged)
    return [
        DecisionNote(path, number, match["tag"], _note_lines(match, lines[number : number + 20]))
        for number, match in matches
        if match
    ]


def _note_lines(match: re.Match[str], following: list[str]) -> tuple[str, ...]:
    """Return the rest of the tag's line, and the following lines of the same comment."""
    lines, marker = [match["text"]], match["lead"].strip()
    marker = "*" if marker.startswith("/*") else "" if marker in ('"""', "'''", "<!--") else marker
    for line in following if match.start() == 0 and marker != "-" else ():
        rest = line.strip().removeprefix(marker).strip()
        if (
            _COMMENT_END.search(lines[-1])
            or not line.strip().startswith(marker)
            or rest[:1] in ("", "@", "/")
        ):
            break
        lines.append(rest)
    return tuple(filter(None, (_COMMENT_END.sub("", each).strip() for each in lines)))
