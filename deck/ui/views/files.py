"""A candidate's changed files, in brief."""

from collections import Counter

from textual.content import Content

from deck.core.changes import FileChange
from deck.core.merging import Assessment
from deck.core.text import count
from deck.ui.viewer.change_words import counts, letter
from deck.ui.views.ink import ACCENT, BAD, GOOD, MUTED, WARN, cell, ink, label, line

_MOST_FILES, _ROLE = 12, 12
_LOOKS = {"green": GOOD, "red": BAD, "yellow": WARN, "blue": ACCENT, "magenta": WARN}


def change_totals(merge: Assessment) -> Content:
    roles = Counter(change.role for change in merge.changes if change.role != "source")
    touched = ", ".join(count(number, f"{role} file") for role, number in roles.items())
    added = sum(change.added or 0 for change in merge.changes)
    removed = sum(change.removed or 0 for change in merge.changes)
    return line(
        ink(count(len(merge.changes), "file")),
        line(ink(f"+{added}", GOOD), ink(f"−{removed}", BAD), gap=" "),
        ink(touched, WARN) if touched else ink("no test or config changes", MUTED),
        gap="  ",
    )


def change_table(merge: Assessment, width: int) -> list[Content]:
    shown = merge.changes[:_MOST_FILES]
    paths = max(min(max(ink(change.path).cell_length for change in shown), width - 28), 8)
    rows = [change_totals(merge), *(_row(change, paths) for change in shown)]
    if rest := len(merge.changes) - len(shown):
        rows.append(line(label("", _ROLE), ink(f"and {rest} more", MUTED)))
    return rows


def _row(change: FileChange, paths: int) -> Content:
    kind, look = letter(change)
    path = change.path if len(change.path) <= paths else f"…{change.path[1 - paths :]}"
    return line(
        cell(ink(change.role, MUTED if change.role == "source" else WARN), _ROLE),
        ink(f"{kind} ", _LOOKS[look]),
        cell(ink(path), paths + 1),
        *(ink(text, _LOOKS[look]) for text, look in counts(change)),
    )
