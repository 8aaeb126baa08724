"""Gaps that a gate's own attempts show."""

from collections.abc import Iterator, Sequence

from deck.core.evidence import Evidence
from deck.core.merging import Gap
from deck.core.text import count, listed


def no_report(latest: Evidence) -> Iterator[Gap]:
    if latest.failure_kind in ("no_report", "bad_report"):
        yield Gap(
            "report_missing",
            "blocking",
            f"The gate {latest.gate} exited with 0 but left no usable report, so no test is shown"
            " to have run. Something may end the runner early, or stand in for it.",
            claim="exit code 0",
            evidence=latest.reason,
            gate=latest.gate,
        )


def flaky(attempts: Sequence[Evidence]) -> Iterator[Gap]:
    """`attempts` are one gate's on one tree, and one of them is its present pass."""
    bad = [each for each in attempts if each.status in ("fail", "timeout")]
    if not bad:
        return
    tests = (test for each in bad for test, how in (each.tests or {}).items() if how == "fail")
    named = list(dict.fromkeys(tests))
    tally = f"failed {len(bad)} of {count(len(attempts), 'attempt')}"
    yield Gap(
        "flaky",
        "review",
        f"The gate {bad[0].gate} {tally} on this very tree{': ' if named else ''}{listed(named)}.",
        claim=f"{bad[0].gate} passes",
        evidence=tally,
        gate=bad[0].gate,
        subject=bad[0].tree,
    )
