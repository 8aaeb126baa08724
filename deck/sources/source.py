"""A source: every run below one path, kept up to date by re-reading only what changed."""

import os
import threading
import time
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from pathlib import Path

from deck.lexrunner.gate_runs import EvidenceReader, GateRuns
from deck.lexrunner.plain_reader import PlainReader
from deck.lexrunner.run_reader import LexRunnerReader
from deck.model.detail import Detail
from deck.model.diagnostics import DeckError, Diagnostic, error
from deck.model.hosts import HostStatus
from deck.model.runs import Summary, TimelineEntry
from deck.model.sessions import AgentSession
from deck.runs.journal import JOURNAL, SUMMARY, RunDir
from deck.runs.native_reader import NativeReader
from deck.runs.reader import Folder, RunReader, is_run_id
from deck.sessions.reader import SessionReader
from deck.sources.index import RunIndex, open_index
from deck.sources.tracker import RunTracker
from deck.storage import files
from deck.storage.paths import RUNS, WorkspaceDirs, find_workspace, workspace_at

PLAIN_RUNS = (".deck", "runs")
LEXRUNNER_RUNS = (".lexrunner", "runs")
_SAMPLE_SIZE = 200  # entries examined to decide whether a folder contains runs
_FIRST_ROWS = 100
_PROGRESS_SECONDS = 0.2


def source_root(folder: Path) -> Path:
    """Return the root of the source for `folder`: itself, or the workspace that contains it."""
    if _has_own_runs(folder) or workspace_at(folder) or is_folder_of_runs(folder):
        return folder
    dirs = find_workspace(folder)
    return dirs.root if dirs else folder


def is_folder_of_runs(folder: Path) -> bool:
    """Return whether `folder` directly contains runs, going by its path or a sample of entries."""
    if folder.parts[-2:] in (RUNS, PLAIN_RUNS, LEXRUNNER_RUNS):
        # A project may well have a package `deck/runs`; only git's own folder is meant.
        return folder.parts[-2:] != RUNS or os.path.lexists(folder.parent.parent / "HEAD")
    return any(_is_run(folder, name) for name, _ in Folder(folder).listing(_SAMPLE_SIZE))


def workspace_readers(root: Path, dirs: WorkspaceDirs | None) -> list[RunReader]:
    """Return a reader for each layout of runs in a workspace.

    If two layouts use the same run id, the earlier reader's run is shown.
    """
    source = str(root)
    gate_runs = GateRuns(root)
    readers: list[RunReader] = [
        PlainReader(Folder(root, PLAIN_RUNS), source),
        LexRunnerReader(Folder(root, LEXRUNNER_RUNS), source, gate_runs),
        # Last, since the runs must be read first to know which evidence belongs to them.
        EvidenceReader(gate_runs, source),
    ]
    if dirs:
        native = NativeReader(Folder(dirs.common_dir, RUNS), source, not dirs.owned)
        readers.insert(0, native)
    return readers


def folder_readers(folder: Path) -> list[RunReader]:
    """Return the view-only readers for a folder that directly contains runs."""
    place, source = Folder(folder), str(folder)
    return [
        NativeReader(place, source, view_only=True, shared=True),
        PlainReader(place, source, shared=True),
        LexRunnerReader(place, source, GateRuns(folder), shared=True),
    ]


def _has_own_runs(folder: Path) -> bool:
    return os.path.isdir(folder / LEXRUNNER_RUNS[0]) or os.path.isdir(folder.joinpath(*PLAIN_RUNS))


def _is_run(folder: Path, name: str) -> bool:
    """Return whether a folder's entry is a run.

    The content decides, so that a project's unrelated `run.json` does not hide its workspace.
    """
    try:
        if name.endswith(".json"):
            fields = files.read_json(folder, name, limit=1 << 20) or {}
            return fields.get("runId") == name.removesuffix(".json") and "state" in fields
        if fields := files.read_json(folder, name, SUMMARY, limit=1 << 20) or {}:
            return "runId" in fields and "state" in fields
        return b'"run_started"' in (files.read(folder, name, JOURNAL, limit=1 << 20) or b"")
    except DeckError:
        return False


def open_folder(spec: str, *, may_appear: bool = False) -> "Source":
    """Open a workspace, a folder inside one, or a folder of runs. Raises DeckError."""
    try:
        folder = Path(os.path.realpath(os.path.expanduser(spec)))
        if os.path.isdir(folder):
            return Source(source_root(folder))
    except OSError as cause:
        raise files.explain(cause, Path(spec)) from None
    except ValueError:
        raise unknown_source(spec) from None
    if not may_appear:
        raise unknown_source(spec)
    return Source(folder)


