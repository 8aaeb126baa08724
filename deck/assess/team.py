"""Holds a request against the policy's `approvals` and `overrides`, for the calling user."""

import contextlib
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from deck.assess.cosignatures import pending, subject_of
from deck.assess.project import ForgeState, Project
from deck.core.diagnostics import DeckError, error
from deck.core.journal import Run
from deck.core.merging import Assessment
from deck.core.team.blocking import needed_override, with_signatures
from deck.core.team.signatures import Covered, Signatures, signatures_of
from deck.git.keys import public_half
from deck.git.mirror import Mirror
from deck.lock.history import History, HistoryError
from deck.lock.quorum import Quorum, covering
from deck.store.state import remembered_key


def with_team(
    merge: Assessment, project: Project, forge: ForgeState, run: Run, key: Path | None
) -> Assessment:
    """Comes last, since it needs every gap. `key` defaults to the remembered one."""
    if merge.merged_as:
        return replace(merge, signatures=_landed(forge, merge.merged_as))
    mirror, rules, what = project.mirror, forge.policy.rules, merge.candidate
    if not (what.base and what.tree):
        return merge
    covered = _covered(mirror, rules.approvals, what.base, what.tree) if rules.approvals else {}
    override = needed_override(merge) if rules.overrides else None
    if not (covered or override) or (subject := subject_of(mirror, forge, what)) is None:
        return merge
    found, newer = pending(mirror, forge, run, subject)
    caller = _listed_key(project, forge, key)
    signatures = signatures_of(rules, covered, found, override, caller)
    if newer and signatures.missing:
        note = "A co-signature in a newer format is not counted (newer_version). Upgrade deck."
        signatures = replace(signatures, missing=(*signatures.missing, note))
    return with_signatures(merge, signatures, rules)


def _landed(forge: ForgeState, commit: str) -> Signatures | None:
    entries = (*forge.audit.entries, *forge.audit.earlier)
    entry = next((each for each in entries if each.commit == commit), None)
    if not (entry and entry.reviewer and (entry.cosigners or entry.override)):
        return None
    return Signatures("wait", (entry.reviewer, *entry.cosigners), override=entry.override)


def _listed_key(project: Project, forge: ForgeState, key: Path | None) -> str | None:
    with contextlib.suppress(DeckError):  # Looking needs no key.
        key = key or remembered_key(project.workspace.common_dir)
        if key and forge.policy.rules.reviewer_with(public := public_half(key)):
            return public
    return None


@lru_cache(maxsize=256)
def _covered(mirror: Mirror, rules: tuple[Quorum, ...], base: str, tree: str) -> Covered:
    try:
        return covering(rules, History(str(mirror.path)).changed_paths(base, tree))
    except HistoryError as cause:
        raise error("git_failed", mirror.path, str(cause)) from None
