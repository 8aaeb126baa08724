"""How a change is put into words: its letter, its counts, and what its lines do not say."""

from collections.abc import Iterator, Mapping

from deck.core.changes import ABSENT, LINK, SUBMODULE, FileChange
from deck.ui.viewer.document import Part, byte_size

_KINDS = {"100644": "file", "100755": "executable file", LINK: "link", SUBMODULE: "submodule"}


def letter(change: FileChange) -> Part:
    if change.old_mode == ABSENT:
        return "A", "green"
    if change.new_mode == ABSENT:
        return "D", "red"
    if change.old_path != change.path:
        return "R", "blue"
    return ("M", "yellow") if change.old_mode[:2] == change.new_mode[:2] else ("T", "magenta")


def counts(change: FileChange) -> list[Part]:
    """Each part starts with a space."""
    if change.added is None:
        return [(" binary", "yellow")]
    if change.new_mode in (LINK, SUBMODULE):
        return [(f" {_KINDS[change.new_mode]}", "yellow")]
    sides = ((" +", change.added, "green"), (" −", change.removed, "red"))
    numbers = [(f"{sign}{lines}", look) for sign, lines, look in sides if lines]
    remoded = len({change.old_mode, change.new_mode} - {ABSENT}) > 1
    return [(" mode", "yellow"), *numbers] if remoded else numbers


def remarks(change: FileChange, sizes: Mapping[str, int], *, has_lines: bool) -> Iterator[str]:
    old, new = (_KINDS.get(mode, "file") for mode in (change.old_mode, change.new_mode))
    modes, blobs = (change.old_mode, change.new_mode), (change.old_blob, change.new_blob)
    if change.old_path != change.path:
        same = ", content unchanged" if change.old_blob == change.new_blob else ""
        yield f"Renamed from {change.old_path}{same}"
    if ABSENT in modes:
        verb, kind = ("New", new) if change.old_mode == ABSENT else ("Deleted", old)
        if empty := not has_lines and change.added is not None and SUBMODULE not in modes:
            kind = f"empty {kind}"
        if empty or kind != "file":
            yield f"{verb} {kind}"
    elif change.old_mode != change.new_mode:
        yield f"Mode {change.old_mode} → {change.new_mode}: {old} → {new}"
    for which, mode, commit in zip(("Old", "New"), modes, blobs, strict=True):
        if mode == SUBMODULE:
            yield f"{which} submodule commit {commit}"
    if change.added is None:
        known = (byte_size(sizes[blob]) for blob in blobs if blob in sizes)
        yield f"Binary, not shown: {' → '.join(known)}"
    elif has_lines and any(blob in sizes for blob in blobs):
        yield "git calls this file binary, but it is mostly text"
