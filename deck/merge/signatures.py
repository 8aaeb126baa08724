"""Works out who has signed a candidate, who is missing, and what the caller's signature does."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from deck.lock.overrides import OVERRIDABLE, Override, forbidden
from deck.lock.quorum import Quorum, Tally, tally
from deck.model.gaps import Gap
from deck.model.gates import GateResult
from deck.model.merge import Assessment, Blocker, Cosignature, PullStatus, Signatures, Turn
from deck.model.text import listed, one_line

if TYPE_CHECKING:
    from deck.lock.rules import Rules


CoveredPaths = Mapping[Quorum, tuple[str, ...]]

SIGNATURES_MISSING = "signatures_missing"
MAX_REASON_LENGTH = 200
_REPAIR = (
    " If the gate itself is broken, a change to only .deck/policy.yaml that passes under the new"
    " policy can land with O."
)


class SignatureFacts(NamedTuple):
    """The rules that say who must sign a candidate, and the co-signatures so far."""

    rules: Rules
    covered: CoveredPaths  # the changed paths that each of the policy's `approvals` applies to
    pending: tuple[Cosignature, ...] = ()
    has_newer: bool = False  # a newer deck left a co-signature that this one cannot read
    caller: str | None = None  # the caller's public key, if the policy lists it


def _count_signatures(
    rules: Rules,
    covered: CoveredPaths,
    pending: Sequence[Cosignature],
    override: Override | None,
    key: str | None,
) -> Signatures:
    """Count the co-signatures, and decide whether the caller would land, co-sign or wait.

    `override` is the one that the candidate needs, with no reason. `key` is the caller's, if the
    policy lists it.
    """
    agreed = override and (_leading_override(rules, pending, override) or override)
    counting = {each.key: each for each in pending if each.override == agreed}
    tallies = tally(covered, rules.reviewers, counting)
    # If the caller's key is unknown, say `land` only if any reviewer's signature would do.
    callers = [key] if key else [each for keys in rules.reviewers.values() for each in keys]
    turn: Turn = "wait"
    if completes := all(_completes(rules, covered, {*counting, each}) for each in callers):
        turn = "land"
    elif key is None or _missing_count(
        tally(covered, rules.reviewers, {*counting, key})
    ) < _missing_count(tallies):
        turn = "cosign"
    missing, refusal = _missing_messages(tallies), None
    if agreed and key and (disallowed := forbidden(agreed, rules.overrides, rules.reviewers, key)):
        # They may add their name to another's override, but cannot start or land one.
        turn = "cosign" if agreed.reason and missing and turn != "wait" else "wait"
        lander = (
            f"{listed(_allowed_overriders(rules, agreed))} must land it, because of the override."
        )
        missing += (lander,)
        if not agreed.reason:
            who = listed(_allowed_overriders(rules, agreed))
            refusal = f"The policy does not let you override the {disallowed[0]}. Ask {who}."
    return Signatures(
        turn=turn,
        signed=tuple(dict.fromkeys(filter(None, map(rules.reviewer_with, counting)))),
        tallies=tallies,
        missing=missing,
        others=tuple(counting[each] for each in sorted(counting) if each != key),
        override=agreed,
        no_override=refusal,
        completes=completes,
    )


def _allowed_overriders(rules: Rules, override: Override) -> list[str]:
    """Return the reviewers whom the policy allows to sign this override."""
    return [
        name
        for name, keys in rules.reviewers.items()
        if any(not forbidden(override, rules.overrides, rules.reviewers, key) for key in keys)
    ]


def _leading_override(
    rules: Rules, pending: Sequence[Cosignature], needed: Override
) -> Override | None:
    """Return the override that has the most co-signatures.

    Two reviewers may each have given a reason, and every user's deck must pick the same one.
    """
    started = {
        each.override
        for each in pending
        if each.override
        and each.override.subjects == needed.subjects
        and not forbidden(each.override, rules.overrides, rules.reviewers, each.key)
    }
    support = {each: len({one.key for one in pending if one.override == each}) for each in started}
    return min(started, key=lambda each: (-support[each], each.reason), default=None)


def _completes(rules: Rules, covered: CoveredPaths, keys: set[str]) -> bool:
    return _missing_count(tally(covered, rules.reviewers, keys)) == 0


def _missing_count(tallies: Sequence[Tally]) -> int:
    return sum(each.missing for each in tallies)


def _missing_messages(tallies: Sequence[Tally]) -> tuple[str, ...]:
    return tuple(
        f"{listed(each.paths, 1)}: {len(each.signed)} of {each.rule.count} signed, "
        f"{each.missing} to come from {listed(each.may_sign)}."
        for each in tallies
        if each.missing
    )


def needed_override(gates: Iterable[GateResult], gaps: Iterable[Gap]) -> Override | None:
    """Return the failed gates and blocking gaps that an override would name, with no reason yet."""
    failed = {g.name for g in gates if g.status in OVERRIDABLE and g.source is None}
    blocking = {gap.code for gap in gaps if gap.severity == "blocking"}
    return Override(tuple(sorted(failed)), tuple(sorted(blocking))) if failed or blocking else None


def choose_override(
    rules: Rules, plain: Override | None, repair: Override | None, *, hook_takes_repairs: bool
) -> Override | None:
    """Choose between a plain override and a repair, in the same way on every reviewer's deck.

    Older hooks accept only a plain one, so that is used if it does as well.
    """
    if not (plain and repair and (plain.gates, plain.gaps) == (repair.gates, repair.gaps)):
        return repair or plain
    enough = len(rules.reviewers) if hook_takes_repairs else 1
    return plain if len(_allowed_overriders(rules, plain)) >= enough else repair


def signature_status(
    facts: SignatureFacts, needed: Override | None, pull: PullStatus | None
) -> Signatures | None:
    """Return who has signed and what the caller's signature would do. None if one is enough."""
    rules = facts.rules
    override = needed if needed and (rules.overrides or needed.repair) else None
    if not (facts.covered or override):
        return None
    status = _count_signatures(rules, facts.covered, facts.pending, override, facts.caller)
    if facts.has_newer and status.missing:
        note = "A co-signature in a newer format is not counted (newer_version). Upgrade deck."
        status = replace(status, missing=(*status.missing, note))
    if status.override and not _allowed_overriders(rules, status.override):
        subjects = listed([f"the {each}" for each in status.override.subjects])
        refusal = f"The policy lets no reviewer override all of this: {subjects}."
        return replace(status, override=None, no_override=refusal)
    if status.turn == "land" and status.missing and pull and not pull.caller_may_merge:
        return replace(status, turn="cosign")  # Someone whom the forge admits will merge it.
    return status


