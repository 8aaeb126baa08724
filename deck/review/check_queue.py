"""The queue of runs to check, and what each open run depends on, so that few are checked again."""

import time
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from deck.gates.evidence_store import own_root
from deck.git.remote import RefListing
from deck.model.diagnostics import DeckError
from deck.model.gates import IN_PROGRESS
from deck.model.merge import Assessment
from deck.model.runs import Summary
from deck.runs.journal import RunDir
from deck.runs.notes import run_records
from deck.sources.open_rows import CachedRow
from deck.storage.files import FileStamp, file_stamp
from deck.storage.paths import state_dir

Lane = Literal["changed", "open", "finished"]

_ROUTINE_CHECKS = 2  # runs checked again at each poll, to catch changes that no stamp covers


class CheckQueue:
    """The ids of the runs that wait for a check, in lanes from most to least urgent."""

    def __init__(self) -> None:
        self._lanes: dict[Lane, OrderedDict[str, None]] = {
            lane: OrderedDict() for lane in get_args(Lane)
        }

    def __bool__(self) -> bool:
        return any(self._lanes.values())

    def add(self, lane: Lane, run_ids: Iterable[str]) -> None:
        """Add runs to a lane, newest first."""
        self._lanes[lane].update(dict.fromkeys(sorted(run_ids, reverse=True)))

    def remove(self, run_id: str) -> None:
        for lane in self._lanes.values():
            lane.pop(run_id, None)

    def take_for(self, seconds: float) -> Iterator[str]:
        """Yield runs from the most urgent lane until about `seconds` have passed."""
        deadline = time.monotonic() + seconds
        waiting = [lane for lane in self._lanes.values() if lane]
        # A stream of changes must not starve the other lanes, but a single change goes first.
        if len(self._lanes["changed"]) > 1:
            yield from (self._take(lane) for lane in waiting[1:] if lane)
        while waiting and waiting[0]:
            yield self._take(waiting[0])
            if time.monotonic() > deadline:
                return

    def _take(self, lane: OrderedDict[str, None]) -> str:
        run_id = next(iter(lane))
        self.remove(run_id)
        if not lane:
            lane.clear()  # An emptied dict keeps its memory until it is cleared.
        return run_id


class _OpenRun(NamedTuple):
    """An open run as it was last checked."""

    row: Summary
    assessment: Assessment | None
    run_dir: RunDir | None
    records: Sequence[Path]  # in the user's state, where a change causes no file event
    stamps: list[FileStamp | None]  # of those
    is_cached: bool = False  # a request that no other run affects, and that was not assessed

    @property
    def is_unassessed(self) -> bool:
        """Whether it is a request with no assessment and no recorded inputs."""
        return self.row.is_request and self.assessment is None and not self.is_cached

    @property
    def has_local_gates(self) -> bool:
        """Whether its gates may be running on this machine. The forge's poller reports the rest."""
        found = self.assessment
        if found and any(gate.status in IN_PROGRESS for gate in found.own_checks):
            return True  # Its row may be showing a question instead.
        return self.row.need == "gates" and not (found and found.pull)

    @property
    def only_branch(self) -> str | None:
        """The one branch that its status depends on, or None if others may matter too."""
        if self.is_cached:
            return self.row.branch
        found = self.assessment
        if found is None or found.grounding or self.row.has_own_procedure:
            return None
        return found.candidate.branch


