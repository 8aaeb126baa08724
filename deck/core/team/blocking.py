"""Which blockers a co-signature or an override gets past, and which stop everything."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from deck.core.merging import Assessment, Blocker
from deck.core.team.signatures import Signatures, overriders
from deck.core.text import listed, one_line
from deck.lock.overrides import OVERRIDABLE, Override

if TYPE_CHECKING:
    from deck.lock.rules import Rules

MISSING = "signatures_missing"
LONGEST_REASON = 200
_OVERRIDDEN = ("gate_not_passed", "blocking_gap")
_LAST_SIGNERS = ("reviews_missing", "merge_restricted")  # GitHub asks these of whoever merges


def needed_override(merge: Assessment) -> Override | None:
    """What has failed or been proved, with no reason yet."""
    gates = {g.name for g in merge.gates if g.status in OVERRIDABLE and g.source is None}
    gaps = {gap.code for gap in merge.gaps if gap.severity == "blocking"}
    return Override(tuple(sorted(gates)), tuple(sorted(gaps))) if gates or gaps else None


def with_signatures(merge: Assessment, signatures: Signatures, rules: Rules) -> Assessment:
    if signatures.override and not overriders(rules, signatures.override):
        what = listed([f"the {each}" for each in signatures.override.subjects])
        refusal = f"The policy lets no reviewer override all of this: {what}."
        signatures = replace(signatures, override=None, no_override=refusal)
        return replace(merge, signatures=signatures)
    blockers, view = merge.blockers, merge.pull
    codes = {each.code for each in blockers}
    if signatures.turn == "land" and signatures.missing and "merge_restricted" in codes:
        signatures = replace(signatures, turn="cosign")  # Someone whom GitHub admits lands it.
    if signatures.turn != "land" and signatures.missing and not signatures.no_override:
        # A review too early could let GitHub merge it short of signatures.
        due = "reviews_missing" in codes or signatures.completes
        if view and view.needs_review and due and signatures.turn == "cosign":
            note = "Co-signing also posts an approving review, which GitHub's rules ask for."
            view = replace(view, cosigning_reviews=True, notes=(*view.notes, note))
        blockers = tuple(each for each in blockers if each.code not in _LAST_SIGNERS)
        key = "O" if signatures.override else "m"
        step = f" Co-sign with {key} in the deck." if signatures.turn == "cosign" else ""
        *earlier, last = signatures.missing
        blockers += tuple(Blocker(MISSING, each) for each in (*earlier, last + step))
    return replace(merge, signatures=signatures, blockers=blockers, pull=view)


def cosigns(merge: Assessment) -> bool:
    """Whether the caller's signature is wanted, and would not be the last."""
    return merge.signatures is not None and merge.signatures.turn == "cosign"


def in_the_way(merge: Assessment, *, overriding: bool = False) -> tuple[Blocker, ...]:
    """What keeps the caller from signing, be it to land or to co-sign."""
    lifted = [MISSING] if cosigns(merge) else []
    if overriding and not merge.merged_as:
        if refusal := _why_no_override(merge):
            return (Blocker("override_not_allowed", refusal),)
        lifted += _OVERRIDDEN
    return tuple(each for each in merge.blockers if each.code not in lifted)


def cleaned_reason(typed: str) -> str:
    return " ".join(one_line(typed).split())[:LONGEST_REASON].strip()


def _why_no_override(merge: Assessment) -> str | None:
    for gate in merge.gates:
        if gate.status != "pass" and gate.source:
            return f"{gate.name} is the forge's own check, which deck cannot override."
        if gate.status not in ("pass", *OVERRIDABLE):
            only = "Only one that failed or timed out can be overridden."
            return f"The gate {gate.name} is {gate.status}. {only}"
    if needed_override(merge) is None:
        return "No gate has failed and no gap blocks, so there is nothing to override."
    if merge.signatures and (merge.signatures.override or merge.signatures.no_override):
        return merge.signatures.no_override
    return "The policy allows no override."
