"""Gaps between what an agent said and what deck has checked."""

from collections.abc import Iterable, Iterator

from deck.core.gates import GateResult
from deck.core.journal import Claim
from deck.core.merging import Gap
from deck.core.standing import Standing
from deck.core.text import listed


def current_claims(claims: Iterable[Claim], head: str | None) -> dict[str, Claim]:
    """By gate. A later claim supersedes an earlier one, and a new commit voids them all."""
    return {claim.gate: claim for claim in claims if claim.head == head}


def contradicted(
    claims: dict[str, Claim], gates: Iterable[GateResult], standing: Standing
) -> Iterator[Gap]:
    """A claim is held against the tree that it was made on: a moved base does not make it false."""
    for gate in gates:
        claim = claims.get(gate.name)
        if claim is None or claim.status != "pass" or gate.status == "pass":
            continue
        attempts = standing.trusted(gate.name, claim.tree)
        if not attempts or attempts[-1].evidence.status not in ("fail", "timeout"):
            continue
        evidence = attempts[-1].evidence
        failed = [name for name, each in (evidence.tests or {}).items() if each == "fail"]
        found = "timed out" if evidence.status == "timeout" else "failed"
        found += f": {listed(failed, 3)}" if failed else ""
        yield Gap(
            "claim_contradicted",
            "blocking",
            f"The agent claimed that {gate.name} passes. When deck ran it, it {found}.",
            claim=f"{gate.name} passes",
            evidence=f"{gate.name} {found}",
            gate=gate.name,
        )


def rewritten_journal(times: int) -> Gap:
    return Gap(
        "journal_rewritten",
        "review",
        "The run's journal was rewritten: lines that this deck had read are changed or gone.",
        subject=str(times),
    )
