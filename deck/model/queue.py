"""The queue: its groups, order and counts, and when to notify the reviewer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Literal, NamedTuple, get_args

from deck.model.diagnostics import Diagnostic
from deck.model.filters import Filter
from deck.model.forge import Alarm, LockStatus
from deck.model.hosts import HostStatus
from deck.model.runs import Need, RunKey, Summary
from deck.model.sessions import AgentSession
from deck.model.stack_rows import in_stack_order
from deck.model.text import count

Group = Literal["human", "problems", "batch", "reviewers", "agent", "gates", "idle", "done"]

_NEEDS: dict[str, int] = {need: rank for rank, need in enumerate(get_args(Need))}
_REWORK = ("gap", "failed", "conflict", "returned")
_ALL = Filter()
_QUIET_SECONDS = 300


class QueueSnapshot(NamedTuple):
    """Everything that the queue shows at one moment, from all sources."""

    runs: tuple[Summary, ...] = ()
    problems: tuple[Diagnostic, ...] = ()
    alarms: tuple[Alarm, ...] = ()
    locks: tuple[LockStatus, ...] = ()
    loading: bool = False
    hosts: tuple[HostStatus, ...] = ()
    outside_repository: bool = False  # every source is a folder that is in no git repository
    sessions: tuple[AgentSession, ...] = ()


class QueueSection(NamedTuple):
    """The rows under one heading."""

    group: Group
    entries: tuple[Summary | Diagnostic, ...]


class QueueCounts(NamedTuple):
    """The totals for the header and the status line."""

    need_you: int
    gaps: int  # that are open
    running: int  # with an agent or the gates, apart from those that must be reworked
    done: int
    groups: Mapping[Group, int]  # the open runs under each heading
    accepted: int = 0


def group_of(run: Summary) -> Group:
    """Return the heading that a run belongs under."""
    if run.prompt:
        return "human"
    if run.is_session and run.session and run.session.is_inactive:
        return "idle"
    if run.waiting_on and (run.accepted or run.is_batch) and run.need != "question":
        return "batch"
    if run.earlier_base:  # Even while its gates run again, so that a landing moves no row.
        return "human"
    return "reviewers" if run.need == "waiting" else run.waiting_on or "done"


def settled_need(run: Summary) -> Need:
    """Return a run's need, or the one that it had before its base moved."""
    if run.earlier_base:
        return "gap" if run.open_gaps else "merge"
    return run.need


def open_gaps(run: Summary) -> int:
    """Return the number of a run's open gaps. A view-only row says only that it has one."""
    return run.open_gaps or int(run.need == "gap")


def next_needing_reviewer(
    handled: RunKey, before: Sequence[RunKey], now: Sequence[RunKey]
) -> RunKey | None:
    """Return the run to select after `handled`, or None if no other needs the reviewer.

    `before` and `now` are the runs that needed the reviewer when the action began, and that still
    do. The one that was below `handled` comes first, then the top of the queue.
    """
    below = before[before.index(handled) + 1 :] if handled in before else ()
    waiting = set(now) - {handled}
    return next((key for key in (*below, *now) if key in waiting), None)


