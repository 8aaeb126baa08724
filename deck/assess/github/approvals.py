"""The signed commits that are stored on GitHub, since GitHub makes the merge commit itself.

Whoever can push can add or delete one, so each counts only once its signature is checked.
"""

import contextlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from deck.git.mirror import Mirror
from deck.git.remote import Listing
from deck.lock.approval import Approval, parse_approval
from deck.lock.history import Commit, parse_commit

REFS = "refs/deck/approvals/"


@dataclass(frozen=True)
class Stored:
    commit: Commit
    says: Approval
    method: str
    queued: bool  # it was signed for a merge queue, which may move the base

    @property
    def base(self) -> str:
        return self.commit.parents[0]


def stored(listing: Listing) -> list[str]:
    return [name for ref, name in listing.refs.items() if ref.startswith(REFS)]


def trailers(number: int, method: str, *, queued: bool) -> str:
    """What an approval says besides, on GitHub."""
    return f"Deck-Pull: {number}\nDeck-Method: {method}\n" + "Deck-Queue: yes\n" * queued


def read_approvals(mirror: Mirror, names: Iterable[str]) -> Iterator[Stored]:
    """Those that are shaped like one. No signature is checked here."""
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
                    yield _parsed(parse_commit(name, content))


def _parsed(commit: Commit) -> Stored:
    says, last = parse_approval(commit.message), commit.message.rpartition("\n\n")[2]
    method = re.search(r"^Deck-Method: (merge|squash|rebase)$", last, re.MULTILINE)
    if method is None or commit.signature is None or commit.parents[1:] != (says.head,):
        raise ValueError(commit.sha)
    return Stored(commit, says, method[1], "\nDeck-Queue: yes\n" in last)
