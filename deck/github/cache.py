"""GitHub's replies and their ETags, kept between runs, so that an unchanged one costs a 304.

One is only ever used once GitHub has confirmed its ETag. Each is a file that is replaced whole, so
runs need no lock. Nothing here raises: without the cache, a request merely counts.
"""

import contextlib
import json
import os
import tempfile
import threading
from pathlib import Path

from deck.core.digests import canonical, digest
from deck.core.versions import newer_version
from deck.github.replies import Reply
from deck.github.token import Token
from deck.paths import cache_dir

REPLIES = "github"  # the folder, in the user's cache
REPLY_VERSION = 1
# For all tokens together, since an app's is replaced every hour.
MOST_FILES, MOST_BYTES = 8000, 64 << 20
_LARGEST = 8 << 20
_TRIMS = 16  # how often the folder is trimmed in the course of filling it
_HEADERS = ("etag", "link")


class ReplyCache:
    """One token's, at one API address. Threads may share it."""

    def __init__(self, token: Token) -> None:
        self._owner = token.fingerprint()
        self._room = 0  # bytes that may be written before the next trim
        self._lock = threading.Lock()

    def read(self, path: str) -> Reply | None:
        with contextlib.suppress(OSError, ValueError, RecursionError):
            file = self._file(path)
            first, _, content = _bytes_of(file).partition(b"\n")
            if first == _first_line(file, content):
                os.utime(file)  # What was used last is dropped last.
                return Reply(200, *json.loads(content))
        return None

    def write(self, path: str, reply: Reply) -> None:
        with contextlib.suppress(OSError, ValueError, RecursionError):
            file = self._file(path)
            headers = {name: reply.headers[name] for name in _HEADERS if name in reply.headers}
            content = canonical([headers, reply.data])
            whole = _first_line(file, content) + b"\n" + content
            if len(whole) <= _LARGEST and not _is_newer(file):
                self._make_room(file.parent, len(whole))
                _replace(file, whole)

    def _file(self, path: str) -> Path:
        return cache_dir(REPLIES) / digest([self._owner, path])

    def _make_room(self, folder: Path, size: int) -> None:
        with self._lock:
            self._room -= max(size, MOST_BYTES // MOST_FILES)
            if self._room < 0:
                self._room = MOST_BYTES // _TRIMS
                _trim(folder, MOST_FILES - MOST_FILES // _TRIMS - 1, MOST_BYTES - self._room - size)


def _first_line(file: Path, content: bytes) -> bytes:
    """A 304 vouches for the ETag. This vouches that the rest is what came with it."""
    return canonical({"version": REPLY_VERSION, "sha256": digest(file.name.encode() + content)})


def _bytes_of(file: Path, most: int = _LARGEST) -> bytes:
    with open(file, "rb", opener=_open_plain) as opened:
        return opened.read(most) or b""


def _open_plain(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def _is_newer(file: Path) -> bool:
    with contextlib.suppress(OSError):
        return newer_version(_bytes_of(file, 4096), REPLY_VERSION) is not None
    return False


def _replace(file: Path, content: bytes) -> None:
    descriptor, draft = tempfile.mkstemp(dir=file.parent)  # Its mode is 0600.
    try:
        with open(descriptor, "wb") as opened:
            opened.write(content)
        os.replace(draft, file)
    except OSError:
        os.unlink(draft)
        raise


def _trim(folder: Path, files: int, size: int) -> None:
    """Keep the last used, up to so many files and bytes."""
    found = []
    for file in folder.iterdir():
        with contextlib.suppress(OSError):  # Another run may be trimming too.
            info = file.lstat()
            found.append((info.st_mtime_ns, info.st_size, file))
    for _, its_size, file in sorted(found, reverse=True):
        files, size = files - 1, size - its_size
        if files < 0 or size < 0:
            with contextlib.suppress(OSError):
                file.unlink()
