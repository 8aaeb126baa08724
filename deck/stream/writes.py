"""The two ways in which another deck changes a run: new events, and files under evidence/."""

import contextlib
import os
from pathlib import Path
from typing import Any

from deck.core.diagnostics import error
from deck.core.digests import digest
from deck.core.journal import Event
from deck.store import files
from deck.store.journal import RunDir
from deck.store.ssh import messages, wire
from deck.store.ssh.messages import Done
from deck.verify.held import place
from deck.verify.publish import evidence_folder


class Writes:
    def __init__(self) -> None:
        # Held for a verifier on the other side, so its progress is alive only while the link is.
        self._locks: dict[Path, int] = {}

    def append(self, run_dir: RunDir, after: str, events: list[list[Any]]) -> Done:
        with run_dir.editing() as edit:
            if digest(run_dir.read().data) != after:
                message = "The run moved on just as deck wrote to it, so nothing was written."
                raise error("run_moved", run_dir.path, message, "Look again.")
            edit.add(*(Event(kind, fields) for kind, fields in events))
        return Done()

    def put(self, run_dir: RunDir, name: str, data: str | None, held: bool = False) -> Done:
        """With no data, a progress file is removed."""
        path = run_dir.path / "evidence" / name
        if not messages.EVIDENCE_NAME.fullmatch(name) or not (
            data is not None or _is_progress(name)
        ):
            raise error("bad_stream", path, "This is not a file that a verifier writes.")
        before = self._locks.pop(path, None)
        try:
            with evidence_folder(run_dir) as folder:
                if data is None:
                    with contextlib.suppress(FileNotFoundError):
                        os.unlink(name, dir_fd=folder)
                elif held:
                    self._locks[path] = place(folder, name, wire.decode(bytes, data))
                else:
                    os.close(place(folder, name, wire.decode(bytes, data)))
        except OSError as cause:
            raise files.explain(cause, path, writing=True) from None
        finally:
            if before is not None:
                os.close(before)
        return Done()


def _is_progress(name: str) -> bool:
    return name.endswith(".progress")
