"""What is new for the reviewer, and the count in a few words."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from deck.core.board import Alarm, Snapshot
from deck.core.queue import Counts
from deck.core.runs import RunKey, Summary
from deck.core.text import count


@dataclass
class News:
    """Each need is told once for as long as its run stays with the reviewer."""

    started_at: float
    _known: set[RunKey] = field(default_factory=set)
    _early: set[RunKey] = field(default_factory=set)  # seen while loading
    _told: dict[RunKey, set[str]] = field(default_factory=dict)
    _alarms: set[Alarm] = field(default_factory=set)
    _audited: set[str] = field(default_factory=set)  # sources
    _untold: dict[RunKey | Alarm, Summary | Alarm] = field(default_factory=dict)

    def see(self, snapshot: Snapshot) -> bool:
        """Says whether there is something to tell."""
        open_runs = {run.key: run for run in snapshot.runs if run.waiting_on}
        if snapshot.loading:
            self._early.update(open_runs)
        for key in self._told.keys() - open_runs.keys():
            del self._told[key]
        for run in open_runs.values():
            self._see_run(run)
        for alarm in set(snapshot.alarms) - self._alarms:
            self._alarms.add(alarm)
            if alarm.source in self._audited:
                self._untold[alarm] = alarm
        self._audited.update(lock.source for lock in snapshot.locks if lock.branch)
        standing = {*self._told, *snapshot.alarms}
        self._untold = {key: each for key, each in self._untold.items() if key in standing}
        return bool(self._untold)

    def take(self) -> str | None:
        """One sentence for all that is still untold. It holds foreign text."""
        untold, self._untold = list(self._untold.values()), {}
        if alarm := next((each for each in untold if isinstance(each, Alarm)), None):
            return f"alarm: {alarm.message}"
        if len(untold) == 1 and isinstance(run := untold[0], Summary):
            about = " - ".join(filter(None, (run.repo, run.task or run.procedure)))
            return f"{run.need}: {about or run.run_id}"
        return f"{len(untold)} more runs need you" if untold else None

    def _see_run(self, run: Summary) -> None:
        # These say that deck cannot see, and nothing about the run.
        if run.need == "checking" or run.stale or run.state == "unconfirmed":
            return
        key, first_sight = run.key, run.key not in self._known
        self._known.add(key)
        if run.waiting_on != "human" or run.archived or run.need == "waiting":
            self._told.pop(key, None)
            return
        told = self._told.setdefault(key, set())
        # A host may answer long after the others have loaded.
        older = key in self._early or (run.updated_at or self.started_at) < self.started_at
        own_doing = run.need == "merge" and "gap" in told
        if not (run.need in told or own_doing or (first_sight and older)) or key in self._untold:
            self._untold[key] = run
        told.add(run.need)


def needing(number: int) -> str:
    return f"{number} {'needs' if number == 1 else 'need'} you"


def window_title(snapshot: Snapshot, counts: Counts) -> str:
    parts = ["ALARM"] * bool(snapshot.alarms) + [needing(counts.need_you)] * bool(counts.need_you)
    return f"deck: {', '.join(parts)}" if parts else "deck"


def short_status(counts: Counts, alarms: int, problems: int) -> str:
    """Numbers and deck's own words alone, so that nothing in it can be a format of tmux's."""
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