def silence(run: Summary, now: float) -> str | None:
    """Return `silent for 12 min`, if it is the agent's turn and the run has not changed lately."""
    last = run.updated_at or run.created_at
    if run.session:  # Any other state already says why the agent is silent.
        last = max(last or 0, run.session.seen_at) if run.session.state == "working" else None
    if run.waiting_on != "agent" or last is None or now - last < _QUIET_SECONDS:
        return None
    minutes = int((now - last) // 60)
    if minutes < 120:
        return f"silent for {minutes} min"
    hours = minutes // 60
    return f"silent for {hours} h" if hours < 48 else f"silent for {count(hours // 24, 'day')}"


class Queue:
    """Sorts and groups runs. Finished runs are many, so they are sorted only when they change."""

    def __init__(self, runs: Iterable[Summary] = ()) -> None:
        self._open: list[Summary] = []
        self._finished = _Finished([])
        self.take(runs)

    def take(self, runs: Iterable[Summary]) -> None:
        """Replace the runs in the queue."""
        runs = tuple(runs)
        self._open = in_stack_order(sorted([r for r in runs if r.waiting_on], key=_sort_key))
        finished = [run for run in runs if not run.waiting_on]
        if finished != self._finished.source_runs:
            self._finished = _Finished(finished)

    @property
    def open_runs(self) -> Sequence[Summary]:
        return self._open

    @property
    def repos(self) -> set[str | None]:
        return self._finished.repos.union(run.repo for run in self._open)

    def counts(self) -> QueueCounts:
        """Count the runs that are not archived, ignoring any filter."""
        live = [run for run in self._open if not run.archived]
        groups = Counter(map(group_of, live))
        gaps = sum(map(open_gaps, live))
        rework = sum(group_of(run) == "agent" and run.need in _REWORK for run in live)
        running = groups["agent"] + groups["gates"] - rework
        need_you = groups["human"] + sum(r.is_batch and r.waiting_on == "human" for r in live)
        accepted = sum(run.accepted for run in live)
        return QueueCounts(need_you, gaps, running, len(self._finished.live), groups, accepted)

    def arrange(
        self, problems: Iterable[Diagnostic] = (), wanted: Filter = _ALL
    ) -> tuple[QueueSection, ...]:
        """Group the rows that match the filter. Archived runs show only if it asks for them."""
        groups: dict[Group, list[Summary | Diagnostic]] = {group: [] for group in get_args(Group)}
        for run in _matching(self._open, wanted):
            groups[group_of(run)].append(run)
        groups["done"] += self._finished.matching(wanted)
        if not wanted.opens_archive:
            ordered = sorted(dict.fromkeys(problems), key=lambda each: (each.path, each.code))
            groups["problems"] += [each for each in ordered if wanted.fits(each)]
        return tuple(
            QueueSection(group, tuple(entries)) for group, entries in groups.items() if entries
        )


class _Finished:
    def __init__(self, runs: list[Summary]) -> None:
        self.source_runs = runs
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


def _sort_key(run: Summary) -> tuple[int, float, str, str]:
    """Sort open runs by need, then by start time, so that a busy agent does not move rows."""
    rank = _NEEDS[
        "verify" if run.prompt else settled_need(run)
    ]  # A prompt follows the runs' questions.
    if run.unasked and run.need == "merge":  # It may be half done.
        rank = len(_NEEDS)
    if run.is_batch or run.accepted:
        rank = -1 if run.is_batch else _NEEDS["merge"]
    return rank, -(run.created_at or run.updated_at or 0), run.run_id, run.source


def _matching(runs: list[Summary], wanted: Filter) -> list[Summary]:
    archive = wanted.opens_archive
    return [run for run in runs if run.archived == archive and wanted.fits(run)]


@dataclass
class AttentionTracker:
    """Decides when to notify: once for each need, while its run waits on the reviewer."""

    started_at: float
    _known: set[RunKey] = field(default_factory=set)
    _seen_while_loading: set[RunKey] = field(default_factory=set)
    _notified: dict[RunKey, set[str]] = field(default_factory=dict)
    _alarms: set[Alarm] = field(default_factory=set)
    _audited: set[str] = field(default_factory=set)  # sources
    _pending: dict[RunKey | Alarm, Summary | Alarm] = field(default_factory=dict)

    def see(self, snapshot: QueueSnapshot) -> bool:
        """Record a snapshot, and return whether a notification is pending."""
        open_runs = {run.key: run for run in snapshot.runs if run.waiting_on}
        if snapshot.loading:
            self._seen_while_loading.update(open_runs)
        for key in self._notified.keys() - open_runs.keys():
            del self._notified[key]
        for run in open_runs.values():
            self._see_run(run)
        for alarm in set(snapshot.alarms) - self._alarms:
            self._alarms.add(alarm)
            if alarm.source in self._audited:
                self._pending[alarm] = alarm
        self._audited.update(lock.source for lock in snapshot.locks if lock.branch)
        current = {*self._notified, *snapshot.alarms}
        self._pending = {key: each for key, each in self._pending.items() if key in current}
        return bool(self._pending)

    def take(self) -> str | None:
        """Return one sentence for all pending notifications, and clear them. It is not cleaned."""
        pending, self._pending = list(self._pending.values()), {}
        if alarm := next((each for each in pending if isinstance(each, Alarm)), None):
            return f"alarm: {alarm.message}"
        if len(pending) == 1 and isinstance(run := pending[0], Summary):
            about = " - ".join(filter(None, (run.repo, run.task or run.procedure)))
            return f"{run.need}: {about or run.run_id}"
        return f"{len(pending)} more runs need you" if pending else None

    def _see_run(self, run: Summary) -> None:
        # These mean that deck cannot check the run, not that the run has changed.
        if run.need == "checking" or run.stale or run.state == "unconfirmed":
            return
        if run.earlier_base:  # A moved base is no news.
            run = replace(run, waiting_on="human", need=settled_need(run))
        key, first_sight = run.key, run.key not in self._known
        self._known.add(key)
        quiet = (run.unasked or run.accepted) and run.need != "question"
        if run.waiting_on != "human" or run.archived or run.need == "waiting" or quiet:
            self._notified.pop(key, None)
            return
        notified = self._notified.setdefault(key, set())
        # A host may answer long after the others have loaded.
        older = (
            key in self._seen_while_loading or (run.updated_at or self.started_at) < self.started_at
        )
        just_acknowledged = run.need == "merge" and "gap" in notified
        reason = f"question: {run.note}" if run.need == "question" else run.need
        if (
            not (reason in notified or just_acknowledged or (first_sight and older))
            or key in self._pending
        ):
            self._pending[key] = run
        notified.add(reason)


def needing(number: int) -> str:
    """Return `1 needs you` or `2 need you`."""
    return f"{number} {'needs' if number == 1 else 'need'} you"


def window_title(snapshot: QueueSnapshot, counts: QueueCounts) -> str:
    parts = ["ALARM"] * bool(snapshot.alarms) + [needing(counts.need_you)] * bool(counts.need_you)
    return f"deck: {', '.join(parts)}" if parts else "deck"


def short_status(counts: QueueCounts, alarms: int, problems: int) -> str:
    """Build the tmux status line. It has no foreign text, which tmux could read as a format."""
    lead = needing(counts.need_you)
    if problems:
        lead = f"{counts.need_you}+ need you" if counts.need_you else "? need you"
    tally: Iterable[tuple[int, str]] = (
        (alarms, count(alarms, "alarm")),
        (counts.gaps, count(counts.gaps, "gap")),
        (problems, count(problems, "problem")),
        (counts.running, f"{counts.running} running"),
    )
    return ", ".join((lead, *(text for number, text in tally if number)))
