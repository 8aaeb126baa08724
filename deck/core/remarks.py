"""Decision memory: the `@RATIONALE`, `@REJECTED` and `@INVARIANT` remarks in a file."""

import re
from dataclasses import dataclass

SHOWN = ("RATIONALE", "REJECTED")
GUARDED = ("REJECTED", "INVARIANT")

# A tag opens its line or its comment. Prose that only mentions one does not count.
_TAG = re.compile(
    r"""(?P<lead>^\s*(?:[^\w\s`@]{1,4}\s*)?|\s(?:\#|//|/\*|--)\s*)
    @(?P<tag>RATIONALE|REJECTED|INVARIANT)\b:?(?P<text>.*)""",
    re.VERBOSE,
)
_CLOSER = re.compile(r"\s*(\*/|-->|\"\"\"|''')\s*$")


@dataclass(frozen=True)
class Remark:
    path: str
    line: int
    tag: str
    lines: tuple[str, ...]

    @property
    def text(self) -> str:
        return " ".join(" ".join(self.lines).split())

    @property
    def wordings(self) -> set[str]:
        """The texts that it keeps. Its later lines may be another comment that follows it."""
        ends = range(min(1, len(self.lines)), len(self.lines) + 1)
        return {" ".join(" ".join(self.lines[:end]).split()) for end in ends}


def remarks_in(path: str, text: str) -> list[Remark]:
    if not any(f"@{tag}" in text for tag in (*SHOWN, *GUARDED)):
        return []
    lines = text.split("\n")
    tagged = ((number, line) for number, line in enumerate(lines, start=1) if "@" in line)
    found = ((number, _TAG.search(line[:2000])) for number, line in tagged)
    return [
        Remark(path, number, match["tag"], _wording(match, lines[number : number + 20]))
        for number, match in found
        if match
    ]


def _wording(match: re.Match[str], following: list[str]) -> tuple[str, ...]:
    """The rest of the line, and the lines that carry the same comment on."""
    said, mark = [match["text"]], match["lead"].strip()
    mark = "*" if mark.startswith("/*") else "" if mark in ('"""', "'''", "<!--") else mark
    for line in following if match.start() == 0 and mark != "-" else ():
        rest = line.strip().removeprefix(mark).strip()
        if (
            _CLOSER.search(said[-1])
            or not line.strip().startswith(mark)
            or rest[:1] in ("", "@", "/")
        ):
            break
        said.append(rest)
    return tuple(filter(None, (_CLOSER.sub("", each).strip() for each in said)))
