"""Reads and writes one run's directory. A locked, fsynced journal append is the commit point."""

import contextlib
import fcntl
import json
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from deck.model.diagnostics import DeckError, Diagnostic, error
from deck.model.events import JOURNAL_VERSION, Event, Run, apply, fold, parse_event
from deck.model.gates import ContentRef
from deck.model.times import to_iso
from deck.storage import files
from deck.storage.files import newer_file

JOURNAL = "events.ndjson"
SUMMARY = "run.json"
# In a replica: the suffix that marks a progress file as locked, and the folder of files to upload.
ALIVE, OUTBOX = ".alive", "outbox"
_LOCK_SECONDS = 10


class Journal(NamedTuple):
    """One read of a journal: the run that it folds to, its bytes, and any bad lines."""

    run: Run
    data: bytes  # the whole lines that were read
    problems: tuple[Diagnostic, ...] = ()


@dataclass(frozen=True)
class RunDir:
    """The location of one run's directory, and access to its journal."""

    root: Path  # no link is followed below this
    parts: tuple[str, ...]
    replica: bool = False  # a copy of a run on another host

    @property
    def run_id(self) -> str:
        return self.parts[-1]

    @property
    def path(self) -> Path:
        return self.root.joinpath(*self.parts)

    def sibling(self, run_id: str) -> "RunDir":
        """Return the directory of another run in the same folder."""
        return replace(self, parts=(*self.parts[:-1], run_id))

    def content(self, *parts: str) -> ContentRef:
        """Return a reference to a file in this run's directory."""
        return ContentRef(self.root, (*self.parts, *parts))

    def read(self) -> Journal:
        """Read and fold the journal, ignoring an unfinished last line. Raises DeckError."""
        data = files.read(self.root, *self.parts, JOURNAL)
        if data is None:
            raise self._unknown_run()
        return self._parse(data)

    def start(self, *events: Event) -> Run:
        """Make the directory with its first events, so that no reader sees it half made."""
        draft = RunDir(self.root, (*self.parts[:-1], f".{self.run_id}"))
        stamped = [replace(event, at=event.at or time.time()) for event in events]
        data = b"".join(map(_line, stamped))
        run = fold(self.run_id, stamped)
        files.replace(self.root, *draft.parts, JOURNAL, data=data)
        draft._write_summary(run, len(data))
        try:
            for name in ("evidence", "artifacts"):
                with files.folder(self.root, *draft.parts, name, create=True):
                    pass
            with files.folder(self.root, *self.parts[:-1]) as runs:
                os.rename(draft.run_id, self.run_id, src_dir_fd=runs, dst_dir_fd=runs)
                os.fsync(runs)
        except OSError as cause:
            raise files.explain(cause, self.path, writing=True) from None
        return run

    def append(self, *events: Event) -> Run:
        with self.editing() as edit:
            edit.add(*events)
        return edit.run

    @contextlib.contextmanager
    def editing(self) -> Iterator["JournalEdit"]:
        """Read, decide and append under one lock. Nothing is written if the block raises."""
        if self.replica:
            raise error("view_only", self.path, "This is a copy, and only its host writes the run.")
        with self._locked() as descriptor:
            before = files.read(self.root, *self.parts, JOURNAL) or b""
            edit = JournalEdit(self._parse(before).run, [])
            yield edit
            data = b""
            if edit.added:
                # A writer that died mid-line must not corrupt the next event.
                separator = b"" if before.endswith(b"\n") else b"\n"
                data = separator + b"".join(map(_line, edit.added))
                self._write(descriptor, data, len(before))
            # The rest can be rebuilt from the journal, so a failure here loses nothing.
            with contextlib.suppress(DeckError):
                if edit.added or edit.rebuild:
                    self._write_summary(edit.run, len(before) + len(data))
                if edit.rebuild:
                    edit.rebuild()

    @contextlib.contextmanager
    def _locked(self) -> Iterator[int]:
        try:
            descriptor = files.open_regular(
                self.root, *self.parts, JOURNAL, flags=os.O_WRONLY | os.O_APPEND
            )
        except FileNotFoundError:
            raise self._unknown_run() from None
        except OSError as cause:
            raise files.explain(cause, self.path / JOURNAL, writing=True) from None
        try:
            lock(descriptor, self.path / JOURNAL)
            yield descriptor
        finally:
            os.close(descriptor)

    def _write(self, descriptor: int, data: bytes, size_before: int) -> None:
        try:
            while data:
                data = data[os.write(descriptor, data) :]
            os.fsync(descriptor)
        except OSError as cause:
            with contextlib.suppress(OSError):
                os.ftruncate(descriptor, size_before)
            raise files.explain(cause, self.path / JOURNAL, writing=True) from None

    def _parse(self, data: bytes) -> Journal:
        path = self.path / JOURNAL
        data = data[: data.rfind(b"\n") + 1]
        try:
            lines = enumerate(data.split(b"\n"), start=1)
            events = {number: parse_event(line) for number, line in lines if line.strip()}
        except ValueError as cause:
            message = f"This is format version {cause}, and this deck reads {JOURNAL_VERSION}."
            raise error("newer_version", path, message, "Upgrade deck.") from None
        run = fold(self.run_id, filter(None, events.values()))
        if not run.events or run.events[0].type != "run_started":
            message = "The journal does not begin with a run_started event."
            raise error("bad_journal", path, message, "Restore it, or remove the run's folder.")
        bad = [number for number, event in events.items() if event is None]
        message = "This line is not an event, so it was skipped."
        problems = [
            Diagnostic("bad_line", str(path), message, severity="warning", line=number)
            for number in bad[:1]
        ]
        return Journal(run, data, tuple(problems))

    def newer_summary(self) -> DeckError | None:
        """Return an error if a newer deck wrote `run.json`."""
        return newer_file(self.root, *self.parts, SUMMARY, known=JOURNAL_VERSION)

    def _write_summary(self, run: Run, journal_size: int) -> None:
        if self.newer_summary():
            return
        summary = {
            "version": JOURNAL_VERSION,
            "runId": run.run_id,
            "mode": run.mode,
            "procedure": run.procedure,
            "repo": run.repo,
            "task": run.task,
            "state": run.state,
            "createdAt": run.created_at and to_iso(run.created_at),
            "updatedAt": run.updated_at and to_iso(run.updated_at),
            "archived": run.archived,
            "branch": run.request and run.request.branch,
            "target": run.request and run.request.target,
            "journalSize": journal_size,
        }
        files.replace_json(self.root, *self.parts, SUMMARY, value=summary, durable=False)

    def _unknown_run(self) -> DeckError:
        message = "There is no such run, or its journal was deleted."
        return error("unknown_run", self.path, message, "`deck status --all` lists the runs.")


