"""A changed file with its text on both sides."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from deck.core.changes import ABSENT, FileChange
from deck.core.digests import digest


@dataclass(frozen=True)
class Line:
    number: int
    text: str  # stripped


@dataclass(frozen=True)
class Changed:
    change: FileChange
    old: str | None  # empty where there is no such file; None if it is binary or too large
    new: str | None
    patch_ids: Callable[[], Mapping[str, str]] = field(default=dict, compare=False)  # by path

    @property
    def path(self) -> str:
        return self.change.path

    @property
    def is_new(self) -> bool:
        return self.change.old_mode == ABSENT

    @property
    def is_gone(self) -> bool:
        return self.change.new_mode == ABSENT

    @cached_property
    def lines(self) -> list[str]:
        return (self.new or "").split("\n")

    @cached_property
    def added(self) -> tuple[Line, ...]:
        """A line that only moved within the file is not added."""
        return _only_in(self.new or "", self.old or "")

    @cached_property
    def removed(self) -> tuple[Line, ...]:
        return _only_in(self.old or "", self.new or "")

    @cached_property
    def first_difference(self) -> int:
        old, new = (self.old or "").split("\n"), (self.new or "").split("\n")
        differing = (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
        return next(differing, min(len(old), len(new)) - 1) + 1


def subject_of(*files: Changed) -> str:
    """An acknowledgement holds only while these files change in just this way."""
    return digest(sorted([f.path, *_identity(f)] for f in files))


def _identity(file: Changed) -> list[str]:
    """A patch id outlasts the base's edits to other parts of the file."""
    found = file.patch_ids().get(file.path)
    return [found] if found else [file.change.old_blob, file.change.new_blob]


def _only_in(text: str, other: str) -> tuple[Line, ...]:
    spare = Counter(line.strip() for line in other.split("\n"))
    found = []
    for number, line in enumerate(text.split("\n"), start=1):
        spare[bare := line.strip()] -= 1
        if bare and spare[bare] < 0:
            found.append(Line(number, bare))
    return tuple(found)
