"""A reviewer's signed word that they have seen an alarm.

Each is a blob under `refs/deck/acknowledgements/`, in the mirror and on the forge, so that one
signature clears the alarm on every deck.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from deck.core.board import Alarm
from deck.core.digests import canonical, digest
from deck.core.times import to_iso
from deck.core.versions import NEWER, newer_version
from deck.git.mirror import Mirror
from deck.git.remote import Listing
from deck.lock.signature import signer

NAMESPACE = "deck-acknowledgement"
REFS = "refs/deck/acknowledgements/"
DELETED = "deleted"  # in a subject, in place of the new tip
_VERSION = 1
_MAX_BYTES = 16 << 10
_MOST_DROPPED = 200


@dataclass(frozen=True)
class Acknowledgement:
    id: str  # of what was signed, since anyone can re-wrap that in another blob
    code: str
    branch: str
    subject: str
    key: str  # whose signature holds; whether that is a reviewer is for the audit to say
    dropped: tuple[str, ...] = ()  # what a rewrite took off the branch


def statement(mirror: Mirror, alarm: Alarm, now: float) -> bytes:
    """What the reviewer signs."""
    said = {"code": alarm.code, "branch": alarm.branch, "subject": alarm.subject}
    dropped = _dropped(mirror, alarm.subject) if alarm.code == "history_rewritten" else []
    return canonical({"version": _VERSION, "at": to_iso(now), **said, "dropped": dropped})


def envelope(signed: bytes, signature: str) -> bytes:
    return canonical({"statement": signed.decode(), "signature": signature})


def listed(listing: Listing) -> list[str]:
    return [blob for ref, blob in listing.refs.items() if ref.startswith(REFS)]


def kept(mirror: Mirror) -> list[str]:
    """Those that this user made, whether or not the forge took them."""
    folder = mirror.path / REFS
    return sorted(each.name for each in folder.iterdir()) if folder.is_dir() else []


def read_acknowledgements(mirror: Mirror, blobs: Iterable[str]) -> list[Acknowledgement]:
    """Anyone who can push can add a blob, so one that does not hold up is passed over."""
    return [found for blob in sorted(set(blobs)) if (found := _read(mirror, blob))]


def _dropped(mirror: Mirror, span: str) -> list[str]:
    """Another deck may last have seen the branch at any of these."""
    old, _, new = span.partition("..")
    remaining = () if new == DELETED else ("--exclude-first-parent-only", f"^{new}")
    return mirror.first_parents(old, f"--max-count={_MOST_DROPPED}", *remaining)


def _read(mirror: Mirror, blob: str) -> Acknowledgement | None:
    size = mirror.git.attempt("cat-file", "-s", blob)
    if size.code != 0 or int(size.text) > _MAX_BYTES:
        return None
    try:
        outer = json.loads(mirror.git.attempt("cat-file", "blob", blob).out)
        said = json.loads(outer["statement"])
        key = signer(outer["statement"].encode(), outer["signature"], NAMESPACE)
        if key and newer_version(outer["statement"], _VERSION):
            return Acknowledgement(digest(said), NEWER, "", "", key)  # It matches no alarm.
        if key is None or said["version"] != _VERSION:
            return None
        code, branch, subject = (str(said[name]) for name in ("code", "branch", "subject"))
        dropped = tuple(map(str, said.get("dropped", ())))
        return Acknowledgement(digest(said), code, branch, subject, key, dropped)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return None
