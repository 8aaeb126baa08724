"""The queue: which runs it shows, under which heading, and in what order."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal, get_args

from deck.core.diagnostics import Diagnostic
from deck.core.filters import Filter
from deck.core.runs import Need, Summary
from deck.core.text import count

Group = Literal["human", "problems", "reviewers", "agent", "gates", "done"]

_NEEDS: dict[str, int] = {need: rank for rank, need in enumerate(get_args(Need))}
_REWORK = ("gap", "failed", "conflict", "returned")
_ALL = Filter()
_QUIET_SECONDS = 300


@dataclass(frozen=True)
class Section:
    group: Group
    entries: tuple[Summary | Diagnostic, ...]


@dataclass(frozen=True)
class Counts:
    need_you: int
    gaps: int
    rework: int  # an agent must mend them, and may not have begun
    running: int
    done: int


def group_of(run: Summary) -> Group:
    return "reviewers" if run.need == "waiting" else run.waiting_on or "done"


def silence(run: Summary, now: float) -> str | None:
    """`silent for 12 min`, if it is the agent's turn and the run has not changed for a while."""
    last = run.updated_at or run.created_at
    if run.waiting_on != "agent" or last is None or now - last < _QUIET_SECONDS:
        return None
    minutes = int((now - last) // 60)
    if minutes < 120:
        return f"silent for {minutes} min"
    hours = minutes // 60
    return f"silent for {hours} h" if hours < 48 else f"silent for {count(hours // 24, 'day')}"


class Queue:
    """Finished runs are many and seldom change, so their order is worked out only when they do."""

    def __init__(self, runs: Iterable[Summary] = ()) -> None:
        self._open: list[Summary] = []
        self._finished = _Finished([])
        self.take(runs)

    def take(self, runs: Iterable[Summary]) -> None:
        runs = tuple(runs)
        self._open = sorted([run for run in runs if run.waiting_on], key=_place)
        finished = [run for run in runs if not run.waiting_on]
        if finished != self._finished.given:
            self._finished = _Finished(finished)

    @property
    def repos(self) -> set[str | None]:
        return self._finished.repos.union(run.repo for run in self._open)

    def counts(self) -> Counts:
        """Archived runs are not counted, and no filter changes the count."""
        live = [run for run in self._open if not run.archived]
        groups = Counter(map(group_of, live))
        gaps = sum(run.need == "gap" for run in live)
        rework = sum(run.waiting_on == "agent" and run.need in _REWORK for run in live)
        running = groups["agent"] + groups["gates"] - rework
        return Counts(groups["human"], gaps, rework, running, len(self._finished.live))

    def arrange(
        self, problems: Iterable[Diagnostic] = (), wanted: Filter = _ALL
    ) -> tuple[Section, ...]:
        """Group what fits the filter. The archive is a shelf of its own."""
        groups: dict[Group, list[Summary | Diagnostic]] = {group: [] for group in get_args(Group)}
        for run in _matching(self._open, wanted):
            groups[group_of(run)].append(run)
        groups["done"] += self._finished.matching(wanted)
        if not wanted.opens_archive:
            ordered = sorted(dict.fromkeys(problems), key=lambda each: (each.path, each.code))
            groups["problems"] += [each for each in ordered if wanted.fits(each)]
        return tuple(Section(group, tuple(entries)) for group, entries in groups.items() if entries)


class _Finished:
    def __init__(self, runs: list[Summary]) -> None:
        self.given = runs
        self.repos = {run.repo for run in runs}
        # Two sorts by plain keys take a third of the time of one by tuples.
        self._ordered = sorted(runs, key=attrgetter("run_id"))
        self._ordered.sort(key=lambda run: run.updated_at or run.created_at or 0.0, reverse=True)
        self.live = [run for run in self._ordered if not run.archived]
        self._last = _ALL, self.live

    def matching(self, wanted: Filter) -> list[Summary]:
        if self._last[0] != wanted:
            self._last = wanted, _matching(self._ordered, wanted)
        return self._last[1]


def _place(run: Summary) -> tuple[int, float, str, str]:
    """Open runs go by when they began, so that a busy agent does not shuffle the rows."""
    return _NEEDS[run.need], -(run.created_at or run.updated_at or 0), run.run_id, run.source


def _matching(runs: list[Summary], wanted: Filter) -> list[Summary]:
    archive = wanted.opens_archive
    return [run for run in runs if run.archived == archive and wanted.fits(run)]
