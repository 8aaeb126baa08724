"""Decides which notices of a worktree's runs a client's hook hands over.

A journal shows send-backs and answers at once. Gates and conflicts need the forge, and the modules
that read it are slow to import, so that is a second step which a caller may skip or interrupt.
"""

from __future__ import annotations

import contextlib
import time
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import TYPE_CHECKING

from deck.agent.inbox import Inbox
from deck.agent.notices import Notice, notices_of
from deck.model.detail import Detail
from deck.model.diagnostics import DeckError
from deck.model.events import Run
from deck.model.runs import Feedback
from deck.runs.journal import JOURNAL, RunDir
from deck.runs.summary import summarise
from deck.storage import files
from deck.storage.paths import WorkspaceDirs

if TYPE_CHECKING:
    from deck.agent.status_reader import AgentStatus, StatusReader

# After this many requests with no word from a reviewer, one more failure restarts no agent.
_MAX_UNREVIEWED_REQUESTS = 8
_RETRY_SECONDS = 15  # after the forge could not be read
_MAX_BACKOFF_SECONDS = 120


@dataclass(frozen=True)
class RunNotices:
    """The notices to hand over for one run, oldest first."""

    run: Run
    notices: tuple[Notice, ...]
    is_open: bool
    is_agents_turn: bool


@dataclass
class _TrackedRun:
    """What is known of one run: its journal, and its assessment once the forge has been read."""

    run: Run
    stamp: object  # of the journal
    status: AgentStatus | None = None
    retry_at: float = 0.0
    reviews: list[Notice] = field(init=False)  # the send-backs since the latest request
    answers: list[Notice] = field(init=False)  # and the end of a question that got none
    from_journal: list[Notice] = field(init=False)

    def __post_init__(self) -> None:
        run, said = self.run, self.run.conversation
        row = summarise(run, "", view_only=False)
        asked_at = max((e.at or 0 for e in run.events if e.type == "merge_requested"), default=0)
        notes = [each for each in said.reviews if each.is_note]
        current = [each for each in said.reviews if not each.is_note and (each.at or 0) >= asked_at]
        if not self.is_open:  # What is left to say is the reason for an abort, which has no head.
            current = [each for each in current[-1:] if row.need == "stopped" and not each.head]

        def notices(*reviews: Feedback) -> tuple[Notice, ...]:
            conversation = replace(said, reviews=reviews)
            return notices_of(Detail(row, conversation=conversation), None, None)

        self.from_journal = list(notices(*current, *notes))
        self.reviews = [each for each in notices(*current) if each.kind == "review"]
        kinds = ("answer", "ending") if run.procedure is None else ("answer",)
        self.answers = [each for each in self.from_journal if each.kind in kinds]

    @property
    def is_open(self) -> bool:
        if self.run.finished or self.run.archived:
            return False
        return self.status is None or self.status.detail.summary.waiting_on is not None

    @property
    def is_agents_turn(self) -> bool:
        is_waited_on = self.status and self.status.detail.summary.waiting_on == "agent"
        return self.is_open and bool(self.reviews or is_waited_on)

    def all_notices(self) -> list[Notice]:
        """Return the journal's notices, and what the assessment adds on the agent's turn."""
        known = {each.key for each in self.from_journal}
        return [*self.from_journal, *(e for e in self._assessed() if e.key not in known)]

    def urgent_keys(self, *, restarted: bool) -> set[str]:
        """Return the keys of the notices that are worth making the agent go on for.

        Each new commit can fail in a new way, so for an agent that a hook has `restarted`, only a
        limited number of requests count, and no commit that it has not asked about.
        """
        urgent = [*self.answers, *self.reviews]
        if self.status and not (restarted and self._may_loop(self.status)):
            urgent += self._assessed()
        return {each.key for each in urgent}

    def waiting_keys(self) -> set[str]:
        """Return the keys of the notices that say what the run still needs from the agent."""
        return {each.key for each in (*self.reviews, *self._assessed())} if self.is_open else set()

    def _assessed(self) -> list[Notice]:
        """Return why it is the agent's turn, with any review that the journal does not show."""
        if not (self.status and self.is_open):
            return []
        detail = self.status.detail
        recorded = notices_of(replace(detail, conversation=self.run.conversation), None, None)
        known = {each.key for each in recorded}
        return [each for each in self.status.notices if each.ends_wait and each.key not in known]

    def _may_loop(self, status: AgentStatus) -> bool:
        unreviewed = takewhile(lambda each: each.type != "sent_back", reversed(self.run.events))
        requests = sum(each.type == "merge_requested" for each in unreviewed)
        return status.detail.summary.unasked or requests > _MAX_UNREVIEWED_REQUESTS


