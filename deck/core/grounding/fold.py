"""Applies one decision to a plan. The engine and every later reader use this same rule.

A response may come from a journal, so its shape is checked here too. No text is interpreted.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from deck.core.diagnostics import DeckError, Diagnostic, error
from deck.core.grounding.planner import CLAIMS
from deck.core.grounding.records import (
    CLAIM_KINDS,
    EVIDENCE_KINDS,
    NEEDS,
    Conclusion,
    Entry,
    Grounding,
    Move,
)

MAX_RECORDS = 300  # of each sort in a run; every reader checks each quote again
_AGAIN = "Correct it and send it again."


def moved(
    before: Grounding,
    move: Move,
    response: object,
    *,
    now: float,
    commit: str | None = None,
    signed: bool = False,
) -> Grounding:
    """Evidence first, then the move, then claims: one decision can clear a guardrail and use it.

    Raises DeckError for a decision that does not count.
    """
    said = response if isinstance(response, dict) else {}
    if move == "rescope":
        plan = before.plan.rescoped(said.get("keyword"), now, "response.keyword")
        return _bounded(replace(before, plans=(*before.plans, plan)))
    guesses = [each for each in _list(said, "hypotheses") if isinstance(each, str)]
    after = replace(
        before,
        entries=(*before.entries, *_entries(before, said, commit, signed)),
        hypotheses=(*before.hypotheses, *guesses),
    )
    phase = before.plan.phase
    if move == "advance":
        after = replace(after, plans=(*after.plans[:-1], after.plan.advanced()))
    after = replace(after, claims=(*after.claims, *_claims(after, said, phase)))
    if move == "advance" and not (before.plan.complete or after.meets(phase)):
        place = "response.claims" if phase == CLAIMS else "response.evidence"
        message, advice = f"To leave {phase} takes {needed(phase)}.", "Do that step, and add it."
        raise DeckError(
            Diagnostic("evidence_missing", place, message, advice, candidates=NEEDS.get(phase))
        )
    if after == before and move == "record":
        message, advice = "This records nothing.", "Give evidence, claims or hypotheses."
        raise error("evidence_missing", "response", message, advice)
    return _bounded(after)


def needed(phase: str) -> str:
    if phase == CLAIMS:
        return "a claim that cites evidence"
    return f"an evidence entry of kind {' or '.join(NEEDS[phase])}"


def _entries(
    grounding: Grounding, said: Mapping[str, Any], commit: str | None, signed: bool
) -> Iterator[Entry]:
    for at, (place, item) in enumerate(_records(said, "evidence")):
        file, quote = (_text(item, n, place) if n in item else None for n in ("file", "quote"))
        yield Entry(
            number=len(grounding.entries) + at + 1,
            plan=len(grounding.plans),
            phase=grounding.plan.phase,
            kind=_kind(item, place, EVIDENCE_KINDS),
            source=_text(item, "source", place),
            finding=_text(item, "finding", place),
            file=file,
            quote=quote,
            commit=commit if file and quote else None,
            basis="reviewer_word" if signed else "agent_word",
        )


def _claims(grounding: Grounding, said: Mapping[str, Any], phase: str) -> Iterator[Conclusion]:
    uncleared, last = grounding.uncleared, len(grounding.entries)
    for place, item in _records(said, "claims"):
        cites = _list(item, "evidence")
        for number in cites:
            if type(number) not in (int, float) or number not in range(1, last + 1):
                message = f"There is no evidence entry {number!r:.40}."
                advice = f"Cite a number from 1 to {last}." if last else "Record one first."
                raise error("unknown_evidence", f"{place}.evidence", message, advice)
        kind = _kind(item, place, CLAIM_KINDS)
        yield Conclusion(
            plan=len(grounding.plans),
            phase=phase,
            kind=kind,
            statement=_text(item, "statement", place),
            cites=tuple(dict.fromkeys(map(int, cites))),
            before=CLAIM_KINDS[kind] if CLAIM_KINDS[kind] in uncleared else None,
        )


def _bounded(grounding: Grounding) -> Grounding:
    sorts = (grounding.plans, grounding.entries, grounding.claims, grounding.hypotheses)
    if max(map(len, sorts)) > MAX_RECORDS:
        message = (
            f"A run holds at most {MAX_RECORDS} each of entries, claims, hypotheses and plans."
        )
        raise error("too_big", "response", message, "Send less, or start a new run.")
    return grounding


def _list(holder: Mapping[str, Any], name: str) -> list[Any]:
    value = holder.get(name)
    return value if isinstance(value, list) else []


def _records(said: Mapping[str, Any], name: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    for at, item in enumerate(_list(said, name)):
        yield f"response.{name}[{at}]", item if isinstance(item, dict) else {}


def _text(item: Mapping[str, Any], name: str, place: str) -> str:
    if not (isinstance(value := item.get(name), str) and value.strip()):
        raise error("invalid_response", f"{place}.{name}", "This needs some text.", _AGAIN)
    return value.strip()


def _kind(item: Mapping[str, Any], place: str, kinds: Collection[str]) -> str:
    if (kind := _text(item, "kind", place)) not in kinds:
        message = f"This must be one of: {', '.join(kinds)}."
        raise error("invalid_response", f"{place}.kind", message, _AGAIN)
    return kind
