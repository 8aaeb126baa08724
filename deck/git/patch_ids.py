"""Names a file's change by its changed lines, their context and their blocks, byte for byte.

git's own patch-id ignores whitespace, and cannot tell two like places in a file apart.
"""

import contextlib
import io
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from deck.core.changes import SUBMODULE, FileChange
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
    edits = [each for each in changes if _is_edit(each)]
    texts = read_blobs(mirror.git, [b for each in edits for b in (each.old_blob, each.new_blob)])
    edits = [each for each in edits if each.old_blob in texts and each.new_blob in texts]
    with (
        scratch_space(),
        contextlib.closing(PatchFile(mirror.git, dict(enumerate(edits)))) as patch,
    ):
        for number, change in enumerate(edits):
            hunks = list(_hunks(patch, patch.hunks.get(number) or Hunks()))
            old = texts[change.old_blob]
            if places := _places(hunks, old):
                placed = zip(_enclosing(old, places), hunks, strict=True)
                contents[change.path] = [digest(b"\n".join(at + hunk)) for at, hunk in placed]
    return {
        each.path: digest(
            [each.old_path, each.path, each.old_mode, each.new_mode, contents[each.path]]
        )
        for each in changes
    }


def _is_edit(change: FileChange) -> bool:
    """Under another name or mode, lines that the base brings in take on another meaning."""
    in_place = (change.old_path, change.old_mode) == (change.path, change.new_mode)
    return in_place and change.new_mode != SUBMODULE and change.added is not None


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


def _places(hunks: Sequence[Sequence[bytes]], old: bytes) -> list[int]:
    """Where each starts. None at all if one fits twice: moved, it would look the same."""
    if len(hunks) * len(old) > _MOST_SEARCHED:
        return []
    text, places = b"\n" + old.removesuffix(b"\n") + b"\n", []
    for hunk in hunks:
        kept = (line[1:] for line in hunk if chr(line[0]) in (CONTEXT, REMOVED))
        place = b"\n" + b"\n".join(kept) + b"\n"
        if (first := text.find(place)) < 0 or text.find(place, first + 1) >= 0:
            return []
        places.append(first)
    return places


def _enclosing(old: bytes, places: Sequence[int]) -> Iterator[list[bytes]]:
    """The lines that each place is indented under, such as a class and a method, or a job."""
    blocks: list[tuple[int, bytes]] = []
    lines, end = io.BytesIO(old), 0
    for place in places:
        for line in lines:
            end += len(line)
            if bare := line.lstrip():
                depth = len(line) - len(bare)
                while blocks and blocks[-1][0] >= depth:
                    blocks.pop()
                blocks.append((depth, line))
                if end > place:
                    break
        yield [HUNK.encode() + line for _, line in blocks[:-1]]
