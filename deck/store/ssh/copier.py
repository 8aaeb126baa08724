"""Decides when a far run is copied again, and sends its new events back."""

import time

from deck.core.diagnostics import DeckError, error
from deck.core.journal import Event
from deck.core.runs import Artifact
from deck.store.journal import RunDir
from deck.store.ssh.link import Link
from deck.store.ssh.messages import Copy, Done
from deck.store.ssh.replica import Replica, ReplicaDir
from deck.store.workspace import RUNS

_LIVENESS_SECONDS = 1.0  # A verifier that dies changes no file, so no news tells of it.


class Copier:
    def __init__(self, link: Link, channel: int, replica: Replica) -> None:
        self._link, self._channel, self._replica = link, channel, replica
        self._good_until: dict[str, float] = {}
        self._opened: set[str] = set()
        self.artifacts: dict[str, tuple[Artifact, ...]] = {}

    def outdate(self, run_id: str | None = None) -> None:
        """One run, or all."""
        if run_id is None:
            self._good_until.clear()
        else:
            self._good_until.pop(run_id, None)

    def open(self, run_id: str) -> bool:
        """From now on its logs come too. Says whether that is new."""
        if new := run_id not in self._opened:
            self._opened.add(run_id)
            self.outdate(run_id)
        return new

    def was_opened(self, run_id: str) -> bool:
        return run_id in self._opened

    def run_dir(self, run_id: str) -> RunDir:
        """While the link is down, the last copy."""
        trouble = None
        try:
            self.bring(run_id)
        except DeckError as cause:
            if not (self._link.state.fault and self._replica.holds(run_id)):
                trouble = cause.diagnostic
        root = self._replica.root
        return ReplicaDir(root, (*RUNS, run_id), replica=True, origin=self, trouble=trouble)

    def bring(self, run_id: str, *, afresh: bool = False) -> None:
        """Raises DeckError."""
        if fault := self._link.state.fault:
            raise DeckError(fault)
        with self._replica.locked():
            if not afresh and time.monotonic() < self._good_until.get(run_id, 0):
                return
            # Set first, so that news which comes meanwhile is not lost.
            self._good_until[run_id] = float("inf")
            logs = run_id in self._opened
            try:
                copy = self._replica.update(
                    run_id,
                    lambda have: self._link.ask(
                        Copy, self._channel, "copy", run=run_id, have=have, logs=logs
                    ),
                    logs=logs,
                )
            except BaseException:
                self.outdate(run_id)
                raise
            if logs:
                self.artifacts[run_id] = copy.artifacts
            elif run_id in self._opened:
                self.outdate(run_id)
            if copy.alive and run_id in self._good_until:
                self._good_until[run_id] = time.monotonic() + _LIVENESS_SECONDS

    def append(self, run_id: str, after: str, events: list[Event]) -> None:
        """Raises DeckError."""
        sent = [[event.type, event.fields] for event in events]
        try:
            self._link.ask(Done, self._channel, "append", run=run_id, after=after, events=sent)
        except DeckError as cause:
            if cause.diagnostic.code != "host_unreachable":
                raise
            message = f"{cause.diagnostic.message} The run may or may not have got this."
            advice = "Look at its timeline once the host is back."
            raise error("host_unreachable", self._link.host, message, advice) from None
        finally:
            self.outdate(run_id)
