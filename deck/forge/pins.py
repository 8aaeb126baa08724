"""Stores a user's pin of a forge, and finds the root branch and the anchors on first use."""

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, fields, replace
from functools import lru_cache

from deck.forge.remote_choice import USUAL_ROOTS
from deck.git.mirror import Mirror
from deck.git.remote import RefListing, Remote
from deck.lock.refs import ANCHORS, LOCK_REF, LOCK_VERSION
from deck.lock.rules import POLICY_PATH, Rules, read_rules
from deck.model.diagnostics import DeckError, Diagnostic, error, newer_version, too_new
from deck.model.policy import Policy, parse_policy
from deck.storage.file_locks import file_lock
from deck.storage.user_state import StateFile, stored_records

# Most commits and merged trees have the same policy.
_read_rules = lru_cache(maxsize=16)(read_rules)
_parse_policy = lru_cache(maxsize=16)(parse_policy)


@dataclass
class Pin:
    """A project's forge and root branch, and the state of this user's audit of them."""

    forge: str
    root: str
    trusted: str  # the newest root commit whose policy no open alarm puts in doubt
    anchors: dict[str, str] = field(default_factory=dict)  # by branch
    tips: dict[str, str] = field(default_factory=dict)  # by branch: the last one audited
    refs: dict[str, str] = field(default_factory=dict)  # the last listing, for when it is offline
    cleared: list[dict[str, str]] = field(default_factory=list)  # acknowledged rewrites and moves
    outdated: bool = False  # this user has since set new anchors on the forge
    # False in a pin from a deck that ignored every remote but `origin`.
    any_remote: bool = False


def pin_file(subject: str) -> StateFile:
    """Return the pin's file. `subject` is a workspace's state key, or a remote source's name."""
    return StateFile("pins", subject)


@contextlib.contextmanager
def pin_lock(subject: str) -> Iterator[None]:
    """Lock the pin, so that two processes that audit at once cannot record tips out of order."""
    with file_lock(pin_file(subject).path.with_suffix(".lock")):
        yield


def load_pin(subject: str) -> Pin | None:
    """Return the stored pin, or None on first use. Raises DeckError."""
    file = pin_file(subject)
    if not (record := file.read()):
        return None
    try:
        return Pin(**{each.name: record[each.name] for each in fields(Pin) if each.name in record})
    except TypeError:
        advice = "Remove the file to trust the forge as it is now."
        raise error("missing_key", file.path, "This pin is incomplete.", advice) from None


def save_pin(subject: str, pin: Pin) -> None:
    """Write the pin. Raises DeckError."""
    with pin_file(subject).editing() as record:
        record.update(asdict(pin))
        if not pin.any_remote:
            del record["any_remote"]  # An older pin stays as it was written.


def mark_anchors_outdated(address: str) -> None:
    """Make this user's pins of a forge adopt its new anchors at the next read. They stay pinned."""
    for record in stored_records("pins"):
        if record.get("forge") == address:
            subject = str(record.get("subject"))
            with (
                contextlib.suppress(DeckError),  # A broken pin is reported where it is used.
                pin_lock(subject),
                pin_file(subject).editing() as pin,
            ):
                if pin.get("forge") == address:
                    pin["outdated"] = True


def rules_at(mirror: Mirror, commit: str) -> Rules | None:
    """Return the lock's rules at a commit, or None if its policy is missing or invalid."""
    try:
        return _read_rules(mirror.read_file(commit, POLICY_PATH) or b"")
    except ValueError:
        return None


def policy_at(mirror: Mirror, treeish: str, label: str) -> Policy:
    """Parse the policy in `treeish`. Raises DeckError, for the path `label:.deck/policy.yaml`."""
    place = f"{label}:{POLICY_PATH}"
    data = mirror.read_file(treeish, POLICY_PATH)
    if data is None:
        raise error("policy_missing", place, "The policy is missing.", "Restore it.")
    try:
        return _parse_policy(data)
    except DeckError as cause:
        raise DeckError(*(replace(each, path=place) for each in cause.diagnostics)) from None


