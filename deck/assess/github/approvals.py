"""The signed commits that are stored on GitHub, since GitHub makes the merge commit itself.

Whoever can push can add or delete one, so each counts only once its signature is checked.
"""

import contextlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from deck.core.github.records import METHODS
from deck.git.mirror import Mirror
from deck.git.remote import Listing
from deck.lock.approval import APPROVAL_VERSION, Approval, parse_approval
from deck.lock.history import Commit, parse_commit

REFS = "refs/deck/approvals/"
_QUEUED = "\nDeck-Queue: yes\n"


@dataclass(frozen=True)
class Change:
    """A merge of a head onto a base, and how GitHub is to land it."""

    commit: Commit
    method: str
    queued: bool  # it was signed for a merge queue, which may move the base

    @property
    def base(self) -> str:
        return self.commit.parents[0]

    @property
    def head(self) -> str:
        return self.commit.parents[1]


@dataclass(frozen=True)
class Stored(Change):
    says: Approval


def stored(listing: Listing) -> list[str]:
    return [name for ref, name in listing.refs.items() if ref.startswith(REFS)]


def trailers(number: int, method: str, *, queued: bool) -> str:
    """What an approval says besides, on GitHub."""
    return f"Deck-Pull: {number}\nDeck-Method: {method}\n" + "Deck-Queue: yes\n" * queued


def read_approvals(mirror: Mirror, names: Iterable[str]) -> Iterator[Stored]:
    """Those that are shaped like one. No signature is checked here."""
    for commit in _commits(mirror, names):
        with contextlib.suppress(ValueError):
            yield _parsed(commit)


def newer_approvals(mirror: Mirror, names: Iterable[str]) -> Iterator[Change]:
    """What those in a later format may stand for, by each method. They approve nothing."""
    for commit in _commits(mirror, names):
        last = _last_paragraph(commit)
        version = re.search(r"^Deck-Version: ([0-9]{1,9})$", last, re.MULTILINE)
        if version and int(version[1]) > int(APPROVAL_VERSION) and len(commit.parents) == 2:
            yield from (Change(commit, method, _QUEUED in last) for method in METHODS)


def _commits(mirror: Mirror, names: Iterable[str]) -> Iterator[Commit]:
    asked = "".join(f"{name}\n" for name in names).encode()
    data, at = mirror.git("cat-file", "--batch", stdin=asked).out if asked else b"", 0
    while at < len(data):
        end = data.index(b"\n", at)
        name, *rest = data[at:end].decode().split()
        at = end + 1
        if len(rest) == 2:
            content, at = data[at : at + int(rest[1])], at + int(rest[1]) + 1
            with contextlib.suppress(ValueError):
                if rest[0] == "commit":
                    yield parse_commit(name, content)


def _parsed(commit: Commit) -> Stored:
    says, last = parse_approval(commit.message), _last_paragraph(commit)
    method = re.search(r"^Deck-Method: (merge|squash|rebase)$", last, re.MULTILINE)
    if method is None or commit.signature is None or commit.parents[1:] != (says.head,):
        raise ValueError(commit.sha)
    return Stored(commit, method[1], _QUEUED in last, says)


def _last_paragraph(commit: Commit) -> str:
    return commit.message.rpartition("\n\n")[2]
