"""Opens the desk off the event loop, and folds a burst of its snapshots into the newest."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from deck.core.board import Snapshot
from deck.core.runs import RunKey

if TYPE_CHECKING:
    from deck.review.desk import Desk

_STOP_SECONDS = 0.5


class Feed:
    """`arrived` is called from another thread, and not again before `take` has been."""

    def __init__(self, open_desk: Callable[[], "Desk"], arrived: Callable[[], None]) -> None:
        self._open_desk, self._arrived = open_desk, arrived
        self._desk: Desk | None = None
        self._lock = threading.Lock()
        self._newest = Snapshot(loading=True)
        self._changed: set[RunKey] = set()
        self._announced = self._stopped = False

    def desk(self) -> "Desk":
        assert self._desk, "nothing can be selected before the desk has published"
        return self._desk

    @property
    def read_only(self) -> bool:
        return bool(self._desk and self._desk.read_only)

    @property
    def sources(self) -> list[str]:
        return [str(source) for source in self._desk.sources] if self._desk else []

    def start(self) -> None:
        """Blocks. The heavy imports happen here, after the first frame."""
        self._desk = self._open_desk()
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

    def _publish(self, snapshot: Snapshot, changed: frozenset[RunKey]) -> None:
        with self._lock:
            self._newest = snapshot
            self._changed |= changed
            announced, self._announced = self._announced, True
        if not announced:
            self._arrived()