class WorktreeNotices:
    """The runs that a worktree has now, and what each has to tell its agent."""

    def __init__(self, dirs: WorkspaceDirs, run_dirs: list[RunDir]) -> None:
        self.inbox = Inbox(dirs)
        self._run_dirs = run_dirs
        self._tracked: dict[RunDir, _TrackedRun] = {}
        self._reader: StatusReader | None = None
        self._began = time.monotonic()
        self.read_journals()

    @property
    def has_open_run(self) -> bool:
        return any(each.is_open for each in self._tracked.values())

    @property
    def has_send_back(self) -> bool:
        """Whether a journal shows a send-back with no request after it."""
        return any(each.reviews for each in self._tracked.values())

    def read_journals(self) -> bool:
        """Read the journals that have changed, and return whether there was one."""
        changed = False
        for run_dir in self._run_dirs:
            known, stamp = self._tracked.get(run_dir), files.file_stamp(run_dir.path / JOURNAL)
            if known is None or known.stamp != stamp:
                changed |= self._read_journal(run_dir, stamp)
        return changed

    def is_assessment_due(self) -> bool:
        """Whether `assess` may find a change. This costs a few stat calls."""
        return any(map(self._is_due, self._tracked.values()))

    def assess(self) -> None:
        """Read the forge and the gates of the open runs. A run that cannot be read is skipped."""
        for run_dir in [key for key, tracked in self._tracked.items() if self._is_due(tracked)]:
            status, now = None, time.monotonic()
            with contextlib.suppress(DeckError):
                status = self._status_reader().read(run_dir.run_id)
            self.read_journals()  # The status must be no newer than the journal beside it.
            # A session may be idle for hours, and must not keep a remote forge busy.
            backoff = min((now - self._began) / 10, _MAX_BACKOFF_SECONDS)
            if tracked := self._tracked.get(run_dir):
                tracked.retry_at = time.monotonic() + max(backoff, _RETRY_SECONDS)
                tracked.status = status and replace(
                    status, recheck_at=max(status.recheck_at, now + backoff)
                )

    def unread(self) -> list[RunNotices]:
        """Return every notice that this worktree has not had."""
        return self._select(with_waiting=False)

    def unread_or_waiting(self) -> list[RunNotices]:
        """Return the unread notices, and the ones that still wait on the agent."""
        return self._select(with_waiting=True)

    def urgent(self, *, restarted: bool) -> list[RunNotices]:
        """Return the unread notices of each run that has an urgent one among them."""
        urgent = {
            run_dir.run_id: tracked.urgent_keys(restarted=restarted)
            for run_dir, tracked in self._tracked.items()
        }
        return [
            each
            for each in self.unread()
            if any(notice.key in urgent[each.run.run_id] for notice in each.notices)
        ]

    def _select(self, *, with_waiting: bool) -> list[RunNotices]:
        selected = []
        for run_dir, tracked in self._tracked.items():
            notices = tracked.all_notices()
            keys = {each.key for each in self.inbox.unread(run_dir.run_id, notices)}
            keys |= tracked.waiting_keys() if with_waiting else set()
            if kept := tuple(each for each in notices if each.key in keys):
                turn = tracked.is_agents_turn
                selected.append(RunNotices(tracked.run, kept, tracked.is_open, turn))
        return selected

    def _read_journal(self, run_dir: RunDir, stamp: object) -> bool:
        try:
            self._tracked[run_dir] = _TrackedRun(run_dir.read().run, stamp)
        except DeckError:
            return self._tracked.pop(run_dir, None) is not None
        return True

    def _is_due(self, tracked: _TrackedRun) -> bool:
        if not (tracked.is_open and (tracked.run.request or tracked.run.procedure)):
            return False
        if tracked.status and self._reader:
            return self._reader.may_have_changed(tracked.status)
        return time.monotonic() >= tracked.retry_at

    def _status_reader(self) -> StatusReader:
        if self._reader is None:
            from deck.agent.status_reader import StatusReader
            from deck.factory import open_agent_workspace

            self._reader = StatusReader(open_agent_workspace(self.inbox.dirs), replies=False)
        return self._reader
