"""Co-signatures that wait for the last reviewer.

Each is a blob under `refs/deck/cosignatures/` on the forge, or an event in the run where the
workspace is its own forge. Agents can write both places, so only the signature counts.
"""

import contextlib
import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from deck.assess.project import ForgeState
from deck.core.diagnostics import DeckError, error
from deck.core.digests import canonical, digest
from deck.core.journal import Run
from deck.core.merging import Candidate
from deck.core.team.blocking import cleaned_reason
from deck.core.team.signatures import Cosignature
from deck.core.versions import newer_version
from deck.git.mirror import Mirror
from deck.git.remote import HEADS
from deck.lock import cosign
from deck.lock.history import History, HistoryError
from deck.lock.overrides import Override
from deck.lock.refs import COSIGNATURES
from deck.lock.signature import named_key

EVENT = "cosigned"
_VERSION = 1
_MAX_BYTES = 16 << 10


@dataclass(frozen=True)
class Subject:
    """What a co-signature is about. When any of it moves, the co-signature is void."""

    forge: str
    target: str
    base: str
    head: str
    tree: str

    @property
    def id(self) -> str:
        return digest(self.statement(None))[:24]

    @property
    def ref_prefix(self) -> str:
        """Not a folder, whose name anyone could take first."""
        return f"{COSIGNATURES}{self.id}-"

    def statement(self, override: Override | None) -> bytes:
        return cosign.statement(self.forge, self.target, self.base, self.head, self.tree, override)


def subject_of(mirror: Mirror, forge: ForgeState, what: Candidate) -> Subject | None:
    """None where there is nothing to sign. Raises DeckError."""
    if not (what.base and what.head and what.tree):
        return None
    name = _forge_name(mirror, forge.lock_id, forge.policy_commit)
    return Subject(name, HEADS + what.target, what.base, what.head, what.tree)


def record(armoured: str, override: Override | None) -> bytes:
    said = override and {"gates": override.gates, "gaps": override.gaps, "reason": override.reason}
    line = cosign.on_one_line(armoured)
    return canonical({"version": _VERSION, "signature": line, "override": said})


def pending(
    mirror: Mirror, forge: ForgeState, run: Run, subject: Subject
) -> tuple[list[Cosignature], bool]:
    """Those that hold, and whether a later deck left one too. Raises DeckError."""
    if forge.is_workspace:
        events = (e for e in run.events if e.type == EVENT and e.text("subject") == subject.id)
        records = {(event.text("record") or "").encode(errors="replace") for event in events}
    else:
        records = set(_on_forge(mirror, forge, subject))
    found = (checked(each, subject, forge) for each in sorted(records))
    return list(filter(None, found)), any(newer_version(each, _VERSION) for each in records)


def checked(data: bytes, subject: Subject, forge: ForgeState) -> Cosignature | None:
    """None unless a key that the policy lists today signed exactly `subject`."""
    try:
        said = json.loads(data)
        line, override = said["signature"], said["override"]
        if override is not None:
            gates, gaps = (tuple(sorted(map(str, override[each]))) for each in ("gates", "gaps"))
            override = Override(gates, gaps, override["reason"])
            if not override.reason or cleaned_reason(override.reason) != override.reason:
                return None
        # It is copied into the approval, so it must be one plain word.
        plain = line.isascii() and line.translate(str.maketrans("", "", "+/=")).isalnum()
        if said["version"] != _VERSION or not plain or len(data) > _MAX_BYTES:
            return None
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return None
    if forge.policy.rules.reviewer_with(named_key(line) or "") is None:
        return None
    try:
        key = cosign.cosigner(subject.statement(override), line)
    except (OSError, subprocess.SubprocessError) as cause:
        message = f"A co-signature could not be checked: {cause}"
        raise error("program_failed", "ssh-keygen", message, "Run `deck doctor`.") from None
    return Cosignature(key, line, override) if key else None


def _on_forge(mirror: Mirror, forge: ForgeState, subject: Subject) -> Iterator[bytes]:
    prefix = subject.ref_prefix
    blobs = [blob for ref, blob in forge.listing.refs.items() if ref.startswith(prefix)]
    with contextlib.suppress(DeckError):  # One that cannot be fetched counts for nothing.
        mirror.fetch(forge.remote, () if forge.problem else blobs)
    return (_blob(mirror, blob) for blob in blobs if mirror.has(blob))


@lru_cache(maxsize=1024)
def _blob(mirror: Mirror, name: str) -> bytes:
    size = mirror.git.attempt("cat-file", "-s", name)
    fits = size.code == 0 and int(size.text) <= _MAX_BYTES
    return mirror.git.attempt("cat-file", "blob", name).out if fits else b""


@lru_cache(maxsize=64)
def _forge_name(mirror: Mirror, lock_id: str | None, root_tip: str) -> str:
    try:
        return cosign.forge_name(History(str(mirror.path)), lock_id, root_tip)
    except HistoryError as cause:
        raise error("git_failed", mirror.path, str(cause)) from None
