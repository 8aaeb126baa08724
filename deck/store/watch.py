"""Keeps sources up to date: file events make it quick, and a sweep makes it right."""

import atexit
import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable, Iterable

from deck.core.diagnostics import Diagnostic
from deck.store.hints import Hints
from deck.store.source import Source

OnChange = Callable[[Source, set[str]], None]

SWEEP_SECONDS = 2.0
WATCHED_RUNS = 200  # for each layout of each source; the sweep sees to the rest
_SWEEP_SHARE = 0.006  # of one core, for all sources together
_LONGEST_REST = 60.0

_log = logging.getLogger(__name__)
_log.addHandler(logging.NullHandler())  # Logging's last resort would write over the screen.


class Watcher:
    """Each source has a thread, so that one on a hung mount does not stall the others.

    `on_change` is called from those threads, one call at a time: after the first sweep of each
    source, and whenever its runs or problems change. `Source.loaded` tells the end of the first
    sweep from the batches before it.
    """

    def __init__(
        self, sources: Iterable[Source], on_change: OnChange, *, interval: float = SWEEP_SECONDS
    ) -> None:
        self._stop = threading.Event()
        self._on_change = on_change
        self._telling = threading.Lock()
        sources = list(sources)
        share = _SWEEP_SHARE / max(1, len(sources)) * SWEEP_SECONDS / interval
        loops = [_Loop(source, self._tell, self._stop, interval, share) for source in sources]
        self._threads = [
            threading.Thread(target=loop.run, name="deck-watch", daemon=True) for loop in loops
        ]

    def start(self) -> None:
        # A thread that is still inside watchfiles when Python shuts down aborts the process.
        atexit.register(self.stop)
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stop.set()
        atexit.unregister(self.stop)
        deadline = time.monotonic() + 0.5
        for thread in self._threads:
            if thread.is_alive() and thread is not threading.current_thread():
                thread.join(max(0, deadline - time.monotonic()))

    def _tell(self, source: Source, run_ids: set[str]) -> None:
        with self._telling:
            if self._stop.is_set():
                raise _StoppedError
            try:
                self._on_change(source, run_ids)
            except Exception:
                _log.exception("on_change failed for %s", source.name)


class _StoppedError(Exception):
    """Ends a long sweep early."""


class _Loop:
    def __init__(
        self, source: Source, tell: OnChange, stop: threading.Event, interval: float, share: float
    ) -> None:
        self._source, self._tell, self._stop = source, tell, stop
        self._interval, self._share = interval, share
        self._hints = Hints(stop)
        self._folders: dict[str, str | None] = {}
        self._problems: tuple[Diagnostic, ...] | None = None
        self._next_sweep = 0.0

    def run(self) -> None:
        if self._source.follow(self._pass_on):
            return
        while not self._stop.is_set():
            try:
                if time.monotonic() >= self._next_sweep:
                    self._sweep()
                self._follow_hints()
            except _StoppedError:
                break
            except Exception:
                _log.exception("Watching %s failed", self._source.name)
                self._stop.wait(self._interval)
        self._hints.close()

    def _pass_on(self, run_ids: set[str]) -> None:
        with contextlib.suppress(_StoppedError):
            self._tell(self._source, run_ids)

    def _sweep(self) -> None:
        told: set[str] = set()

        def tell_early(run_ids: set[str]) -> None:
            told.update(run_ids)
            self._tell(self._source, run_ids)

        started, first = time.thread_time(), self._problems is None
        try:
            changed = self._source.sweep(tell_early)
        except _StoppedError:
            raise
        except Exception:
            self._report(set())  # Whoever waits for the first sweep must not wait for ever.
            raise
        # A sweep that read many runs says nothing of what the next will cost.
        cost = 0 if first or told else time.thread_time() - started
        rest = max(self._interval, min(_LONGEST_REST, cost / self._share))
        self._next_sweep = time.monotonic() + rest
        if changed:
            self._hints.close()  # The watch missed this, so it may be on a folder that is gone.
        self._report(changed - told, always=bool(told))

    def _follow_hints(self) -> None:
        paths, missed = self._hints.wait()
        if not (paths or missed):
            return
        changed = self._source.reread({run_id for path in paths for run_id in self._ids(path)})
        if missed or any(self._folders.get(path, "") is None for path in paths):
            watched = set(filter(None, self._folders.values()))
            changed |= self._source.reread(watched | self._source.newcomers(), force=False)
        self._report(changed)

    def _ids(self, path: str) -> tuple[str, ...]:
        folder, name = os.path.split(path)
        if folder not in self._folders:
            return ()
        run_id = self._folders[folder]
        return (run_id,) if run_id else (name, name.removesuffix(".json"))

    def _report(self, changed: set[str], always: bool = False) -> None:
        problems = self._source.problems()
        if changed or always or problems != self._problems:
            self._problems = problems
            self._tell(self._source, changed)
        self._folders = self._source.folders_to_watch(WATCHED_RUNS)
        self._hints.aim(self._folders)
