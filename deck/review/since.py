"""The diff of what a reviewer has yet to read: each viewed patch, replayed, against the present.

Both sides stand on the present base, so what the base brought in is in neither or in both.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from deck.core.changes import FileChange, in_reading_order
from deck.core.merging import Assessment
from deck.core.rereading import Mark, viewed_among
from deck.git.mirror import Mirror
from deck.git.patch_ids import patch_ids
from deck.git.replay import at_hand, entries_at, replay

_NOT_VIEWED = "you have not viewed it yet"
_GONE = "the version that you viewed is no longer in the mirror"
_RESHAPED = "it cannot be compared with the version that you viewed"
_BASE_NEARBY = "the base changed lines in or next to what you viewed"


@dataclass(frozen=True)
class Since:
    changes: tuple[FileChange, ...]
    notes: Mapping[str, str]  # by path: what is shown of the file, and why
    partial: Mapping[str, Mark]  # by path: the mark that a file's old side comes from


def since(mirror: Mirror, merge: Assessment, marks: Mapping[str, Mark]) -> Since | str | None:
    """A text says why the whole diff has to do. None: there was no earlier look to start from."""
    base = merge.candidate.base or ""
    viewed = viewed_among(patch_ids(mirror, merge.changes), marks)
    stale = [mark.change for path, mark in marks.items() if path not in viewed]
    if not stale and all(mark.head == merge.candidate.head for mark in marks.values()):
        return None
    held = at_hand(mirror.git, stale)
    replayed = replay(mirror.git, held, entries_at(mirror.git, base, (c.old_path for c in held)))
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
    for seen in replayed.values():
        undone = (seen.old_path, seen.old_blob, seen.old_mode)
        if touched.isdisjoint((seen.path, seen.old_path)) and undone != _outcome(seen):
            changes.append(_from(seen, seen.old_path, seen.old_mode, seen.old_blob))
            partial[seen.old_path] = marks[seen.path]
            notes[seen.old_path] = "Taken back: the merge no longer changes this file"
    if not changes:
        return "nothing in it is new since your last look"
    if not (viewed or partial):
        return next((each for each in causes if each != _NOT_VIEWED), "every file in it is new")
    return Since(in_reading_order(changes), notes, partial)


def _outcome(change: FileChange) -> tuple[str, str, str]:
    return change.path, change.new_blob, change.new_mode


def _from(seen: FileChange, path: str, mode: str, blob: str) -> FileChange:
    lines = None if seen.added is None else 0
    return FileChange(path, seen.path, seen.new_mode, mode, seen.new_blob, blob, lines, lines)


def _cause(change: FileChange, mark: Mark | None, gone: set[str]) -> str:
    if mark is None:
        return _NOT_VIEWED
    if change.path in gone:
        return _GONE
    return _BASE_NEARBY if mark.leads_to(change) else _RESHAPED
