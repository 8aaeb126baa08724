"""What a reviewer must know about how a plan was followed."""

from collections.abc import Iterator

from deck.core.grounding.records import CLEARED_BY, Grounding
from deck.core.merging import Gap
from deck.core.text import count


def grounding_gaps(grounding: Grounding) -> Iterator[Gap]:
    """One gap for each guardrail that was crossed. No later evidence takes it back."""
    for entry in grounding.entries:
        if entry.basis == "refuted":
            where = f"{entry.file} at {(entry.commit or '')[:7]}"
            yield Gap(
                "quote_not_found",
                "blocking",
                f"Evidence entry {entry.number} quotes words that are not in {where}.",
                claim=entry.quote,
                evidence=f"not in {where}",
                subject=grounding.run_id,
            )
    for guardrail, step in CLEARED_BY.items():
        if early := [claim for claim in grounding.claims if claim.before == guardrail]:
            first = early[0]
            what = f"{first.kind.replace('_', ' ')} claim"
            made = f"{count(len(early), what)} came" if early[1:] else f"The {what} came"
            said = first.statement if len(first.statement) <= 120 else f"{first.statement[:119]}…"
            yield Gap(
                "claim_ungrounded",
                "review",
                f'{made} before {step}: "{said}"',
                claim="\n".join(claim.statement for claim in early),
                evidence=f"made in {first.phase}, before {guardrail} had cleared",
                subject=grounding.run_id,
            )
