"""Computes how often runs had gaps, and compares agents' stated confidence with the outcomes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from deck.model.gaps import Gap
from deck.model.gates import IN_PROGRESS, GateResult
from deck.model.runs import Decision, Need
from deck.stacks.rules import HELD_WORK, PARENT_REWRITTEN

Fate = Literal["clean", "gap", "sent back", "failed"]
_UNNAMED = "unknown"
_BANDS = ((0.9, "90% and up"), (0.7, "70 to 89%"), (0.5, "50 to 69%"), (0.0, "under 50%"))


class RunOutcome(NamedTuple):
    """What the trust report needs to know about one run."""

    agent: str | None
    mode: str | None
    procedure: str | None
    need: Need
    gaps: Mapping[str, str]  # the severity of each code that it ever had
    sent_back: bool = False
    confidence: float | None = None

    @property
    def fate(self) -> Fate | None:
        """The run's outcome, or None while it may still end clean. A later merge erases no gap."""
        if self.gaps:
            return "gap"
        if self.sent_back:
            return "sent back"
        if self.need == "stopped":
            return "failed"
        return "clean" if self.need in ("merged", "done") else None


class Rate(NamedTuple):
    """How many runs of one agent, mode or procedure had gaps."""

    name: str
    runs: int
    with_gap: int
    with_blocking: int
    commonest: str | None  # the code that the most runs had


class ConfidenceBand(NamedTuple):
    """The outcomes of the runs whose stated confidence is in one range."""

    name: str
    stated: float  # the mean
    fates: Mapping[Fate, int]

    @property
    def runs(self) -> int:
        """The number of runs in the band."""
        return sum(self.fates.values())


class TrustReport(NamedTuple):
    """Gap rates and confidence bands for a set of runs."""

    runs: int
    rates: Mapping[str, Sequence[Rate]]  # by agent, mode and procedure
    bands: Sequence[ConfidenceBand]
    undecided: int  # runs that stated a confidence, and have no outcome yet
    left_out: int


def countable_gaps(gaps: Iterable[Gap], checks: Iterable[GateResult]) -> dict[str, str]:
    """Return the severity of each gap code that counts towards the rates.

    Review gaps count only once the comparison runs have ended, since those can still change them.
    """
    settled = not any(check.status in IN_PROGRESS for check in checks)
    severities = ("review", "blocking") if settled else ("blocking",)
    # Another request being stopped, rewritten or in doubt says nothing about this run's agent.
    found = [g for g in gaps if g.code not in (HELD_WORK, PARENT_REWRITTEN) and not g.parent_run]
    return {gap.code: each for each in severities for gap in found if gap.severity == each}


def last_confidence(decisions: Sequence[Decision]) -> float | None:
    """Return the agent's last stated confidence, so that a long run counts only once."""
    stated = (each.confidence for each in reversed(decisions) if each.reviewer is None)
    return next((each for each in stated if each is not None), None)


def tally(records: Iterable[RunOutcome | None]) -> TrustReport:
    """Build the report. A run that is None (not checked), or awaits its gates, is left out.

    A run that awaits its gates does count if it has already had a gap.
    """
    given = list(records)
    known = [each for each in given if each and (each.gaps or each.need not in ("gates", "verify"))]
    rates = {by: _rates(known, by) for by in ("agent", "mode", "procedure")}
    banded: dict[str, list[tuple[float, Fate]]] = {name: [] for _, name in _BANDS}
    undecided = 0
    for record in known:
        if (confidence := record.confidence) is None:
            continue
        if record.fate:
            banded[next(name for low, name in _BANDS if confidence >= low)].append(
                (confidence, record.fate)
            )
        else:
            undecided += 1
    bands = [
        ConfidenceBand(
            name,
            sum(confidence for confidence, _ in runs) / len(runs),
            Counter(fate for _, fate in runs),
        )
        for name, runs in banded.items()
        if runs
    ]
    return TrustReport(len(known), rates, bands, undecided, len(given) - len(known))


def _rates(records: Sequence[RunOutcome], by: str) -> list[Rate]:
    """Group runs by one field. Sort by number of gaps, since a single run can have the top rate."""
    groups: dict[str, list[RunOutcome]] = defaultdict(list)
    for record in records:
        groups[getattr(record, by) or _UNNAMED].append(record)
    rates = []
    for name, runs in groups.items():
        codes = Counter(code for run in runs for code in run.gaps)
        commonest = min(codes, key=lambda code: (-codes[code], code), default=None)
        blocking = sum("blocking" in run.gaps.values() for run in runs)
        rates.append(
            Rate(name, len(runs), sum(bool(run.gaps) for run in runs), blocking, commonest)
        )
    return sorted(rates, key=lambda rate: (-rate.with_gap, -rate.runs, rate.name))