def missing_signatures(status: Signatures) -> tuple[Blocker, ...]:
    """Return a blocker for each rule that lacks a signature, unless the caller's is the last."""
    if status.turn == "land" or not status.missing or status.no_override:
        return ()
    case = ("override" if status.override else "cosign") if status.turn == "cosign" else ""
    *earlier, last = (
        Blocker(SIGNATURES_MISSING, each, last_signer_only=True) for each in status.missing
    )
    return (*earlier, replace(last, case=case))


def with_cosigning_review(pull: PullStatus, status: Signatures) -> PullStatus:
    """Have a co-signature also post an approving review, where the forge's rules need one now."""
    # A review that came too early could let the forge merge it with signatures missing.
    due = pull.lacks_reviews or status.completes
    if not (pull.needs_review and due and status.turn == "cosign"):
        return pull
    note = "Co-signing also posts an approving review, which the forge's rules ask for."
    return replace(pull, cosign_posts_review=True, notes=(*pull.notes, note))


def would_cosign(merge: Assessment) -> bool:
    """Whether the caller's signature is wanted, and would not be the last."""
    return merge.signatures is not None and merge.signatures.turn == "cosign"


def blockers_for_signer(merge: Assessment, *, overriding: bool = False) -> tuple[Blocker, ...]:
    """Return the blockers that keep the caller from signing, whether to land or to co-sign."""
    overriding = overriding and not merge.merged_as
    if overriding and (refusal := _why_no_override(merge)):
        return (Blocker("override_not_allowed", refusal),)
    return tuple(
        each
        for each in merge.blockers
        if not (
            (overriding and each.overridable) or (would_cosign(merge) and each.last_signer_only)
        )
    )


def cleaned_reason(typed: str) -> str:
    """Return an override's reason as one line of limited length."""
    return " ".join(one_line(typed).split())[:MAX_REASON_LENGTH].strip()


def _why_no_override(merge: Assessment) -> str | None:
    """Return why the caller cannot override, or None if they can."""
    if merge.signatures and merge.is_repair:
        return merge.signatures.no_override
    if any(gate.status != "pass" for gate in merge.new_gates):
        return (
            "It has not passed the gates of the policy that it proposes. No override covers that."
        )
    for gate in merge.gates:
        if gate.status != "pass" and gate.source:
            return f"{gate.name} is the forge's own check, which deck cannot override."
        if gate.status not in ("pass", *OVERRIDABLE):
            only = "Only one that failed or timed out can be overridden."
            return f"The gate {gate.name} is {gate.status}. {only}" + _REPAIR * (
                gate.status == "blocked"
            )
    if needed_override(merge.gates, merge.gaps) is None:
        return "No gate has failed and no gap blocks, so there is nothing to override."
    if merge.signatures and (merge.signatures.override or merge.signatures.no_override):
        return merge.signatures.no_override
    return f"The policy allows no override.{_REPAIR}"
