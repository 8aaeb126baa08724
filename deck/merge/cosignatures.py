"""Stores and verifies the co-signatures that wait for the last reviewer.

Each is a blob under `refs/deck/cosignatures/` on the forge, or an event in the run where the
workspace is its own forge. Agents can write both places, so only the signature counts.
"""

import contextlib
import json
import subprocess
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from deck.config.loading import remembered_key
from deck.forge.git_forge import MAX_COSIGNATURE_BYTES
from deck.forge.project import Project
from deck.forge.protocol import ForgeSnapshot
from deck.git.mirror import Mirror
from deck.git.remote import HEADS
from deck.git.ssh_keys import public_half
from deck.lock import cosign
from deck.lock.history import History, HistoryError
from deck.lock.overrides import Override
from deck.lock.quorum import Quorum, covering
from deck.lock.signature import named_key
from deck.merge.signatures import CoveredPaths, SignatureFacts, cleaned_reason
from deck.model.diagnostics import DeckError, error, newer_version
from deck.model.digests import canonical, digest
from deck.model.events import Run
from deck.model.merge import Candidate, Cosignature

_VERSION = 1


class CosignSubject(NamedTuple):
    """The candidate that a co-signature covers. A change to any field voids the co-signature."""

    forge: str
    target: str
    base: str
    head: str
    tree: str

    @property
    def id(self) -> str:
        return digest(self.statement(None))[:24]

    def statement(self, override: Override | None) -> bytes:
        """Return the bytes that a co-signer signs."""
        return cosign.statement(self.forge, self.target, self.base, self.head, self.tree, override)


def subject_of(mirror: Mirror, forge: ForgeSnapshot, candidate: Candidate) -> CosignSubject | None:
    """Return what a co-signer would sign, or None if there is no merged tree. Raises DeckError."""
    if not (candidate.base and candidate.head and candidate.tree):
        return None
    name = _forge_name(mirror, forge.lock_id, forge.policy_commit)
    return CosignSubject(
        name, HEADS + candidate.target, candidate.base, candidate.head, candidate.tree
    )


def encode_record(armoured: str, override: Override | None) -> bytes:
    """Return the stored form of a co-signature."""
    fields = override and {
        "gates": override.gates,
        "gaps": override.gaps,
        "reason": override.reason,
        **({"repair": True} if override.repair else {}),
    }
    line = cosign.on_one_line(armoured)
    return canonical({"version": _VERSION, "signature": line, "override": fields})


def verify_record(data: bytes, subject: CosignSubject, forge: ForgeSnapshot) -> Cosignature | None:
    """Parse a stored co-signature. Return None unless a listed key signed exactly `subject`."""
    try:
        fields = json.loads(data)
        line, override = fields["signature"], fields["override"]
        if override is not None:
            gates, gaps = (tuple(sorted(map(str, override[each]))) for each in ("gates", "gaps"))
            override = Override(gates, gaps, override["reason"], override.get("repair") is True)
            if not override.reason or cleaned_reason(override.reason) != override.reason:
                return None
        # It is copied into the approval, so it must be one plain word.
        plain = line.isascii() and line.translate(str.maketrans("", "", "+/=")).isalnum()
        if fields["version"] != _VERSION or not plain or len(data) > MAX_COSIGNATURE_BYTES:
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


@lru_cache(maxsize=64)
def _forge_name(mirror: Mirror, lock_id: str | None, root_tip: str) -> str:
    try:
        return cosign.forge_name(History(str(mirror.path)), lock_id, root_tip)
    except HistoryError as cause:
        raise error("git_failed", mirror.path, str(cause)) from None


def signature_facts(
    project: Project,
    forge: ForgeSnapshot,
    run: Run,
    candidate: Candidate,
    key: Path | None,
    *,
    edits_policy: bool,
) -> SignatureFacts | None:
    """Gather who must sign and who has. None if no rule can apply. Raises DeckError."""
    mirror, rules = project.mirror, forge.policy.rules
    if not (candidate.base and candidate.tree):
        return None
    base, tree = candidate.base, candidate.tree
    covered = _covered_paths(mirror, rules.approvals, base, tree) if rules.approvals else {}
    if not (covered or rules.overrides or edits_policy):
        return None
    if not (subject := subject_of(mirror, forge, candidate)):
        return None
    records = sorted(forge.backend.cosignature_records(forge, run, subject.id))
    return SignatureFacts(
        rules,
        covered,
        pending=tuple(filter(None, (verify_record(each, subject, forge) for each in records))),
        has_newer=any(newer_version(each, _VERSION) for each in records),
        caller=_listed_key(project, forge, key),
    )


def _listed_key(project: Project, forge: ForgeSnapshot, key: Path | None) -> str | None:
    """Return the caller's public key, if the policy lists it."""
    with contextlib.suppress(DeckError):  # The caller then counts as no particular reviewer.
        key = key or remembered_key(project.dirs.common_dir)
        if key and forge.policy.rules.reviewer_with(public := public_half(key)):
            return public
    return None


@lru_cache(maxsize=256)
def _covered_paths(mirror: Mirror, rules: tuple[Quorum, ...], base: str, tree: str) -> CoveredPaths:
    try:
        return covering(rules, History(str(mirror.path)).changed_paths(base, tree))
    except HistoryError as cause:
        raise error("git_failed", mirror.path, str(cause)) from None
