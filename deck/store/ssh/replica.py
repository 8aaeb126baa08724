"""A private copy of a far run's journal and evidence, on which every check runs unchanged."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from deck.core.diagnostics import DeckError, Diagnostic, error
from deck.core.digests import digest
from deck.core.journal import Event, Run
from deck.store import files
from deck.store.journal import ALIVE, JOURNAL, Edit, Journal, RunDir, holding
from deck.store.ssh import messages, wire
from deck.store.ssh.messages import Copy
from deck.store.workspace import RUNS

_MAX_RUN_BYTES = 256 << 20
_MAX_ROUNDS = 2 * _MAX_RUN_BYTES // messages.PIECE_BYTES
_APPEND_TRIES = 5

# Takes the size and digest of each file in hand.
AskCopy = Callable[[dict[str, tuple[int, str]]], Copy]


class Origin(Protocol):
    """Where a replica's runs really are."""

    def run_dir(self, run_id: str) -> RunDir: ...

    def bring(self, run_id: str, *, afresh: bool = False) -> None: ...

    def append(self, run_id: str, after: str, events: list[Event]) -> None: ...


@dataclass(frozen=True)
class ReplicaDir(RunDir):
    origin: Origin = field(compare=False, kw_only=True)
    trouble: Diagnostic | None = field(default=None, compare=False)  # why it could not be copied

    def read(self) -> Journal:
        if self.trouble:
            raise DeckError(self.trouble)
        return super().read()

    def sibling(self, run_id: str) -> RunDir:
        return self.origin.run_dir(run_id) if wire.is_name(run_id) else super().sibling(run_id)

    def append(self, *events: Event) -> Run:
        """These depend on nothing before them, so losing a race only means another try."""
        for _ in range(_APPEND_TRIES - 1):
            try:
                return super().append(*events)
            except DeckError as cause:
                if cause.diagnostic.code != "run_moved":
                    raise
        return super().append(*events)

    @contextlib.contextmanager
    def editing(self) -> Iterator[Edit]:
        """The far side appends only if its journal is still the one that was read."""
        self.origin.bring(self.run_id, afresh=True)
        journal = super().read()
        edit = Edit(journal.run, [])
        yield edit
        if edit.added:
            self.origin.append(self.run_id, digest(journal.data), edit.added)


class Replica:
    def __init__(self, root: Path) -> None:
        self.root = root

    def holds(self, run_id: str) -> bool:
        return os.path.exists(self.root.joinpath(*RUNS, run_id, JOURNAL))

    def locked(self) -> contextlib.AbstractContextManager[None]:
        """Of two decks, the slower must not put back an older journal: it would be a rewrite."""
        return holding(self.root, "lock")

    def update(self, run_id: str, ask: AskCopy, *, logs: bool) -> Copy:
        """Hold the lock. Nothing is written unless all has arrived. Raises DeckError."""
        folder = (*RUNS, run_id)
        kept = files.names(self.root, *folder, "evidence")
        have = {
            name: files.read(self.root, *_place(folder, name)) or b""
            for name in (JOURNAL, *filter(messages.EVIDENCE_NAME.fullmatch, kept))
            if logs or not name.endswith(".log")
        }
        copy, changed = _gather(run_id, have, ask)
        if JOURNAL not in copy.names:
            self.drop([run_id])
            return copy
        marks = {
            f"{name}{ALIVE}" for name in copy.alive[:100] if messages.HELD_NAME.fullmatch(name)
        }
        # In the order of a verifier's own writes, so that a reader never sees a gate go missing.
        for name in (*marks.difference(kept), *sorted(changed, key=_rank)):
            files.replace(self.root, *_place(folder, name), data=have.get(name, b""), durable=False)
        old_marks = [name for name in kept if name.endswith(ALIVE) and name not in marks]
        for name in (*(have.keys() - set(copy.names)), *old_marks):
            self.root.joinpath(*_place(folder, name)).unlink(missing_ok=True)
        return copy

    def run_ids(self) -> list[str]:
        return files.names(self.root, *RUNS)

    def drop(self, run_ids: Iterable[str]) -> None:
        for run_id in run_ids:
            shutil.rmtree(self.root.joinpath(*RUNS, run_id), ignore_errors=True)


def _gather(run_id: str, have: dict[str, bytes], ask: AskCopy) -> tuple[Copy, set[str]]:
    """Brings `have` up to date, and gives the last reply and the names that changed."""
    changed: set[str] = set()
    for _ in range(_MAX_ROUNDS):
        copy = ask({name: (len(data), digest(data)) for name, data in have.items()})
        names = set(copy.names)
        if not (all(map(_is_allowed, names)) and copy.pieces.keys() <= names):
            raise error("bad_stream", run_id, "The host named a file that no run holds.")
        for name, piece in copy.pieces.items():
            have[name] = have.get(name, b"")[: max(piece.offset, 0)] + piece.data
            changed.add(name)
        if (
            len(have) > 2 * messages.MAX_EVIDENCE_FILES
            or sum(map(len, have.values())) > _MAX_RUN_BYTES
        ):
            break
        if not copy.more:
            return copy, changed & names
    raise error("too_big", run_id, "This run's journal and evidence are too large to copy.")


def _is_allowed(name: str) -> bool:
    return name == JOURNAL or (wire.is_name(name) and bool(messages.EVIDENCE_NAME.fullmatch(name)))


def _place(folder: tuple[str, ...], name: str) -> tuple[str, ...]:
    return (*folder, name) if name == JOURNAL else (*folder, "evidence", name)


def _rank(name: str) -> int:
    return ("log", "json", "progress", "ndjson").index(name.rpartition(".")[2])
