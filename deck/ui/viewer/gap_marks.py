"""Finds the lines of a diff that gaps are about, and draws their bars, captions and counts."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from deck.model.changes import ABSENT, FileChange
from deck.model.gaps import SEVERITY_RANK, Gap, GapSeverity, Place
from deck.model.patch_lines import ADDED, CONTEXT, REMOVED, PatchLine
from deck.model.text import count
from deck.ui.viewer.document import ViewerRow, joined, with_edge
from deck.ui.viewer.wrapping import wrap_row
from deck.ui.views.status_marks import gap_glyph
from deck.ui.views.text import Part

_COLOURS = {"blocking": "red", "review": "yellow", "hint": "blue"}
_MAX_WORDS = 120  # characters of a caption; the Gaps tab has the whole message
_MAX_CAPTIONS = 3  # in one spot


class GapMark(NamedTuple):
    """One place of a gap, in one version of a file."""

    place: Place
    blob: str  # the text whose lines the place counts
    severity: GapSeverity
    acknowledged: bool
    words: str

    @property
    def glyph(self) -> Part:
        colour = "muted" if self.acknowledged else _COLOURS[self.severity]
        return gap_glyph(self.severity, acknowledged=self.acknowledged), colour

    @property
    def bar(self) -> Part:
        """What each marked line has at its left edge."""
        return "┆" if self.severity == "hint" else "│", self.glyph[1]

    def covers(self, line: PatchLine) -> bool:
        """Whether a line of the patch is one of the place's."""
        kind, number = (REMOVED, line.old) if self.place.old else (ADDED, line.new)
        first, last = self.place.first_line, self.place.last_line
        return line.kind in (kind, CONTEXT) and 0 < first <= number <= max(first, last)


def gap_marks(gaps: Iterable[Gap], changes: Sequence[FileChange]) -> tuple[GapMark, ...]:
    """Return a mark for each place in `changes`, which the gaps were found in. Gravest first."""
    by_path = {each.old_path: each for each in changes} | {each.path: each for each in changes}
    marks = []
    for gap in sorted(gaps, key=lambda each: (each.acknowledged, -SEVERITY_RANK[each.severity])):
        for place in gap.all_places:
            if change := by_path.get(place.path):
                old = place.old or change.new_mode == ABSENT
                words = _shortened(place.note or gap.message)
                at = Place(change.path, place.first_line, place.last_line, old=old)
                blob = change.old_blob if old else change.new_blob
                marks.append(GapMark(at, blob, gap.severity, gap.acknowledged, words))
    return tuple(dict.fromkeys(marks))


def _shortened(text: str) -> str:
    return text if len(text) <= _MAX_WORDS else f"{text[: _MAX_WORDS - 1]}…"


def marks_by_file(
    marks: Iterable[GapMark], changes: Sequence[FileChange]
) -> dict[int, list[GapMark]]:
    """Sort marks into a diff's files. Another version of a file numbers its lines differently."""
    by_path: dict[str, list[GapMark]] = defaultdict(list)
    for mark in marks:
        by_path[mark.place.path].append(mark)
    found = (
        (file, [each for each in by_path[change.path] if _is_in(each, change)])
        for file, change in enumerate(changes)
        if change.path in by_path
    )
    return {file: own for file, own in found if own}


def _is_in(mark: GapMark, change: FileChange) -> bool:
    return mark.blob == (change.old_blob if mark.place.old else change.new_blob)


def captions(marks: Sequence[GapMark], margin: int, width: int) -> list[ViewerRow]:
    """Return the screen lines that say what is marked, with a gutter of `margin` cells.

    They always wrap, since a line counts as read only once its captions were shown to their end.
    """
    pieces: list[ViewerRow] = []
    for mark in marks[:_MAX_CAPTIONS]:
        glyph, colour = mark.glyph
        word = "acknowledged" if mark.acknowledged else mark.severity
        row = joined([(f"{word}: ", f"{colour} strong"), (mark.words, "")])
        gutter = ((f"{'├' if pieces else '┌'}{'─' * (margin - 4)} {glyph} ", colour),)
        first, *rest = wrap_row(row._replace(gutter=gutter, style_name="note"), width or 80)
        pieces += [first, *(with_edge(each, mark.bar) for each in rest)]
    if more := len(marks[_MAX_CAPTIONS:]):
        row = joined([(f"and {more} more", "muted")])
        pieces.append(row._replace(gutter=(("│".ljust(margin), "muted"),), style_name="note"))
    return pieces


def heading_counts(marks: Sequence[GapMark]) -> list[Part]:
    """Return the counts for a file's heading, such as `▲ 1 gap  ◦ 2 hints`."""
    gaps = [each for each in marks if each.severity != "hint"]
    hints = [each for each in marks if each.severity == "hint"]
    return [
        (f"  {kind[0].glyph[0]} {count(len(kind), noun)}", kind[0].glyph[1])
        for kind, noun in ((gaps, "gap"), (hints, "hint"))
        if kind
    ]


def list_count(marks: Sequence[GapMark]) -> list[Part]:
    """Return the file list's count of a file's marks, with the glyph of the gravest."""
    return [(f" {marks[0].glyph[0]}{len(marks)}", marks[0].glyph[1])] if marks else []
