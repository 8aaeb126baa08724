"""What a candidate changes. Nothing in the candidate has a say in what is shown."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from deck.core.changes import ABSENT, SUBMODULE, FileChange, in_reading_order
from deck.core.diagnostics import error
from deck.core.patch import mostly_text
from deck.git.command import Git
from deck.git.patch import Hunks, PatchFile

_LARGEST_TEXT = 32 << 20  # of the files that git calls binary
_SAMPLE_BYTES = 64 << 10
# Some versions of git read a bare repository's attributes from HEAD.
_NO_ATTRIBUTES = {
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "attr.tree",
    "GIT_CONFIG_VALUE_0": "",
}


@dataclass(frozen=True, eq=False)
class Diff:
    """The changes from a base to a tree, and their patch. Close it when done."""

    base: str
    tree: str
    changes: tuple[FileChange, ...]
    sizes: Mapping[str, int]  # of the blobs of binary changes
    patch: PatchFile

    def hunks(self, index: int) -> Hunks:
        """Those of `changes[index]`. A binary, an empty file or a bare rename has no rows."""
        return self.patch.hunks.get(index) or Hunks()

    def close(self) -> None:
        self.patch.close()


def list_changes(git: Git, base: str, tree: str) -> tuple[FileChange, ...]:
    """In reading order. Raises DeckError."""
    with scratch_space():
        git = git.with_env(**_NO_ATTRIBUTES)
        changes = _changes(git, base, tree)
        readable = _readable(git, changes, _binary_sizes(git, changes))
        readable |= {
            at: c for at, c in enumerate(changes) if c.only_retyped and c.added is not None
        }
        if not readable:
            return changes
        with contextlib.closing(PatchFile(git, readable)) as patch:
            return _counted(changes, patch)


def open_diff(git: Git, base: str, tree: str) -> Diff:
    """Slow for a large change, so call it in a worker. Raises DeckError."""
    return diff_of(git, base, tree, _changes(git.with_env(**_NO_ATTRIBUTES), base, tree))


def diff_of(git: Git, base: str, tree: str, changes: tuple[FileChange, ...]) -> Diff:
    """Of any pairs of blobs. Lines are counted for a change that has no count."""
    with scratch_space():
        git = git.with_env(**_NO_ATTRIBUTES)
        sizes = _binary_sizes(git, changes)
        text = {index: change for index, change in enumerate(changes) if change.added is not None}
        patch = PatchFile(git, text | _readable(git, changes, sizes))
        return Diff(base, tree, _counted(changes, patch), sizes, patch)


@contextlib.contextmanager
def scratch_space() -> Iterator[None]:
    try:
        yield
    except OSError as cause:
        message = f"The diff cannot be written to a temporary file: {cause.strerror or cause}."
        raise error("unwritable", "$TMPDIR", message, "Check its space and permissions.") from None


def _changes(git: Git, base: str, tree: str) -> tuple[FileChange, ...]:
    options = ("-r", "-z", "--raw", "--numstat", "--find-renames", "--ignore-submodules=none")
    result = git("diff-tree", *options, "--no-textconv", "--end-of-options", base, tree, "--")
    fields = map(os.fsdecode, result.out.split(b"\0")[:-1])
    listed: list[tuple[str, ...]] = []
    counts: list[tuple[int | None, int | None]] = []
    for record in fields:
        if record.startswith(":"):
            *modes_and_blobs, status = record[1:].split()
            old_path = next(fields)
            path = next(fields) if status.startswith("R") else old_path
            listed.append((path, old_path, *modes_and_blobs))
        else:
            added, removed, path = record.split("\t", 2)
            if not path:  # a rename: both paths follow
                next(fields), next(fields)
            counts.append((None, None) if added == "-" else (int(added), int(removed)))
    return in_reading_order(
        FileChange(path, old_path, old_mode, new_mode, old_blob, new_blob, *lines)
        for (path, old_path, old_mode, new_mode, old_blob, new_blob), lines in zip(
            listed, counts, strict=True
        )
    )


def blobs_of(change: FileChange) -> list[str]:
    sides = ((change.old_mode, change.old_blob), (change.new_mode, change.new_blob))
    return [blob for mode, blob in sides if mode not in (ABSENT, SUBMODULE)]


def _binary_sizes(git: Git, changes: Iterable[FileChange]) -> dict[str, int]:
    blobs = [blob for change in changes if change.added is None for blob in blobs_of(change)]
    if not blobs:
        return {}
    sizes = git("cat-file", "--batch-check=%(objectsize)", stdin="\n".join(blobs).encode())
    return dict(zip(blobs, map(int, sizes.text.split()), strict=True))


def _readable(
    git: Git, changes: Iterable[FileChange], sizes: Mapping[str, int]
) -> dict[int, FileChange]:
    """The changes that git calls binary although their newest content is mostly text."""
    doubted = {
        index: change
        for index, change in enumerate(changes)
        if change.added is None and all(sizes[blob] <= _LARGEST_TEXT for blob in blobs_of(change))
    }
    if not doubted:
        return {}
    blobs = [blobs_of(change)[-1] for change in doubted.values()]
    readable = {}
    with tempfile.TemporaryFile(prefix="deck-") as file:
        git("cat-file", "--batch=%(objectname)", stdin="\n".join(blobs).encode(), stdout=file)
        offset = 0
        for (index, change), blob in zip(doubted.items(), blobs, strict=True):
            file.seek(offset + len(blob) + 1)
            if mostly_text(file.read(min(sizes[blob], _SAMPLE_BYTES))):
                readable[index] = change
            offset += len(blob) + sizes[blob] + 2
    return readable


def _counted(changes: Iterable[FileChange], patch: PatchFile) -> tuple[FileChange, ...]:
    return tuple(
        replace(change, added=hunks.added, removed=hunks.removed)
        if not (change.added or change.removed) and (hunks := patch.hunks.get(index))
        else change
        for index, change in enumerate(changes)
    )
