"""Writes into a run's evidence/. The run belongs to an agent, so all of this is best effort."""

import contextlib
import os
import time
from collections.abc import Iterator

from deck.core.diagnostics import DeckError
from deck.core.evidence import Evidence
from deck.core.journal import Event
from deck.store import files
from deck.store.journal import OUTBOX, RunDir
from deck.verify.held import place

EVIDENCE = "evidence"


@contextlib.contextmanager
def evidence_folder(run_dir: RunDir) -> Iterator[int]:
    """Raises OSError if the run is gone: a deleted run must stay deleted."""
    if run_dir.replica:  # A courier takes it from here.
        with files.folder(run_dir.root, OUTBOX, run_dir.run_id, create=True) as folder:
            yield folder
        return
    if run_dir.root.stat().st_uid != os.geteuid():
        raise PermissionError("only its owner's processes write a workspace")
    with files.folder(run_dir.root, *run_dir.parts) as run, contextlib.suppress(FileExistsError):
        os.mkdir(EVIDENCE, dir_fd=run)
    with files.folder(run_dir.root, *run_dir.parts, EVIDENCE) as folder:
        yield folder


def publish(run_dir: RunDir, name: str, data: bytes) -> bool:
    """Whether this changed the run."""
    with contextlib.suppress(DeckError):
        if files.read(run_dir.root, *run_dir.parts, EVIDENCE, name, limit=len(data)) == data:
            return False
    with contextlib.suppress(OSError), evidence_folder(run_dir) as folder:
        os.close(place(folder, name, data))
        return True
    return False


def wake_watchers(run_dir: RunDir) -> None:
    publish(run_dir, "changed", f"{time.time_ns()}\n".encode())


def note_result(run_dir: RunDir, evidence: Evidence) -> None:
    fields = evidence.model_dump(include={"gate", "status", "attempt", "tree"})
    with contextlib.suppress(DeckError, OSError):
        run_dir.append(Event("gate_finished", fields))
