"""Keeps one source's rows true while the deck is open.

Each source has its own thread, so that a slow forge never stalls another source.
"""

import contextlib
import threading
import time
from collections.abc import Callable
from pathlib import Path

from deck.assess.jobs import job_for
from deck.assess.moves import moving
from deck.assess.strength import lock_strength
from deck.assess.survey import Judged, Survey
from deck.core.board import Alarm, Lock
from deck.core.diagnostics import DeckError, Diagnostic
from deck.core.gates import UNDER_WAY
from deck.core.merging import Assessment
from deck.core.runs import Summary
from deck.store.source import Source
from deck.verify import launch
from deck.verify.sandbox import find_sandbox

_TICK_SECONDS = 1.0
_POLL_SECONDS = 15.0  # for what gives no sign of change: another host, or another deck's notes


class Station:
    def __init__(
        self,
        source: Source,
        changed: Callable[["Station", set[str]], None],
        key_for: Callable[[Survey], Path | None],
        *,
        read_only: bool,
    ) -> None:
        self.survey = Survey(source)
        # Each is replaced whole, so that other threads can read it without a lock.
        self.rows: dict[str, Summary] = {}
        self.problems: tuple[Diagnostic, ...] = ()
        self.alarms: tuple[Alarm, ...] = ()
        self.lock: Lock | None = None
        self.loading = True
        self._changed, self._key_for, self._read_only = changed, key_for, read_only
        self._wake, self._stopped = threading.Event(), False
        self._guard = threading.Lock()
        self._touched: set[str] = set()
        self._swept = self._read_again = False
        self._stamp: object = None
        self._read_at = -_POLL_SECONDS
        self._verified: set[tuple[object, ...]] = set()
        self._assessed: dict[str, Assessment | None] = {}
        self._fault: Diagnostic | None = None

    def start(self) -> None:
        threading.Thread(target=self._loop, name="station", daemon=True).start()

    def stop(self) -> None:
        self._stopped = True
        self._wake.set()

    def touch(self, run_ids: set[str], *, read_forge: bool = False) -> None:
        """Have these runs looked at again."""
        with self._guard:
            self._touched |= run_ids
            self._read_again |= read_forge
            self._swept = True
        self._wake.set()

    def _loop(self) -> None:
        while not self._stopped:
            self._wake.wait(_TICK_SECONDS)
            self._wake.clear()
            try:
                if self._swept and not self._stopped:
                    self._refresh()
            except Exception as cause:  # A deck that had stopped updating would mislead.
                message = f"deck could not refresh this source: {cause!r}."
                self._fault = Diagnostic("internal_error", self.survey.source.name, message)
                self._publish({}, set())

    def _refresh(self) -> None:
        with self._guard:
            touched, self._touched = self._touched, set()
            asked, self._read_again = self._read_again, False
        self._fault = None
        summaries = self.survey.source.summaries()
        present = {run_id: summaries[run_id] for run_id in touched if run_id in summaries}
        plain = {i: each for i, each in present.items() if not each.needs_check}
        self._publish(plain, touched - present.keys(), also=set(plain))
        requests = present.keys() - plain.keys()
        was_loading, moved = self.loading, self._read_forge(asked)
        for run_id, row in self.rows.items():
            # A verifier that dies changes no file.
            follows_forge = row.is_request or (row.needs_check and row.waiting_on is not None)
            if run_id in summaries and ((moved and follows_forge) or row.need == "gates"):
                requests.add(run_id)
        for run_id, each in self._assessed.items():
            if each and each.grounding and each.grounding.run_id in touched and run_id in summaries:
                requests.add(run_id)
            if each and touched.intersection(each.rests_on) and run_id in summaries:
                requests.add(run_id)
        newest_first = sorted(requests, reverse=True)
        for start in range(0, len(newest_first), 20):
            batch = newest_first[start : start + 20]
            rows = {run_id: self._row(summaries[run_id], touched) for run_id in batch}
            self._publish(rows, set(), also=touched.intersection(batch))
        self.loading = False
        self._publish({}, set(), force=was_loading or moved)

    def _read_forge(self, asked: bool) -> bool:
        """Read the forge if there is a reason to. Says whether it did."""
        project, last = self.survey.project, self.survey.reading
        if project is None:
            return False
        stamp = (project.local.stamp(), last and last.forge.remote.stamp())
        due = time.monotonic() - self._read_at >= _POLL_SECONDS
        if stamp == self._stamp and not (asked or due):
            return False
        self._stamp, self._read_at = stamp, time.monotonic()
        self.survey.try_read()
        reading = self.survey.reading
        self.alarms = reading.forge.alarms if reading else ()
        if reading is None:
            self.lock = Lock(self.survey.source.name, None, "unknown")
        elif asked or due or last is None or reading.forge is not last.forge:
            level = lock_strength(project, self._key_for(self.survey), reading.forge)[0]
            self.lock = Lock(self.survey.source.name, reading.forge.root, level)
        return True

    def _row(self, summary: Summary, touched: set[str]) -> Summary:
        row, judged = self.survey.row(summary)
        if judged and not self._read_only and self._reverify(judged):
            row, judged = self.survey.row(summary)
        assessment = judged.assessment if judged else None
        if self._assessed.get(row.run_id) != assessment:
            self._assessed[row.run_id] = assessment
            touched.add(row.run_id)
        if row.need == "merged" and summary.waiting_on and not self._read_only:
            self._record_merge(row.run_id)
        return row

    def _reverify(self, judged: Judged) -> bool:
        """Run the gates on a candidate that has moved. Unasked, only ever in a sandbox."""
        assessment, forge = judged.assessment, judged.reading.forge
        statuses = {gate.status for gate in assessment.checks}
        codes = {blocker.code for blocker in assessment.blockers}
        once = (judged.run_dir.run_id, assessment.candidate, assessment.policy_commit)
        if not statuses & {"stale", "missing"} or statuses & set(UNDER_WAY):
            return False
        if once in self._verified or codes & {"already_merged", "run_closed", "nothing_to_merge"}:
            return False
        project, candidate = judged.reading.project, assessment.candidate
        job = job_for(project, forge, judged.run_dir, candidate, allow_unsandboxed=False)
        if job is None or find_sandbox() is None:
            return False
        self._verified.add(once)
        with contextlib.suppress(DeckError):  # The row stays stale, and `v` says why.
            launch.start(job)
        return True

    def _record_merge(self, run_id: str) -> None:
        """For other tools that read the run directory. deck itself never relies on it."""
        with contextlib.suppress(DeckError), moving(self.survey, run_id):
            pass

    def _publish(
        self,
        rows: dict[str, Summary],
        gone: set[str],
        *,
        also: set[str] | None = None,
        force: bool = False,
    ) -> None:
        differing = {run_id for run_id, row in rows.items() if self.rows.get(run_id) != row}
        if differing or gone:
            self.rows = {i: row for i, row in {**self.rows, **rows}.items() if i not in gone}
        forge_problem = self.survey.problem_for(self.rows.values())
        problems = (*self.survey.source.problems(), *filter(None, (forge_problem, self._fault)))
        if differing or gone or also or force or problems != self.problems:
            self.problems = problems
            self._changed(self, differing | gone | (also or set()))