class Source:
    """The runs below one path. It is thread-safe, and returns text without sanitising it."""

    def __init__(self, root: Path) -> None:
        self.name = str(root)
        self.dirs: WorkspaceDirs | None = None
        self.loaded = False  # whether a sweep has ended
        self.index: RunIndex | None = None  # of the workspace's own runs; the first sweep opens it
        self._root = root
        self._lock = threading.Lock()  # held for one run at a time, never for a whole sweep
        self._trackers: tuple[RunTracker, ...] = ()
        self._adopted: Folder | None = None
        self._is_folder_of_runs = False
        self._problems: tuple[Diagnostic, ...] = ()
        self._session_reader = SessionReader()
        self._detect_layout()

    @property
    def host(self) -> HostStatus | None:
        """The status of the remote host, or None for a local source."""
        return None

    @property
    def outside_repository(self) -> bool:
        """Whether this is a local folder that is neither in a git repository nor one of runs."""
        is_local = self.host is None and os.path.isabs(self.name)
        return is_local and self.dirs is None and not self._is_folder_of_runs

    def follow(self, on_change: Callable[[set[str]], None]) -> bool:
        """Subscribe to a source that reports its own changes. Return False if it needs watching."""
        return False

    def was_opened(self, run_id: str) -> bool:
        """Return whether a run's files are here. Another host's are copied when it is opened."""
        return True

    def close(self) -> None:
        """Release any connection that the source has open."""

    def adopt(self, place: Folder) -> None:
        """Also track the runs in `place`, a private folder of this user's."""
        with self._lock:
            if self._adopted != place:
                own = self._trackers[:-1] if self._adopted else self._trackers
                self._trackers = (*own, RunTracker(NativeReader(place, self.name, view_only=False)))
                self._adopted = place

    def sweep(self, on_progress: Callable[[set[str]], None] | None = None) -> set[str]:
        """Check every run, and return the ids of those that were added, changed or removed.

        A long sweep also passes them to `on_progress` in batches, the newest runs first.
        """
        changed = self._detect_layout()
        batch = set(changed)
        due = None
        try:
            self._open_index()
            for run_id in self._refresh_all():
                changed.add(run_id)
                batch.add(run_id)
                if on_progress and (time.monotonic() > due if due else len(batch) >= _FIRST_ROWS):
                    on_progress(batch)
                    batch, due = set(), time.monotonic() + _PROGRESS_SECONDS
        finally:
            self.loaded = True
        return changed

    def sweep_without(self, run_ids: Container[str]) -> None:
        """Check every run except `run_ids`. The source does not count as loaded."""
        self._open_index()
        for tracker in self._trackers:
            for run_id in tracker.ids():
                if run_id not in run_ids:
                    self._refresh(tracker, run_id, force=False)

    def save_index(self) -> None:
        """Write the index if it has changed, once the first sweep has ended."""
        for tracker in self._trackers:
            if tracker.index and tracker.index.unsaved and self.loaded:
                tracker.index.save(tracker.summaries.copy())

    def reread(self, run_ids: Iterable[str], *, force: bool = True) -> set[str]:
        """Read the given runs again, and return the ids of those that changed.

        Without `force`, a run whose file stamps are unchanged is skipped.
        """
        return {
            run_id
            for run_id in filter(is_run_id, run_ids)
            for tracker in self._trackers
            if self._refresh(tracker, run_id, force)
        }

    def added_or_removed_ids(self) -> set[str]:
        """Return the ids that appeared or disappeared since the last listing. No run is read."""
        return {run_id for tracker in self._trackers for run_id in tracker.added_or_removed_ids()}

    def summaries(self) -> Mapping[str, Summary]:
        """Return a copy of the summaries, by run id."""
        found: dict[str, Summary] = {}
        for tracker in reversed(self._trackers):
            found.update(tracker.summaries.copy())
        return found

    def refresh_sessions(self) -> None:
        """Read the agents' sessions again. It is cheap enough to call several times a second."""
        self._session_reader.refresh(self.name, self.dirs)

    def sessions(self) -> tuple[AgentSession, ...]:
        """Return the agents' sessions, as of the last refresh."""
        return self._session_reader.sessions

    def problems(self) -> tuple[Diagnostic, ...]:
        """Return the problems of the source and its runs, including duplicate run ids."""
        found = [*self._problems, *self._session_reader.problems]
        trackers = self._trackers
        for at, tracker in enumerate(trackers):
            found += tracker.problems()
            for earlier in trackers[:at] if tracker.summaries else ():
                duplicates = earlier.summaries.copy().keys() & tracker.summaries.copy().keys()
                found += [
                    _duplicate_warning(run_id, earlier, tracker) for run_id in sorted(duplicates)
                ]
        return tuple(dict.fromkeys(found))

    def detail(self, run_id: str) -> Detail:
        """Read a run's detail from disk, with no need for a sweep. Raises DeckError.

        A run that can no longer be read keeps its last summary.
        """
        for tracker in self._trackers_with(run_id):
            try:
                if detail := tracker.reader.detail(run_id):
                    return detail
            except DeckError as cause:
                if (last_good := tracker.summaries.get(run_id)) is None:
                    raise
                return Detail(last_good, timeline=(TimelineEntry(None, "problem", str(cause)),))
        message = f'No run is named "{run_id}".'
        raise error("unknown_run", self.name, message, "`deck status --all` lists the runs.")

    def run_dir(self, run_id: str) -> RunDir | None:
        """Return a run's directory, or None unless it is one of deck's own runs."""
        reader = next((tracker.reader for tracker in self._trackers_with(run_id)), None)
        if isinstance(reader, NativeReader) and reader.owns(run_id):
            return reader.run_dir(run_id)
        return None

    def folders_to_watch(self, limit: int) -> dict[str, str | None]:
        """Map each folder of runs to None, and the latest unfinished runs' folders to their ids."""
        folders: dict[str, str | None] = {}
        for tracker in self._trackers:
            folders.update(tracker.folders_to_watch(limit))
        return folders

    def _trackers_with(self, run_id: str) -> Iterator[RunTracker]:
        if is_run_id(run_id):
            yield from (one for one in self._trackers if one.reader.stamp(run_id) is not None)

    def _refresh_all(self) -> Iterator[str]:
        for tracker in self._trackers:
            for run_id in tracker.ids():
                if self._refresh(tracker, run_id, force=False):
                    yield run_id

    def _open_index(self) -> None:
        """Open the index. Only a sweep calls this, so that reading one run stays cheap."""
        first = self._trackers[0] if self._trackers else None
        if first and isinstance(first.reader, NativeReader) and not first.reader.view_only:
            first.index = first.index or open_index(self.name, first.reader.place.path)
        self.index = first.index if first else None

    def _refresh(self, tracker: RunTracker, run_id: str, force: bool) -> bool:
        with self._lock:
            return tracker.refresh(run_id, force)

    def _detect_layout(self) -> set[str]:
        """Rebuild the trackers if the folder's layout changed, and return the ids they dropped.

        The folder may appear late, or become a repository.
        """
        try:
            dirs = workspace_at(self._root)
            contains_runs = not dirs and (self._is_folder_of_runs or is_folder_of_runs(self._root))
            readers = workspace_readers(self._root, dirs)
        except (DeckError, OSError) as cause:
            failure = cause if isinstance(cause, DeckError) else files.explain(cause, self._root)
            self._problems = failure.diagnostics
            return set()
        self._problems = () if os.path.isdir(self._root) else unknown_source(self.name).diagnostics
        with self._lock:
            if self._trackers and (dirs, contains_runs) == (self.dirs, self._is_folder_of_runs):
                return set()
            dropped = set(self.summaries())
            self.dirs, self._is_folder_of_runs = dirs, contains_runs
            direct: list[RunReader] = folder_readers(self._root) if contains_runs else []
            self._trackers, self._adopted = tuple(map(RunTracker, (*direct, *readers))), None
        return dropped


def unknown_source(spec: str) -> DeckError:
    """Return the error for a path that is missing or is not a folder."""
    message = "This is not a folder." if os.path.lexists(spec) else "There is no such folder."
    return error("unknown_source", spec, message, "Name a workspace or a folder of runs.")


def _duplicate_warning(run_id: str, shown: RunTracker, hidden: RunTracker) -> Diagnostic:
    message = f"A run in {shown.reader.place.path} has the same id, so this one is not shown."
    path = f"{hidden.reader.place.path}/{run_id}"
    return Diagnostic("duplicate_run", path, message, "Rename it.", "warning")
