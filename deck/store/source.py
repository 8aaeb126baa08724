"""A source: every run below one path, kept up to date by re-reading only what changed."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from deck import pace
from deck.core.diagnostics import DeckError, Diagnostic, error
from deck.core.github.addresses import parse_source
from deck.core.hosts import Host, far_path
from deck.core.runs import Detail, Moment, Summary
from deck.store import files, layouts
from deck.store.index import Index, index_of
from deck.store.journal import RunDir
from deck.store.native import NativeReader
from deck.store.reader import Place, Reader, is_run_id
from deck.store.shadows import empty_clone
from deck.store.tracker import Tracker
from deck.store.workspace import Workspace, require_workspace, workspace_at

_FIRST_ROWS = 100
_PROGRESS_SECONDS = 0.2


def open_source(spec: str, *, may_appear: bool = False) -> "Source":
    """`spec` is a workspace or a folder in one, a folder that holds runs, or a folder of runs.

    Any of these may be on another host. Close the source afterwards.
    """
    if repo := parse_source(spec):
        source = Source(empty_clone(repo))
        source.name = repo.address
        return source
    if not os.path.lexists(spec) and (where := far_path(spec)):
        from deck.store.ssh.source import FarSource

        return FarSource(where)
    try:
        folder = Path(os.path.realpath(os.path.expanduser(spec)))
        if os.path.isdir(folder):
            return Source(layouts.top_of(folder))
    except OSError as cause:
        raise files.explain(cause, Path(spec)) from None
    except ValueError:
        raise _unknown_source(spec) from None
    if not may_appear:
        raise _unknown_source(spec)
    return Source(folder)


class Source:
    """Any thread may call any method. No text is cleaned here."""

    def __init__(self, top: Path) -> None:
        self.name = str(top)
        self.workspace: Workspace | None = None
        self.loaded = False  # whether a sweep has ended
        self.index: Index | None = None  # of the workspace's own runs, from the first sweep on
        self._top = top
        self._lock = threading.Lock()  # held for one run at a time, never for a whole sweep
        self._trackers: tuple[Tracker, ...] = ()
        self._adopted: Place | None = None
        self._is_folder_of_runs = False
        self._problems: tuple[Diagnostic, ...] = ()
        self._look_around()

    @property
    def host(self) -> Host | None:
        """None on this machine."""
        return None

    def follow(self, on_change: Callable[[set[str]], None]) -> bool:
        """False unless the source tells of its own changes, and so needs no watching."""
        return False

    def close(self) -> None:
        """Let go of whatever it holds open."""

    def adopt(self, place: Place) -> None:
        """Hold the runs in a private folder of this user's too."""
        with self._lock:
            if self._adopted != place:
                own = self._trackers[:-1] if self._adopted else self._trackers
                self._trackers = (*own, Tracker(NativeReader(place, self.name, view_only=False)))
                self._adopted = place

    def sweep(self, on_progress: Callable[[set[str]], None] | None = None) -> set[str]:
        """The ids of the runs that were added, changed or removed.

        A long sweep hands them to `on_progress` in batches, the newest runs first.
        """
        changed = self._look_around()
        batch = set(changed)
        due = None
        try:
            self._open_index()
            for run_id in self._changes():
                changed.add(run_id)
                batch.add(run_id)
                if on_progress and (time.monotonic() > due if due else len(batch) >= _FIRST_ROWS):
                    on_progress(batch)
                    batch, due = set(), time.monotonic() + _PROGRESS_SECONDS
        finally:
            self.loaded = True
        return changed

    def save_index(self) -> None:
        for tracker in self._trackers:
            if tracker.index and tracker.index.unsaved and self.loaded:
                tracker.index.save(tracker.summaries.copy())

    def reread(self, run_ids: Iterable[str], *, force: bool = True) -> set[str]:
        """Those of `run_ids` that changed. Without `force`, unchanged stamps are believed."""
        return {
            run_id
            for run_id in filter(is_run_id, run_ids)
            for tracker in self._trackers
            if self._refresh(tracker, run_id, force)
        }

    def newcomers(self) -> set[str]:
        """Names that came or went since they were last looked at, found without a stat of each."""
        return {run_id for tracker in self._trackers for run_id in tracker.newcomers()}

    def summaries(self) -> Mapping[str, Summary]:
        """A snapshot, by run id."""
        found: dict[str, Summary] = {}
        for tracker in reversed(self._trackers):
            found.update(tracker.summaries.copy())
        return found

    def problems(self) -> tuple[Diagnostic, ...]:
        found = list(self._problems)
        trackers = self._trackers
        for at, tracker in enumerate(trackers):
            found += tracker.problems()
            for earlier in trackers[:at] if tracker.summaries else ():
                twice = earlier.summaries.copy().keys() & tracker.summaries.copy().keys()
                found += [_duplicate(run_id, earlier, tracker) for run_id in sorted(twice)]
        return tuple(dict.fromkeys(found))

    def detail(self, run_id: str) -> Detail:
        """Read afresh; needs no sweep. A run that can no longer be read keeps its last summary."""
        for tracker in self._holders(run_id):
            try:
                if detail := tracker.reader.detail(run_id):
                    return detail
            except DeckError as cause:
                if (last_good := tracker.summaries.get(run_id)) is None:
                    raise
                return Detail(last_good, timeline=(Moment(None, "problem", str(cause)),))
        message = f'No run is named "{run_id}".'
        raise error("unknown_run", self.name, message, "`deck status --all` lists the runs.")

    def run_dir(self, run_id: str) -> RunDir | None:
        """None unless it is one of deck's own runs."""
        reader = next((tracker.reader for tracker in self._holders(run_id)), None)
        if isinstance(reader, NativeReader) and reader.owns(run_id):
            return reader.run_dir(run_id)
        return None

    def folders_to_watch(self, limit: int) -> dict[str, str | None]:
        """Each folder of runs (None), and the folders of the latest unfinished runs (their id)."""
        folders: dict[str, str | None] = {}
        for tracker in self._trackers:
            folders.update(tracker.folders_to_watch(limit))
        return folders

    def _holders(self, run_id: str) -> Iterator[Tracker]:
        if is_run_id(run_id):
            yield from (one for one in self._trackers if one.reader.stamp(run_id) is not None)

    def _changes(self) -> Iterator[str]:
        for tracker in self._trackers:
            for run_id in tracker.ids():
                pace.give_way()
                if self._refresh(tracker, run_id, force=False):
                    yield run_id

    def _open_index(self) -> None:
        """Not before a sweep: reading one run must not cost reading the index."""
        first = self._trackers[0] if self._trackers else None
        if first and isinstance(first.reader, NativeReader) and not first.reader.view_only:
            first.index = first.index or index_of(self.name, first.reader.place.path)
        self.index = first.index if first else None

    def _refresh(self, tracker: Tracker, run_id: str, force: bool) -> bool:
        with self._lock:
            return tracker.refresh(run_id, force)

    def _look_around(self) -> set[str]:
        """Follow the folder as it appears or becomes a repository. Gives the ids that are gone."""
        try:
            workspace = workspace_at(self._top)
            of_runs = not workspace and (
                self._is_folder_of_runs or layouts.is_folder_of_runs(self._top)
            )
            readers = layouts.workspace_readers(self._top, workspace)
        except (DeckError, OSError) as cause:
            failure = cause if isinstance(cause, DeckError) else files.explain(cause, self._top)
            self._problems = failure.diagnostics
            return set()
        self._problems = () if os.path.isdir(self._top) else _unknown_source(self.name).diagnostics
        with self._lock:
            if self._trackers and (workspace, of_runs) == (self.workspace, self._is_folder_of_runs):
                return set()
            gone = set(self.summaries())
            self.workspace, self._is_folder_of_runs = workspace, of_runs
            more: list[Reader] = layouts.folder_readers(self._top) if of_runs else []
            self._trackers, self._adopted = tuple(map(Tracker, (*more, *readers))), None
        return gone


def _unknown_source(spec: str) -> DeckError:
    message = "This is not a folder." if os.path.lexists(spec) else "There is no such folder."
    return error("unknown_source", spec, message, "Name a workspace or a folder of runs.")


def _duplicate(run_id: str, shown: Tracker, hidden: Tracker) -> Diagnostic:
    message = f"A run in {shown.reader.place.path} has the same id, so this one is not shown."
    path = f"{hidden.reader.place.path}/{run_id}"
    return Diagnostic("duplicate_run", path, message, "Rename it.", "warning")


def workspace_named(spec: str | None) -> Workspace:
    """`github:OWNER/REPO`, a folder in a workspace, or by default the current one."""
    if spec and (repo := parse_source(spec)):
        return require_workspace(empty_clone(repo))
    if spec and not os.path.isdir(os.path.expanduser(spec)):
        raise _unknown_source(spec)
    return require_workspace(Path(os.path.expanduser(spec or ".")))
