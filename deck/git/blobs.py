"""The text of changed files, within a cap on memory."""

from collections.abc import Iterable

from deck.core.changes import ABSENT, SUBMODULE, FileChange
from deck.core.patch import mostly_text
from deck.git.command import Git

_LARGEST = 1 << 20
_IN_ALL = 32 << 20


def read_texts(git: Git, changes: Iterable[FileChange]) -> dict[str, str]:
    """By blob. A side that does not exist is empty, and what is binary or too large is left out."""
    sides = [s for c in changes for s in ((c.old_mode, c.old_blob), (c.new_mode, c.new_blob))]
    texts = {blob: "" for mode, blob in sides if mode == ABSENT}
    blobs = (blob for mode, blob in sides if mode not in (ABSENT, SUBMODULE))
    for blob, content in read_blobs(git, blobs).items():
        if mostly_text(content[: 64 << 10]):
            texts[blob] = content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    return texts


def read_blobs(git: Git, names: Iterable[str]) -> dict[str, bytes]:
    """What is too large is left out."""
    if not (blobs := list(dict.fromkeys(names))):
        return {}
    listing = git("cat-file", "--batch-check=%(objectsize)", stdin="\n".join(blobs).encode())
    sizes, room = {}, _IN_ALL
    for blob, size in zip(blobs, map(int, listing.text.split()), strict=True):
        if size <= min(_LARGEST, room):
            sizes[blob], room = size, room - size
    if not sizes:
        return {}
    contents = {}
    data, at = git("cat-file", "--batch=%(objectname)", stdin="\n".join(sizes).encode()).out, 0
    for blob, size in sizes.items():
        start = at + len(blob) + 1
        contents[blob], at = data[start : start + size], start + size + 1
    return contents


def text_at(git: Git, commit: str, path: str) -> str:
    """Empty if there is no such file, or it is too large."""
    name = f"{commit}:{path}"
    size = git.attempt("cat-file", "-s", "--end-of-options", name).text
    if not size.isdigit() or int(size) > _LARGEST:
        return ""
    return git.attempt("cat-file", "blob", name).out.decode(errors="replace").replace("\r\n", "\n")
