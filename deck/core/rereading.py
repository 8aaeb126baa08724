"""What a reviewer has read of a change, across looks at different heads and bases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from deck.core.changes import ABSENT, SUBMODULE, FileChange
from deck.core.comments import Comment, quote_of
from deck.core.digests import digest
from deck.core.merging import Candidate
from deck.core.patch import REMOVED, PatchLine


@dataclass(frozen=True)
class Mark:
    """One file's change, as it was when it had all been read."""

    change: FileChange
    patch_id: str
    head: str | None

    def leads_to(self, change: FileChange) -> bool:
        """Whether this, and then what differs from it, is all that there is to read of `change`."""
        seen = self.change
        return (
            None not in (seen.added, change.added)
            and (seen.old_path, seen.old_mode) == (change.old_path, change.old_mode)
            and {seen.new_mode, change.new_mode}.isdisjoint((ABSENT, SUBMODULE))
            and seen.new_mode[:2] == change.new_mode[:2]
        )


@dataclass(frozen=True)
class Look:
    branch: str  # a weave has one for each item, and one of its own
    base: str | None
    head: str | None
    patch_id: str  # of the whole change


@dataclass(frozen=True)
class Progress:
    """How far this reviewer has come with the present candidate."""

    viewed: frozenset[str] = frozenset()
    earlier: Look | None = None  # the last look at another base or head
    same_patch: bool = False  # as at that look
    drafts: int = 0


def look_at(candidate: Candidate, patch_ids: Mapping[str, str]) -> Look:
    return Look(
        candidate.branch, candidate.base, candidate.head, digest(sorted(patch_ids.values()))
    )


def earlier_than(now: Look, looks: Sequence[Look]) -> Look | None:
    return next((e for e in reversed(looks) if e.branch == now.branch and e != now), None)


def viewed_among(patch_ids: Mapping[str, str], marks: Mapping[str, Mark]) -> frozenset[str]:
    return frozenset(path for path, mark in marks.items() if patch_ids.get(path) == mark.patch_id)


def comment_on(
    change: FileChange, line: PatchLine, head: str | None, start: Mark | None
) -> Comment:
    """An empty one. With a `start`, the old side is not the base, but what that head brought."""
    quote = quote_of(line.data)
    if line.kind != REMOVED:
        return Comment(change.path, line.new, "new", quote, "", head, change.new_blob)
    if start:
        return Comment(change.old_path, line.old, "new", quote, "", start.head, change.old_blob)
    return Comment(change.path, line.old, "old", quote, "", head, change.old_blob)
