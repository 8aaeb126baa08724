"""File events for a set of folders. They are only hints: some are lost without a word."""

import os
import threading
import time
from collections.abc import Generator, Iterable
from typing import Any

_WAKE_MS = 100
_MAX_REST = 2.0


class Hints:
    def __init__(self, stop: threading.Event) -> None:
        self._stop = stop
        self._folders: frozenset[str] = frozenset()
        self._events: Generator[set[tuple[Any, str]], None, None] | None = None
        self._rest = 0.0
        self._rest_until = 0.0

    def aim(self, folders: Iterable[str]) -> None:
        wanted = frozenset(filter(_can_watch, folders))
        if wanted != self._folders:
            self._folders = wanted
            self.close()

    def close(self) -> None:
        """The next `wait` watches afresh."""
        events, self._events = self._events, None
        if events:
            events.close()

    def wait(self) -> tuple[set[str], bool]:
        """Within about 100 ms: the paths that changed, and whether events may have been missed."""
        if not self._folders or time.monotonic() < self._rest_until:
            self._stop.wait(_WAKE_MS / 1000)
            return set(), False
        fresh = self._events is None
        try:
            self._events = self._events or self._watch()
            paths = {path for _, path in next(self._events)}
        except Exception:
            # A name that is not UTF-8, a folder that has just gone, the kernel's limit on watches,
            # or a watch that has ended.
            self.close()
            self._rest_until = time.monotonic() + self._rest
            self._rest = min(_MAX_REST, self._rest * 2 + 0.05)
            return set(), self._rest < _MAX_REST
        self._rest = 0.0
        if not self._folders.isdisjoint(paths):
            self.close()  # A watch stays with the old folder when a new one takes its name.
        return paths, fresh

    def _watch(self) -> Generator[set[tuple[Any, str]], None, None]:
        import watchfiles

        # Never recursive: that would follow a link out of a run, and holds the GIL while it walks.
        return watchfiles.watch(
            *self._folders,
            recursive=False,
            watch_filter=None,
            debounce=50,
            step=20,
            force_polling=False,
            rust_timeout=_WAKE_MS,
            yield_on_timeout=True,
            stop_event=self._stop,
        )


def _can_watch(folder: str) -> bool:
    try:
        folder.encode()
    except UnicodeEncodeError:
        return False
    return os.path.isdir(folder) and not os.path.islink(folder) and os.access(folder, os.R_OK)
