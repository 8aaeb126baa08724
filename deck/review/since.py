"""The diff of what a reviewer has yet to read: each viewed patch, replayed, against the present.

Both sides stand on the present base, so what the base brought in is in neither or in both.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from deck.core.changes import FileChange, in_reading_order
from deck.core.merging import Assessment
from deck.core.rereading import Mark, viewed_among
from deck.core.text import listed
from deck.git.mirror import Mirror
from deck.git.patch_ids import patch_ids
from deck.git.replay import Entry, at_hand, carried_over, entries_at, no_entry, replay

_NOT_VIEWED = "you have not viewed it yet"
_GONE = "the version that you viewed is no longer in the mirror"
_RESHAPED = "it cannot be compared with the version that you viewed"
_BASE_NEARBY = "the base changed lines in or next to what you viewed"
_TAKEN_BACK = "Taken back: the merge no longer changes this file"
_WITH_THE_BASE = f"{_TAKEN_BACK}. The base's edits show too"


@dataclass(frozen=True)
class Since:
    changes: tuple[FileChange, ...]
    notes: Mapping[str, str]  # by path: what is shown of the file, and why
    partial: Mapping[str, Mark]  # by path: the mark that a file's old side comes from


def viewed_in(mirror: Mirror, merge: Assessment, marks: Mapping[str, Mark]) -> frozenset[str]:
    """A like patch is not enough once the base has edited the file: it may lie elsewhere in it."""
    alike = viewed_among(patch_ids(mirror, merge.changes), marks)
    pairs = ((marks[each.path].change, each) for each in merge.changes if each.path in alike)
    moved = tuple((seen, now) for seen, now in pairs if seen.old_blob != now.old_blob)
    return (alike - {now.path for _, now in moved}) | carried_over(mirror, moved)


def since(mirror: Mirror, merge: Assessment, marks: Mapping[str, Mark]) -> Since | str | None:
    """A text says why the whole diff has to do. None: there was no earlier look to start from."""
    viewed = viewed_in(mirror, merge, marks)
    stale = [mark.change for path, mark in marks.items() if path not in viewed]
    if not stale and all(mark.head == merge.candidate.head for mark in marks.values()):
        return None
    held = at_hand(mirror.git, stale)
    paths = (path for each in stale for path in (each.path, each.old_path))
    base = entries_at(mirror.git, merge.candidate.base or "", paths)
    replayed = replay(mirror.git, held, base)
    ids = patch_ids(mirror, tuple(replayed.values()))
    gone = {each.path for each in stale} - {each.path for each in held}
    changes, notes, partial, causes = [], {}, {}, []
    for change in (each for each in merge.changes if each.path not in viewed):
        mark, seen = marks.get(change.path), replayed.get(change.path)
        if mark and seen and mark.leads_to(change) and ids[change.path] == mark.patch_id:
            changes.append(_from(seen, change.path, change.new_mode, change.new_blob))
            partial[change.path] = mark
            continue
        changes.append(change)
        causes.append(cause := _cause(change, mark, gone))
        notes[change.path] = f"Its whole change: {cause}"
    touched = {path for each in merge.changes for path in (each.path, each.old_path)}
    dropped = (each for each in stale if touched.isdisjoint((each.path, each.old_path)))
    seen_there = (replayed.get(each.path, each) for each in dropped)
    undone = [each for seen in seen_there if (each := _undoing(seen, base))]
    if lost := [each.path for each in undone if each.old_path in gone]:
        return f"the merge no longer changes {listed(lost, 3)}, and {_GONE}"
    for change in undone:
        changes.append(change)
        partial[change.path] = marks[change.old_path]
        notes[change.path] = _TAKEN_BACK if change.old_path in replayed else _WITH_THE_BASE
    if not changes:
        return "nothing in it is new since your last look"
    if not (viewed or partial):
        return next((each for each in causes if each != _NOT_VIEWED), "every file in it is new")
    return Since(in_reading_order(changes), notes, partial)


def _undoing(seen: FileChange, base: Mapping[str, Entry]) -> FileChange | None:
    """From the file as it was viewed to the base's. None if the base has come to hold just that."""
    path = seen.old_path if seen.old_path in base else seen.path
    now = base.get(path, no_entry(seen))
    landed = (path, now) == (seen.path, (seen.new_mode, seen.new_blob))
    return None if landed else _from(seen, path, *now)


def _from(seen: FileChange, path: str, mode: str, blob: str) -> FileChange:
    lines = None if seen.added is None else 0
    return FileChange(path, seen.path, seen.new_mode, mode, seen.new_blob, blob, lines, lines)


def _cause(change: FileChange, mark: Mark | None, gone: set[str]) -> str:
    if mark is None:
        return _NOT_VIEWED
    if change.path in gone:
        return _GONE
    return _BASE_NEARBY if mark.leads_to(change) else _RESHAPED
