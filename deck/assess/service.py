"""`deck verify`: keeps one source's open runs supplied with this user's evidence."""

import threading
import time
from collections.abc import Callable, Iterator

from deck.assess.lacking import jobs_lacking
from deck.assess.survey import Survey
from deck.core.diagnostics import DeckError, Diagnostic
from deck.store.source import Source
from deck.verify.courier import courier_for
from deck.verify.job import Job

_POLL_SECONDS = 15.0
# An agent that deletes evidence as it arrives must not keep the verifier from the other runs.
_RETRY_SECONDS = 30.0


class Service:
    """`due` may wait for a hung host, so each source has a thread of its own for it."""

    def __init__(self, source: Source, complain: Callable[[Diagnostic], None]) -> None:
        self.source = source
        self.courier = courier_for(source, lambda _: None)
        self._survey, self._complain = Survey(source), complain
        self._tried: dict[object, float] = {}
        self._told: set[Diagnostic] = set()
        self._touched: set[str] = set()
        self._guard = threading.Lock()
        self._stamp: object = None
        self._read_at = -_POLL_SECONDS

    def touch(self, run_ids: set[str]) -> None:
        with self._guard:
            self._touched |= run_ids

    def due(self) -> Iterator[Job]:
        """Oldest first. Each is worked out when it is asked for, so it is never an old one."""
        with self._guard:
            touched, self._touched = self._touched, set()
        everything = self._has_moved()
        if not (everything or touched):
            return
        problems = [each for each in self.source.problems() if each.severity == "error"]
        runs = [] if self.source.host and self.source.host.fault else self._open_runs(problems)
        for run_id in runs if everything else filter(touched.__contains__, runs):
            try:
                yield from filter(self._is_new, jobs_lacking(self._survey, run_id))
            except DeckError as cause:
                problems.append(cause.diagnostic)
        for problem in problems:
            if problem not in self._told:
                self._complain(problem)
        self._told = {*problems, *(() if everything else self._told)}

    def _open_runs(self, problems: list[Diagnostic]) -> list[str]:
        if self._survey.project is None:
            message = "This is not a git workspace of the account that reads it."
            advice = "Name another user's as USER@HOST:PATH."
            if not problems:
                problems.append(Diagnostic("view_only", self.source.name, message, advice))
            return []
        self._survey.try_read()
        problems += filter(None, [self._survey.problem])
        rows = self.source.summaries().values() if self._survey.reading else ()
        return sorted(e.run_id for e in rows if e.needs_check and e.waiting_on and not e.view_only)

    def _has_moved(self) -> bool:
        project, reading, now = self._survey.project, self._survey.reading, time.monotonic()
        stamp = (project and project.local.stamp(), reading and reading.forge.remote.stamp())
        if stamp == self._stamp and now - self._read_at < _POLL_SECONDS:
            return False
        self._stamp, self._read_at = stamp, now
        return True

    def _is_new(self, job: Job) -> bool:
        now = time.monotonic()
        self._tried = {key: at for key, at in self._tried.items() if now - at < _RETRY_SECONDS}
        key = (job.run_dir, job.base, job.tasks)
        return self._tried.setdefault(key, now) == now
