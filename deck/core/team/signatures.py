"""Who has signed a candidate, who is missing, and what the caller's signature would do."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from deck.core.text import listed
from deck.lock.overrides import Override, forbidden
from deck.lock.quorum import Quorum, Tally, tally

if TYPE_CHECKING:
    from deck.lock.rules import Rules

Turn = Literal["land", "cosign", "wait"]
Covered = Mapping[Quorum, tuple[str, ...]]


@dataclass(frozen=True)
class Cosignature:
    """One that holds for this very candidate, made with a key that the policy lists."""

    key: str
    line: str  # as a trailer carries it
    override: Override | None = None


@dataclass(frozen=True)
class Signatures:
    turn: Turn = "land"
    signed: tuple[str, ...] = ()  # once it has landed, the signer of the commit comes first
    tallies: tuple[Tally, ...] = ()
    missing: tuple[str, ...] = ()  # who else must sign, in a sentence for each rule
    others: tuple[Cosignature, ...] = ()  # what the caller's approval would carry
    override: Override | None = None  # its reason is empty until someone has signed one
    no_override: str | None = None  # why the caller cannot sign an override
    completes: bool = False  # with the caller's, no rule would lack a signature


def signatures_of(
    rules: Rules,
    covered: Covered,
    pending: Sequence[Cosignature],
    override: Override | None,
    key: str | None,
) -> Signatures:
    """`override` is what the candidate needs, with no reason. `key` is the caller's, if listed."""
    agreed = override and (_proposed(rules, pending, override) or override)
    counting = {each.key: each for each in pending if each.override == agreed}
    tallies = tally(covered, rules.reviewers, counting)
    # With no key to go by, it must hold for whoever is asking.
    callers = [key] if key else [each for keys in rules.reviewers.values() for each in keys]
    turn: Turn = "wait"
    if completes := all(_completes(rules, covered, {*counting, each}) for each in callers):
        turn = "land"
    elif key is None or _short(tally(covered, rules.reviewers, {*counting, key})) < _short(tallies):
        turn = "cosign"
    missing, refusal = _missing(tallies), None
    if agreed and key and (barred := forbidden(agreed, rules.overrides, rules.reviewers, key)):
        # They may add their name to another's override, but neither begin nor land one.
        turn = "cosign" if agreed.reason and missing and turn != "wait" else "wait"
        lander = f"{listed(overriders(rules, agreed))} must land it, because of the override."
        missing += (lander,)
        if not agreed.reason:
            who = listed(overriders(rules, agreed))
            refusal = f"The policy does not let you override the {barred[0]}. Ask {who}."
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


def overriders(rules: Rules, override: Override) -> list[str]:
    return [
        name
        for name, keys in rules.reviewers.items()
        if any(not forbidden(override, rules.overrides, rules.reviewers, key) for key in keys)
    ]


def _proposed(rules: Rules, pending: Sequence[Cosignature], needed: Override) -> Override | None:
    """Two reviewers may each have given a reason. Every deck must pick the same one."""
    begun = {
        each.override
        for each in pending
        if each.override
        and each.override.subjects == needed.subjects
        and not forbidden(each.override, rules.overrides, rules.reviewers, each.key)
    }
    support = {each: len({one.key for one in pending if one.override == each}) for each in begun}
    return min(begun, key=lambda each: (-support[each], each.reason), default=None)


def _completes(rules: Rules, covered: Covered, keys: set[str]) -> bool:
    return _short(tally(covered, rules.reviewers, keys)) == 0


def _short(tallies: Sequence[Tally]) -> int:
    return sum(each.missing for each in tallies)


def _missing(tallies: Sequence[Tally]) -> tuple[str, ...]:
    return tuple(
        f"{listed(each.paths, 1)}: {len(each.signed)} of {each.rule.count} signed, "
        f"{each.missing} to come from {listed(each.may_sign)}."
        for each in tallies
        if each.missing
    )