@dataclass
class JournalEdit:
    """The events to append in one `RunDir.editing` block, and the run with them applied."""

    run: Run
    added: list[Event]
    rebuild: Callable[[], None] | None = None  # called after the commit, still under the lock

    def add(self, *events: Event) -> None:
        for event in events:
            self.added.append(replace(event, at=time.time()))
            apply(self.run, self.added[-1])


def lock(descriptor: int, path: Path, seconds: float = _LOCK_SECONDS) -> None:
    """Lock an open file. Raises DeckError after a timeout: an agent could hold it for ever."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                message = f"Another process has kept it locked for {seconds:g} seconds."
                raise error("locked", path, message, "Stop that process, or try again.") from None
            time.sleep(0.005)


@contextlib.contextmanager
def holding_lock(top: Path, *parts: str) -> Iterator[None]:
    """Hold a lock file in a workspace. Raises DeckError after a timeout."""
    try:
        descriptor = files.open_regular(top, *parts, flags=os.O_RDWR | os.O_CREAT)
    except OSError as cause:
        raise files.explain(cause, top.joinpath(*parts), writing=True) from None
    try:
        lock(descriptor, top.joinpath(*parts), seconds=60)
        yield
    finally:
        os.close(descriptor)


def _line(event: Event) -> bytes:
    head = {"version": JOURNAL_VERSION, "at": to_iso(event.at or 0), "type": event.type}
    return json.dumps({**head, **event.fields}, separators=(",", ":")).encode() + b"\n"
