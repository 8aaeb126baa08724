"""A changed file with its old and new text, as the gap rules read it."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from deck.model.changes import ABSENT, FileChange
from deck.model.digests import digest


class NumberedLine(NamedTuple):
    """A line without its surrounding whitespace, and its number, from 1."""

    number: int
    text: str


@dataclass(frozen=True)
class ChangedFile:
    """A `FileChange` with the file's text on both sides."""

    change: FileChange
    old: str | None  # empty if the file does not exist; None if it is binary or too large
    new: str | None
    patch_ids: Callable[[], Mapping[str, str]] = field(default=dict, compare=False)  # by path

    @property
    def path(self) -> str:
        return self.change.path

    @property
    def is_new(self) -> bool:
        return self.change.old_mode == ABSENT

    @property
    def is_deleted(self) -> bool:
        return self.change.new_mode == ABSENT

    @cached_property
    def lines(self) -> list[str]:
        """The lines of the new text."""
        return (self.new or "").split("\n")

    @cached_property
    def added(self) -> tuple[NumberedLine, ...]:
        """The lines that only the new text has. A line that moved within the file is not one."""
        return _lines_only_in(self.new or "", self.old or "")

    @cached_property
    def removed(self) -> tuple[NumberedLine, ...]:
        """The lines that only the old text has."""
        return _lines_only_in(self.old or "", self.new or "")

    @cached_property
    def first_difference(self) -> int:
        """The number of the first line that differs."""
        old, new = (self.old or "").split("\n"), (self.new or "").split("\n")
        differing = (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
        return next(differing, min(len(old), len(new)) - 1) + 1


def subject_of(*files: ChangedFile) -> str:
    """Return a `Gap.subject` that stays the same only while these files have the same patch."""
    return digest(sorted([file.path, *_patch_identity(file)] for file in files))


def _patch_identity(file: ChangedFile) -> list[str]:
    """Prefer the patch id, which stays the same when the base edits other parts of the file."""
    patch_id = file.patch_ids().get(file.path)
    return [patch_id] if patch_id else [file.change.old_blob, file.change.new_blob]


def _lines_only_in(text: str, other: str) -> tuple[NumberedLine, ...]:
    unmatched = Counter(line.strip() for line in other.split("\n"))
    lines = []
    for number, line in enumerate(text.split("\n"), start=1):
        unmatched[stripped := line.strip()] -= 1
        if stripped and unmatched[stripped] < 0:
            lines.append(NumberedLine(number, stripped))
    return tuple(lines)