class OpenRuns:
    """Remembers the last check of each open run, and finds the runs that a change affects."""

    def __init__(self) -> None:
        self._runs: dict[str, _OpenRun] = {}  # least recently checked first

    def record(self, row: Summary, assessment: Assessment | None, run_dir: RunDir | None) -> bool:
        """Record a check. Return whether the run was already open and its assessment changed."""
        last = self._runs.pop(row.run_id, None)
        if row.waiting_on:
            records = _records(run_dir, assessment)
            self._runs[row.run_id] = _OpenRun(row, assessment, run_dir, records, _stamps(records))
        return last is not None and last.assessment != assessment

    def record_cached(self, cached: CachedRow, run_dir: RunDir | None) -> None:
        """Record a row that came from the cache."""
        if cached.records is None:
            self.record(cached.row, None, run_dir)
            return
        records = [state_dir() / each for each in cached.records]
        self._runs[cached.row.run_id] = _OpenRun(
            cached.row, None, run_dir, records, _stamps(records), is_cached=True
        )

    def forget(self, run_id: str) -> None:
        self._runs.pop(run_id, None)

    def all(self) -> list[str]:
        return list(self._runs)

    def without_assessment(self) -> list[str]:
        """Return the requests whose target and base are not known."""
        runs = self._runs.items()
        return [name for name, each in runs if each.is_cached or each.is_unassessed]

    def running(self) -> list[tuple[str, RunDir | None]]:
        """Return the runs that wait for gates on this machine."""
        return [(name, each.run_dir) for name, each in self._runs.items() if each.has_local_gates]

    def depending_on(self, others: set[str]) -> Iterator[str]:
        """Yield the runs whose assessment depends on any of the runs in `others`."""
        for run_id, each in self._runs.items():
            if found := each.assessment:
                plan = found.grounding.run_id if found.grounding else None
                if plan in others or not others.isdisjoint(found.related_runs):
                    yield run_id
            elif each.is_unassessed and others:
                yield run_id

    def affected_by(self, run_id: str, assessment: Assessment | None) -> set[str]:
        """Return the open runs to check again if `assessment` is new. Call it before `record`."""
        last = self._runs.get(run_id)
        if last and _seen_by_others(last.assessment) == _seen_by_others(assessment):
            return set()
        # A new request is not yet known to those that share its commits.
        sharing = self._runs.keys() & (assessment.related_runs if assessment else ())
        return sharing.union(self.depending_on({run_id}) if last else ())

    def on_moved_branches(self, before: RefListing, now: RefListing) -> Iterator[str]:
        """Yield the runs that may depend on a branch whose tip differs between two listings."""
        for run_id, each in self._runs.items() if before != now else ():
            branch = each.only_branch
            if branch is None or before.tip(branch) != now.tip(branch):
                yield run_id

    def on_moved_targets(self, forge: RefListing) -> Iterator[tuple[str, Assessment]]:
        """Yield the requests that were last assessed on another tip of their target."""
        for run_id, each in self._runs.items():
            if (found := each.assessment) and (
                found.candidate.base != forge.tip(found.candidate.target)
            ):
                yield run_id, found

    def possibly_outdated(self) -> Iterator[str]:
        """Yield the runs that may have changed without a file event in their own folder.

        Another deck process may have written a note, or another run's gates may have written
        evidence for the same tree.
        """
        yield from islice(self._runs, _ROUTINE_CHECKS)
        for run_id, each in self._runs.items():
            # A failure, such as that of a fetch, may end without any file changing.
            has_no_head = each.assessment and each.assessment.candidate.head is None
            if each.is_unassessed or has_no_head or each.stamps != _stamps(each.records):
                yield run_id


def _seen_by_others(assessment: Assessment | None) -> object:
    """Return the part that can change another run's gaps. It has no times, so rechecks end."""
    return assessment and (assessment.candidate, [each.code for each in assessment.blockers])


def _records(run_dir: RunDir | None, assessment: Assessment | None) -> list[Path]:
    """List the user's notes on a run, and their evidence for its tree."""
    tree = assessment.candidate.tree if assessment else None
    try:
        return [*(run_records(run_dir) if run_dir else ()), *([own_root() / tree] if tree else ())]
    except DeckError:  # The run's row reports it.
        return []


def _stamps(records: Sequence[Path]) -> list[FileStamp | None]:
    return list(map(file_stamp, records))
