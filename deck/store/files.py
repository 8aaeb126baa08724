"""Reads and writes below a folder that an agent controls.

Each step down is opened without following links, and only regular files are read, so that a link
cannot lead out and a pipe or device cannot block.
"""

import contextlib
import errno
import io
import json
import os
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from deck import pace
from deck.core.diagnostics import DeckError, Diagnostic, error
from deck.core.gates import Content

MAX_BYTES = 64 << 20
_SAFE = os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY | os.O_CLOEXEC


@dataclass(frozen=True)
class Arriving(Content):
    """A local file that fills from another host for as long as it is opened again and again."""

    far: str = field(kw_only=True)
    want: Callable[[], None] = field(compare=False, kw_only=True)

    @property
    def place(self) -> str:
        return self.far


@contextlib.contextmanager
def folder(root: Path, *parts: str, create: bool = False) -> Iterator[int]:
    """A descriptor of `root/parts`. `root` itself may be reached through links. Raises OSError."""
    pace.give_way()
    held = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for part in parts:
            _check_name(part)
            if create:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(part, dir_fd=held)
            inner = os.open(part, os.O_RDONLY | os.O_DIRECTORY | _SAFE, dir_fd=held)
            os.close(held)
            held = inner
        yield held
    finally:
        os.close(held)


def open_regular(root: Path, *parts: str, flags: int = os.O_RDONLY) -> int:
    """A descriptor of a regular file, which the caller closes. Raises OSError."""
    _check_name(parts[-1])
    with folder(root, *parts[:-1], create=bool(flags & os.O_CREAT)) as parent:
        opened = os.open(parts[-1], flags | _SAFE, 0o666, dir_fd=parent)
    if not stat.S_ISREG(os.fstat(opened).st_mode):
        os.close(opened)
        raise OSError(errno.ENXIO, "not a regular file")
    return opened


def read(root: Path, *parts: str, limit: int = MAX_BYTES) -> bytes | None:
    """A file's bytes, or None if there is no such file. Raises DeckError."""
    try:
        with open(open_regular(root, *parts), "rb") as file:
            size = os.fstat(file.fileno()).st_size
            data = file.read(size) if size <= limit else None
    except FileNotFoundError:
        return None
    except OSError as cause:
        raise explain(cause, root.joinpath(*parts)) from None
    if data is None:
        message = f"The file is larger than {limit:,} bytes."
        raise error("too_big", root.joinpath(*parts), message, "Make it smaller.")
    return data


def read_json(root: Path, *parts: str, limit: int = MAX_BYTES) -> dict[str, Any] | None:
    """A JSON object, or None if there is no such file. Raises DeckError."""
    if (data := read(root, *parts, limit=limit)) is None:
        return None

    # These bring YAML with them, which the first frame can do without.
    from deck.core.json_object import json_object
    from deck.lock.document import DocumentError

    try:
        return json_object(data)
    except DocumentError as cause:
        path = str(root.joinpath(*parts))
        found = Diagnostic(cause.code, path, cause.message, cause.suggestion, line=cause.line)
        raise DeckError(found) from None


def names(root: Path, *parts: str) -> list[str]:
    """What a folder holds, sorted; nothing if there is no such folder. Raises DeckError."""
    try:
        with folder(root, *parts) as held:
            return sorted(os.listdir(held))
    except FileNotFoundError:
        return []
    except OSError as cause:
        raise explain(cause, root.joinpath(*parts)) from None


def open_content(content: Content) -> BinaryIO:
    """A log or an artifact, open for reading and seeking. Raises DeckError."""
    if content.root is None:
        return io.BytesIO((content.text or "").encode(errors="backslashreplace"))
    if isinstance(content, Arriving):
        content.want()
    try:
        return open(open_regular(content.root, *content.parts), "rb")
    except OSError as cause:
        raise explain(cause, content.root.joinpath(*content.parts)) from None


def replace(
    root: Path, *parts: str, data: bytes, durable: bool = True, mode: int | None = None
) -> None:
    """Write a whole file, so that a reader sees all of the old or all of the new."""
    draft = f".{os.urandom(8).hex()}.tmp"
    try:
        _check_name(parts[-1])
        with folder(root, *parts[:-1], create=True) as parent:
            try:
                made = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=parent)
                with open(made, "wb") as file:
                    if mode is not None:
                        os.fchmod(made, mode)
                    file.write(data)
                    file.flush()
                    if durable:
                        os.fsync(made)
                os.replace(draft, parts[-1], src_dir_fd=parent, dst_dir_fd=parent)
            finally:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=parent)
    except OSError as cause:
        raise explain(cause, root.joinpath(*parts), writing=True) from None


def replace_json(root: Path, *parts: str, value: object, durable: bool = True) -> None:
    replace(root, *parts, data=json.dumps(value, indent=2).encode() + b"\n", durable=durable)


def explain(cause: OSError, path: Path, *, writing: bool = False) -> DeckError:
    if cause.errno in (errno.ELOOP, errno.ENOTDIR, errno.ENXIO, errno.EISDIR, errno.EOPNOTSUPP):
        message = "A link, pipe or other special file stands where a plain file or folder should."
        return error("not_a_file", path, message, "Remove it.")
    if cause.errno in (errno.ENOSPC, errno.EDQUOT):
        return error("disk_full", path, "The disk is full.", "Free some space and try again.")
    code, verb = ("unwritable", "written") if writing else ("unreadable", "read")
    message = f"It cannot be {verb}: {cause.strerror or cause}."
    return error(code, path, message, "Check that it exists, and its permissions.")


def _check_name(part: str) -> None:
    if part in ("", ".", "..") or "/" in part or "\0" in part:
        raise FileNotFoundError(errno.ENOENT, "not a file name")