def lock_record(mirror: Mirror, remote: Remote, listing: RefListing) -> dict[str, str]:
    """Return the `id`, `root` and rule `edition` that `deck protect` published, or nothing."""
    if (blob := listing.refs.get(LOCK_REF)) is None:
        return {}
    try:
        mirror.fetch(remote, [blob])
        record = json.loads(mirror.git("cat-file", "blob", blob).out)
        valid = re.fullmatch(r"[0-9a-f]{8,64}", record["id"])
        details = {"root": str(record["root"]), "edition": str(record.get("edition", 1))}
        return {"id": record["id"], **details} if valid else {}
    except (DeckError, ValueError, TypeError, KeyError, RecursionError):
        return {}


def newer_lock(mirror: Mirror, listing: RefListing) -> Diagnostic | None:
    """Return a problem if a newer deck wrote the lock record.

    It is not raised, and the audit goes on, because with no hook anyone can push this ref.
    """
    if (blob := listing.refs.get(LOCK_REF)) is None:
        return None
    version = newer_version(mirror.git.attempt("cat-file", "blob", blob).out, LOCK_VERSION)
    return too_new(LOCK_REF, version).diagnostic if version else None


def first_pin(mirror: Mirror, remote: Remote, listing: RefListing, hints: list[str]) -> Pin | None:
    """Find the root branch and its anchor, or return None if the forge has no policy.

    `hints` are branches to try: the first before the usual names, and the others after them.
    """
    published = lock_record(mirror, remote, listing).get("root")
    for branch in dict.fromkeys(filter(None, (published, *hints[:1], *USUAL_ROOTS, *hints[1:]))):
        if not (tip := listing.tip(branch)):
            continue
        mirror.fetch(remote, [tip])
        if mirror.read_file(tip, POLICY_PATH) is None and branch != published:
            continue
        anchor = _published_anchor(mirror, remote, listing, branch)
        if anchor is None or rules_at(mirror, anchor) is None:
            anchor = _first_protecting_commit(mirror, tip, branch)
        if anchor is not None:
            return Pin(remote.address, branch, anchor, {branch: anchor}, {branch: anchor})
        named = policy_at(mirror, tip, branch).root
        if named not in hints:
            return first_pin(mirror, remote, listing, [*hints, named])
    return None


def branch_anchor(
    mirror: Mirror, remote: Remote, listing: RefListing, branch: str, root_tip: str
) -> str:
    """Return a non-root branch's anchor: its last commit from before it was protected."""
    if published := _published_anchor(mirror, remote, listing, branch):
        return published
    protecting = _first_protecting_commit(mirror, root_tip, branch, first=False) or root_tip
    since = int(mirror.git("log", "-1", "--format=%ct", protecting, "--").text or 0)
    chain = mirror.first_parents(listing.tip(branch) or root_tip)
    span = ("--first-parent", "--exclude-first-parent-only", chain[0], f"^{root_tip}")
    own = mirror.git("rev-list", "--timestamp", *span)
    times = {line.split()[1]: int(line.split()[0]) for line in own.text.split("\n") if line}
    return next((commit for commit in chain if times.get(commit, 0) <= since), chain[-1])


def _published_anchor(
    mirror: Mirror, remote: Remote, listing: RefListing, branch: str
) -> str | None:
    if anchor := listing.refs.get(ANCHORS + branch):
        mirror.fetch(remote, [anchor])
        if mirror.git("cat-file", "-t", anchor).text == "commit":
            return anchor
    return None


def _first_protecting_commit(
    mirror: Mirror, tip: str, branch: str, *, first: bool = True
) -> str | None:
    """Return the oldest commit whose policy protects `branch`, as the root branch if `first`."""
    for commit in reversed(mirror.first_parents(tip, "--", POLICY_PATH)):
        rules = rules_at(mirror, commit)
        if rules and branch in (rules.protected[:1] if first else rules.protected):
            return commit
    return None
