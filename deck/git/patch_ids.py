"""Names a file's change by its changed lines and their context, byte for byte.

git's own patch-id ignores whitespace, and cannot tell two like places in a file apart.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from deck.core.changes import ABSENT, SUBMODULE, FileChange
from deck.core.digests import digest
from deck.core.patch import CONTEXT, HUNK, REMOVED
from deck.git.blobs import read_blobs
from deck.git.diff import scratch_space
from deck.git.mirror import Mirror
from deck.git.patch import Hunks, PatchFile

_MOST_SEARCHED = 256 << 20  # bytes, in placing one file's hunks


@lru_cache(maxsize=128)
def patch_ids(mirror: Mirror, changes: tuple[FileChange, ...]) -> Mapping[str, str]:
    """By path. Where lines cannot name a change, its two blobs do. Raises DeckError."""
    contents = {each.path: [each.old_blob, each.new_blob] for each in changes}
    contents |= {each.path: [] for each in changes if each.old_blob == each.new_blob}
    edits = [each for each in changes if _is_edit(each)]
    texts = read_blobs(mirror.git, [b for each in edits for b in (each.old_blob, each.new_blob)])
    edits = [each for each in edits if each.old_blob in texts and each.new_blob in texts]
    with (
        scratch_space(),
        contextlib.closing(PatchFile(mirror.git, dict(enumerate(edits)))) as patch,
    ):
        for number, change in enumerate(edits):
            hunks = list(_hunks(patch, patch.hunks.get(number) or Hunks()))
            if hunks and _fit_once(hunks, texts[change.old_blob]):
                contents[change.path] = [digest(b"\n".join(hunk)) for hunk in hunks]
    return {
        each.path: digest(
            [each.old_path, each.path, each.old_mode, each.new_mode, contents[each.path]]
        )
        for each in changes
    }


def _is_edit(change: FileChange) -> bool:
    whole = {change.old_mode, change.new_mode} & {ABSENT, SUBMODULE}
    return not whole and change.added is not None and change.old_blob != change.new_blob


def _hunks(patch: PatchFile, hunks: Hunks) -> Iterator[list[bytes]]:
    """Each as its lines with their signs, and without the heading that numbers them."""
    lines: list[bytes] = []
    heading = False
    for line in (line for page in hunks.pages for line in patch.read(page)):
        if line.continued:
            if not heading:
                lines[-1] += line.data
        elif not (heading := line.kind == HUNK):
            lines.append(line.kind.encode() + line.data)
        elif lines:
            yield lines
            lines = []
    if lines:
        yield lines


def _fit_once(hunks: Sequence[Sequence[bytes]], old: bytes) -> bool:
    """A hunk that fits in two places could be moved from one to the other, and look the same."""
    if len(hunks) * len(old) > _MOST_SEARCHED:
        return False
    text = b"\n" + old.removesuffix(b"\n") + b"\n"
    for hunk in hunks:
        kept = (line[1:] for line in hunk if chr(line[0]) in (CONTEXT, REMOVED))
        place = b"\n" + b"\n".join(kept) + b"\n"
        if (first := text.find(place)) < 0 or text.find(place, first + 1) >= 0:
            return False
    return True
