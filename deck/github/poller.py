"""Keeps the open pull requests current, one request at a time.

A check changes nothing in the list of pull requests, so each one is read again in its turn: the
watched first, then the unread, then the longest unread, for as long as the allowance lasts.
"""

import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from deck.core.diagnostics import Diagnostic
from deck.core.gates import UNDER_WAY
from deck.core.github.checks import fold_checks
from deck.core.github.records import Pull, Quota, Repository
from deck.core.github.verdict import PullFacts
from deck.github.allowance import Allowance
from deck.github.client import Client, Queues
from deck.github.replies import GitHubError

INTERVAL, _SOON = 30, 15
_BUSY, _CALM = 60, 300  # seconds between two reads of one pull request
_CHECKS_START_WITHIN = 600


@dataclass(frozen=True)
class Row:
    pull: Pull
    facts: PullFacts | None = None  # None until this head and target have been read
    problem: Diagnostic | None = None  # The last read failed, so `facts` is older.


@dataclass(frozen=True)
class Snapshot:
    repository: Repository | None = None
    rows: tuple[Row, ...] = ()  # newest first
    read_at: float | None = None  # of the list; each row's facts have their own
    problem: Diagnostic | None = None  # GitHub could not be read, so this is what was last seen
    quota: Quota | None = None
    overdue: int = 0  # rows that the allowance left for later
    next_at: float = 0  # when to refresh again


@dataclass
class _Entry:
    row: Row
    listed: Pull
    head_seen_at: float
    tried_at: float = 0
    due_at: float = 0


class Poller:
    def __init__(self, client: Client) -> None:
        self.client = client
        self.snapshot = Snapshot()
        self._entries: dict[int, _Entry] = {}
        self._allowance = Allowance()
        self._lock = threading.Lock()

    def refresh(
        self,
        watch: Collection[int] = (),
        targets: Collection[str] | None = None,
        *,
        only_turn: bool = False,
    ) -> Snapshot:
        """Never raises or sleeps. `watch` is what is on screen; `targets` narrows the list."""
        connection = self.client.connection
        with self._lock:
            self._allowance.renew(connection.clock(), connection.limits.quota)
            problem, retry_at, overdue = None, None, 0
            try:
                self._list(targets)
                overdue = self._read_due(watch, only_turn)
            except GitHubError as cause:
                problem, retry_at = cause.diagnostic, cause.retry_at
            now = connection.clock()
            until = retry_at or connection.limits.until(now)
            self.snapshot = replace(
                self.snapshot,
                rows=tuple(entry.row for entry in self._entries.values()),
                problem=problem,
                quota=connection.limits.quota,
                overdue=overdue,
                next_at=until or now + (_SOON if overdue else INTERVAL),
            )
            return self.snapshot

    def _list(self, targets: Collection[str] | None) -> None:
        now = self.client.connection.clock()
        with self._spending():
            repository, pulls = self.client.repository(), self.client.pulls()
        wanted = (each for each in pulls if targets is None or each.target in targets)
        self._entries = {pull.number: self._entry(pull, now) for pull in wanted}
        self.snapshot = replace(self.snapshot, repository=repository, read_at=now)

    def _entry(self, pull: Pull, now: float) -> _Entry:
        old = self._entries.get(pull.number)
        # A new test merge alone is no news: every one changes whenever the target moves.
        if old and replace(old.listed, test_merge=pull.test_merge) == pull:
            return old
        if old and (old.row.pull.head, old.row.pull.target) == (pull.head, pull.target):
            return replace(old, row=replace(old.row, pull=pull), listed=pull, due_at=0)
        return _Entry(Row(pull), pull, head_seen_at=now)

    def _read_due(self, watch: Collection[int], only_turn: bool) -> int:
        connection = self.client.connection
        now = connection.clock()
        due = [each for n, each in self._entries.items() if n in watch or each.due_at <= now]
        due.sort(key=lambda each: (each.listed.number not in watch, each.tried_at))
        queues: Queues = {}
        for done, entry in enumerate(due):
            if not self._allowance.allows(now, connection.limits.quota, only_turn=only_turn):
                return len(due) - done
            self._read(entry, now, queues)
        return 0

    def _read(self, entry: _Entry, now: float, queues: Queues) -> None:
        # Set first, so that one which always times out cannot keep the others from their turn.
        entry.tried_at = now
        try:
            with self._spending():
                facts = self.client.facts(entry.listed.number, queues=queues)
        except GitHubError as cause:
            if cause.stops_everything:
                raise
            entry.row, entry.due_at = replace(entry.row, problem=cause.diagnostic), now + _BUSY
            return
        young = now - entry.head_seen_at < _CHECKS_START_WITHIN
        entry.row = Row(facts.pull, facts)
        entry.due_at = now + (_BUSY if _is_busy(facts, young=young) else _CALM)

    @contextmanager
    def _spending(self) -> Iterator[None]:
        connection = self.client.connection
        sent, charged = connection.sent, connection.charged
        try:
            yield
        finally:
            self._allowance.spend(connection.sent - sent, connection.charged - charged)


def _is_busy(facts: PullFacts, *, young: bool) -> bool:
    statuses = {gate.status for gate in fold_checks(facts.checks, facts.rules.required).gates}
    awaited = young and (not statuses or bool(statuses & {"missing", "unreadable"}))
    return bool(awaited or statuses & {*UNDER_WAY} or facts.queued or facts.pull.mergeable is None)
