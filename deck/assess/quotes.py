"""Looks for a plan's quotes in the commits that they name, in this user's own mirror."""

import contextlib
import posixpath
import re
from dataclasses import replace
from functools import lru_cache

from deck.assess.project import Project
from deck.core.diagnostics import DeckError
from deck.core.grounding.records import Entry, Grounding
from deck.core.grounding.schemas import SHORTEST_QUOTE
from deck.git.mirror import Mirror


def checked(project: Project, grounding: Grounding) -> Grounding:
    """An entry whose commit is gone goes back to being the agent's word."""
    commits = {each.commit or "" for each in grounding.entries}
    at_hand = set()
    for commit in (each for each in commits if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", each)):
        with contextlib.suppress(DeckError):
            project.mirror.fetch(project.local, [commit])
            at_hand.add(commit)
    entries = (_checked(project.mirror, e) if e.commit in at_hand else e for e in grounding.entries)
    return replace(grounding, entries=tuple(entries))


def text_at(mirror: Mirror, commit: str, file: str) -> str | None:
    """None for anything but a regular file of the commit, of up to 2 MB. Raises DeckError."""
    path = posixpath.normpath(file)
    if not path.isprintable() or path.split("/")[0] in ("", ".", ".."):
        return None
    data = mirror.read_file(commit, path)
    return None if data is None else data.decode(errors="replace")


def _checked(mirror: Mirror, entry: Entry) -> Entry:
    try:
        line = _line_of(mirror, entry.commit or "", entry.file or "", entry.quote or "")
    except DeckError:
        return entry
    if line is None:
        return replace(entry, basis="refuted")
    enough = len(" ".join((entry.quote or "").split())) >= SHORTEST_QUOTE
    return replace(entry, basis="checked", line=line) if enough else entry


@lru_cache(maxsize=4096)
def _line_of(mirror: Mirror, commit: str, file: str, quote: str) -> int | None:
    """Line breaks and indentation may differ, since a quote is often rewrapped."""
    lines = [" ".join(line.split()) for line in (text_at(mirror, commit, file) or "").split("\n")]
    start = " ".join(filter(None, lines)).find(" ".join(quote.split()))
    if start < 0:
        return None
    for number, line in enumerate(lines, start=1):
        if line and (start := start - len(line) - 1) < 0:
            return number
    return None
