"""Reads what to show of a branch that does not merge: its own changes, and the conflict."""

import re
from typing import NamedTuple

from deck.git.command import Git
from deck.git.commits import merges
from deck.git.diff import blobs_of, raw_changes, read_blobs
from deck.git.merge_drivers import read_attribute_files, using_attributes
from deck.git.mirror import check_size
from deck.model.changes import FileChange
from deck.model.diff_options import FileKey, LineRange, file_key

_CONFLICT = re.compile(rb"^<{7} [0-9a-f]{40,64}\b.*?^>{7} ", re.MULTILINE | re.DOTALL)


class ConflictedBranch(NamedTuple):
    """A branch's changes from its merge base, and what merging it does to the files in conflict."""

    own: tuple[FileChange, ...]
    marked: tuple[FileChange, ...]  # from the base to the text with conflict markers
    regions: frozenset[tuple[FileKey, LineRange]]  # from each opening marker to its closing one


def read_conflict(git: Git, base: str, head: str) -> ConflictedBranch:
    """Compare `head` with its merge base, and merge it into `base`. Raises DeckError."""
    fork = git("merge-base", base, head).text
    check_size(git, fork, head)
    with using_attributes(git, read_attribute_files(git, base)) as merger:
        (merged,) = merges(merger, [(base, head)])
    check_size(git, base, merged.tree)
    own = raw_changes(git, fork, head)
    own_files = set(map(file_key, own))
    marked = tuple(
        each
        for each in raw_changes(git, base, merged.tree)
        if each.path in merged.conflicts and file_key(each) not in own_files
    )
    texts = read_blobs(git, (blob for each in marked for blob in blobs_of(each)))
    regions = frozenset(
        (file_key(each), LineRange(*(text.count(b"\n", 0, at) + 1 for at in match.span())))
        for each in marked
        if (text := texts.get(each.new_blob))
        for match in _CONFLICT.finditer(text)
    )
    return ConflictedBranch(own, marked, regions)
