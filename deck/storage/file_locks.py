"""Locks on files. The OS releases one when its holder dies, so it also shows who is alive."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path


def write_locked(folder: int, name: str, data: bytes) -> int:
    """Replace a file with one that is already locked. The caller closes it. Raises OSError."""
    draft = f".{os.urandom(8).hex()}.tmp"
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        with open(descriptor, "wb", closefd=False) as file:
            file.write(data)
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    except OSError:
        os.close(descriptor)
        with contextlib.suppress(OSError):  # Only cleanup: the first error is raised.
            os.unlink(draft, dir_fd=folder)
        raise
    return descriptor


def is_held(descriptor: int) -> bool:
    """Whether another open file has an exclusive lock on this one."""
    # Shared, so that one reader does not take another for the writer.
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


@contextlib.contextmanager
def file_lock(path: Path | str, *, shared: bool = False, wait: bool = True) -> Iterator[None]:
    """Hold the lock on one of the user's own files. It is not re-entrant. Raises OSError.

    Without `wait`, a lock that is taken raises BlockingIOError.
    """
    mode = (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB)
    with open(path, "ab") as file:
        fcntl.flock(file, mode)
        yield
