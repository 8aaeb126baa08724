"""A source's one poller. It has its own thread, so that a slow GitHub holds up no other row."""

import threading
import time
from collections.abc import Callable

from deck.assess.github.forge import GitHub
from deck.assess.github.judging import trouble
from deck.assess.github.shadows import follow_pulls
from deck.assess.survey import Survey
from deck.core.diagnostics import DeckError, Diagnostic
from deck.core.merging import Assessment

_LONGEST_REST = 30.0  # While it is limited, a look sends nothing, and keeps the ages true.
_UNASKED_AT_ONCE = 2


class Watching:
    def __init__(self, survey: Survey, touch: Callable[[set[str], bool], None]) -> None:
        self._survey, self._touch = survey, touch
        self._wake, self._stopped = threading.Event(), False
        self._thread: threading.Thread | None = None
        self._shown: dict[int, object] = {}
        self._verifying: dict[str, bool] = {}  # by run: whether it runs, or waits for its turn
        self._hurried: dict[str, object] = {}
        self._due = 0.0
        self.fault: Diagnostic | None = None

    def begin(self) -> set[str]:
        """Once the forge has turned out to be GitHub. Gives the runs that there are already."""
        if self._thread or (github := self._survey.github) is None:
            return set()
        github.polled = True
        self._thread = threading.Thread(target=self._loop, name="github", daemon=True)
        try:
            return follow_pulls(self._survey)
        finally:
            self._thread.start()

    def stop(self) -> None:
        self._stopped = True
        self._wake.set()

    def hurry(self, run_id: str, asked: object) -> None:
        """A request may have pushed, or opened a pull request, since the last look."""
        if self._hurried.get(run_id) != asked and not run_id.startswith("pr-"):
            self._hurried[run_id], self._due = asked, min(self._due, time.monotonic() + 1)
            self._wake.set()

    def may_verify(self, run_id: str, merge: Assessment) -> bool:
        """Unasked: never a fork's code, and of a hundred pull requests only a few at a time."""
        if (view := merge.pull) is None or view.joined:
            return True
        if view.record.from_fork or view.record.draft or view.record.state != "open":
            return False
        self._verifying[run_id] = sum(self._verifying.values()) < _UNASKED_AT_ONCE
        return self._verifying[run_id]

    def has_verified(self, run_id: str) -> None:
        if self._verifying.pop(run_id, False):
            self._touch({each for each, runs in self._verifying.items() if not runs}, False)

    def _loop(self) -> None:
        while not self._stopped:
            if (rest := self._due - time.monotonic()) > 0:
                self._wake.wait(rest)
                self._wake.clear()
                continue
            self._due = time.monotonic() + _LONGEST_REST
            try:
                self._look()
                self.fault = None
            except Exception as cause:  # Rows that had stopped updating would mislead.
                message = f"deck could not refresh the pull requests: {cause!r}."
                unforeseen = Diagnostic("internal_error", self._survey.source.name, message)
                self.fault = cause.diagnostic if isinstance(cause, DeckError) else unforeseen
                self._touch(set(), False)

    def _look(self) -> None:
        reading = self._survey.reading
        if reading is None or (github := reading.forge.github) is None:
            return
        rest = github.poll(reading.forge.policy.protected)
        self._due = min(self._due, time.monotonic() + max(rest, 1))
        self._survey.try_read()  # What GitHub calls merged is audited before it is shown.
        self._touch(follow_pulls(self._survey) | self._changed(github), True)

    def _changed(self, github: GitHub) -> set[str]:
        intents, stale = github.intents.all(), github.problem and time.time()
        now: dict[int, object] = {
            number: (row, intents.get(number), row.pull.state == "open" and stale)
            for number, row in github.view.rows.items()
        }
        numbers = {number for number, shown in now.items() if self._shown.get(number) != shown}
        self._shown = now
        joined = {run_id for run_id, number in github.joins.copy().items() if number in numbers}
        runs = joined | {f"pr-{number}" for number in numbers}
        return runs & self._survey.source.summaries().keys()


def header_note(github: GitHub | None) -> str:
    """Why the rows are not current, or how near that is."""
    if github and (problem := github.problem):
        return f"GitHub: {trouble(problem)}"
    quota = github.quota if github else None
    if quota and quota.resets_at > time.time() and quota.remaining < quota.limit / 5:
        return f"GitHub: {quota.remaining} requests left"
    return ""
