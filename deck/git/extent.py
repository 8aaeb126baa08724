"""Refuses a change too large to show, before anything reads it whole."""

from deck.core.changes import ABSENT, SUBMODULE
from deck.core.diagnostics import error
from deck.git.command import Git
from deck.git.excerpt import excerpt

MAX_FILES = 100_000
MAX_BYTES = 1 << 30  # of the changed files, counting both sides
# git gathers the whole list before it prints any of it.
_CAPS = {"limit": 32 << 20, "seconds": 60, "memory": 256 << 20}


def check_extent(git: Git, base: str, tree: str) -> None:
    """Raises DeckError. A few small objects can name a billion files."""
    options = ("-r", "-z", "--raw", "--no-renames")
    found = excerpt(git, "diff-tree", *options, base, tree, **_CAPS)
    records = found.out.split(b"\0")[:-1:2]
    too_much = f"it changes more than {MAX_FILES:,} files"
    if found.code == 0 and len(records) <= MAX_FILES:
        if _size(git, records) <= MAX_BYTES:
            return
        too_much = f"its changed files hold more than {MAX_BYTES >> 30} GiB"
    message = f"The change is too large to review: {too_much}."
    raise error("too_big", tree[:7], message, "Split it, or keep generated files out of it.")


def _size(git: Git, records: list[bytes]) -> int:
    blobs = [
        blob
        for fields in (record[1:].decode().split() for record in records)
        for mode, blob in zip(fields[:2], fields[2:4], strict=True)
        if mode not in (ABSENT, SUBMODULE)
    ]
    if not blobs:
        return 0
    sizes = git("cat-file", "--batch-check=%(objectsize)", stdin="\n".join(blobs).encode())
    return sum(map(int, sizes.text.split()))
