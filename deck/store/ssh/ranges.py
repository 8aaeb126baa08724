"""Brings a far log or artifact over in ranges, for only as long as somebody looks at it."""

import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

from deck.core.diagnostics import DeckError, error
from deck.core.digests import digest
from deck.core.gates import Content
from deck.store import files
from deck.store.ssh.messages import Piece

Read = Callable[[Content, int], Piece]

MOST_BYTES = 256 << 20
_PATIENCE_SECONDS = 2.0  # after the last look
_GROWTH_SECONDS = 0.5


class Ranges:
    def __init__(self, host: str, read: Read, parent: Path) -> None:
        self._host, self._read, self._parent = host, read, parent
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._known: dict[Content, Content] = {}
        self._guard = threading.Lock()

    def locate(self, far: Content) -> Content:
        """What stands for `far` on this side. Its path is never opened here."""
        if far.root is None:
            return far
        with self._guard:
            if far not in self._known:
                if self._folder is None:
                    self._folder = tempfile.TemporaryDirectory(
                        prefix="ranges-", dir=self._parent, ignore_cleanup_errors=True
                    )
                place = f"{self._host}:{'/'.join((str(far.root), *far.parts))}"
                root, name = Path(self._folder.name), digest(place)[:32]
                download = _Download(far, place, root / name, self._read)
                self._known[far] = files.Arriving(root, (name,), far=place, want=download.want)
            return self._known[far]

    def close(self) -> None:
        if self._folder:
            self._folder.cleanup()


class _Download:
    def __init__(self, far: Content, place: str, path: Path, read: Read) -> None:
        self._far, self._place, self._path, self._read = far, place, path, read
        self._size, self._version = 0, ""
        self._wanted_at = 0.0
        self._failure: DeckError | None = None
        self._busy = threading.Lock()

    def want(self) -> None:
        """Never waits, since the screen calls it. Raises DeckError until there is something."""
        self._wanted_at = time.monotonic()
        if self._busy.acquire(blocking=False):
            threading.Thread(target=self._fetch, name="deck-range", daemon=True).start()
        if not self._path.exists():
            raise DeckError(
                *(self._failure or error("fetching", self._place, "Fetching…")).diagnostics
            )

    def _fetch(self) -> None:
        try:
            while time.monotonic() - self._wanted_at < _PATIENCE_SECONDS:
                try:
                    more, self._failure = self._next(), None
                except DeckError as cause:
                    more, self._failure = False, cause
                except OSError as cause:
                    more, self._failure = False, files.explain(cause, self._path, writing=True)
                time.sleep(0 if more else _GROWTH_SECONDS)
        finally:
            self._busy.release()

    def _next(self) -> bool:
        """Says whether more is waiting."""
        if self._size >= MOST_BYTES:
            return False
        piece = self._read(self._far, self._size)
        if self._size and (piece.version != self._version or piece.size < self._size):
            self._size = 0
            return True
        if self._size:
            with self._path.open("ab") as file:
                file.write(piece.data)
        elif piece.data or not self._path.exists() or self._path.stat().st_size:
            files.replace(self._path.parent, self._path.name, data=piece.data, durable=False)
        self._size += len(piece.data)
        self._version = piece.version
        if self._size >= MOST_BYTES:
            with self._path.open("ab") as file:
                file.write(f"\ndeck: only the first {MOST_BYTES >> 20} MB were fetched.\n".encode())
        return bool(piece.data) and self._size < piece.size
