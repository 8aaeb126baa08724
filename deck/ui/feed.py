"""Opens the desk off the event loop, and folds a burst of its snapshots into the newest."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from deck.core.board import Snapshot
from deck.core.runs import RunKey, Summary

if TYPE_CHECKING:
    from deck.review.desk import Desk

Batches = Iterator[list[Summary]]

_STOP_SECONDS = 0.5
_GLANCE_SECONDS = 0.2  # A hung mount must not keep the first frame away.
_COUNT_SECONDS, _COUNT_TURNS = 1.0, 4


class Feed:
    """`arrived` is called from another thread, and not again before `take` has been.

    `glance` gives rows that stand in until the desk has its own.
    """

    def __init__(
        self, open_desk: Callable[[], "Desk"], arrived: Callable[[], None], glance: Batches | None
    ) -> None:
        self._open_desk, self._arrived = open_desk, arrived
        self._desk: Desk | None = None
        self._lock, self._glancing = threading.Lock(), threading.Lock()
        self._newest = self._told = Snapshot(loading=True)  # the latter as the desk told it
        self._changed: set[RunKey] = set()
        self._announced, self._stopped = True, False  # The screen takes the first one unasked.
        self._opened = threading.Event()
        self._glance = glance or iter(())
        self._glanced: dict[tuple[str, str], Summary] = {}
        self._first = threading.Thread(target=self._glance_on, daemon=True)
        self._first.start()
        self._first.join(_GLANCE_SECONDS)

    def desk(self) -> "Desk":
        """Waits until it is open, which it is whenever a run's detail is on screen."""
        self._opened.wait()
        assert self._desk
        return self._desk

    @property
    def read_only(self) -> bool:
        return bool(self._desk and self._desk.read_only)

    @property
    def sources(self) -> list[str]:
        return [str(source) for source in self._desk.sources] if self._desk else []

    def count(self) -> None:
        """Blocks, but not for long: a hung mount must not keep the other sources away."""
        self._first.join(_GLANCE_SECONDS)
        if self._first.is_alive():
            return
        counting = threading.Thread(target=self._glance_to_the_end, daemon=True)
        counting.start()
        # Beside the desk's threads, each of its `stat` calls would wait for the interpreter.
        for _ in range(_COUNT_TURNS):
            counted = len(self._glanced)
            counting.join(_COUNT_SECONDS)
            if len(self._glanced) == counted:
                break

    def start(self) -> None:
        """Blocks. The heavy imports happen here, after the first frame."""
        self._desk = self._open_desk()
        self._opened.set()
        self._desk.start(self._publish)
        if self._stopped:
            self._desk.stop()

    def stop(self) -> None:
        """Waits only briefly: a hung source must not delay quitting."""
        self._stopped = True
        if self._desk:
            stopping = threading.Thread(target=self._desk.stop, daemon=True)
            stopping.start()
            stopping.join(_STOP_SECONDS)

    def take(self) -> tuple[Snapshot, frozenset[RunKey]]:
        with self._lock:
            changed, self._changed, self._announced = frozenset(self._changed), set(), False
            return self._newest, changed

    def _glance_to_the_end(self) -> None:
        while self._glance_on():
            pass

    def _glance_on(self) -> bool:
        batch = next(self._glance, None)
        with self._glancing:
            if batch is None or not self._told.loading or self._stopped:
                return False
            self._glanced.update({(run.source, run.run_id): run for run in batch})
            self._announce(frozenset())
        return True

    def _publish(self, snapshot: Snapshot, changed: frozenset[RunKey]) -> None:
        with self._glancing:
            self._told = snapshot
            self._announce(changed)

    def _announce(self, changed: frozenset[RunKey]) -> None:
        snapshot = self._told
        if not snapshot.loading:
            self._glanced = {}
        for run in snapshot.runs if self._glanced else ():
            self._glanced.pop((run.source, run.run_id), None)
        if self._glanced:
            snapshot = replace(snapshot, runs=(*snapshot.runs, *self._glanced.values()))
        with self._lock:
            self._newest = snapshot
            self._changed |= changed
            announced, self._announced = self._announced, True
        if not announced:
            self._arrived()
