"""Indexes a workspace's requests that have not been approved, with the heads that each has had."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from deck.forge.commit_verifier import run_trailer
from deck.forge.project import Project
from deck.forge.protocol import ForgeSnapshot
from deck.git.mirror import is_hash
from deck.model.diagnostics import DeckError
from deck.model.events import MergeRequest, Run
from deck.model.merge import Candidate
from deck.runs.journal import JOURNAL, RunDir
from deck.runs.reader import Folder
from deck.sources.index import open_index
from deck.sources.source import Source
from deck.stacks.rules import Hold, RequestFacts
from deck.storage import files
from deck.storage.files import FileStamp, file_stamp
from deck.storage.paths import RUNS
from deck.storage.user_state import StateFile


class IndexedRequest(NamedTuple):
    """The part of a request's journal that decides whether the request must be assessed."""

    run_dir: RunDir
    stamp: FileStamp | None  # of the journal, taken before it was read
    request: MergeRequest
    asked_at: float
    heads: frozenset[str]  # those that were asked for or sent back
    finished: bool
    is_umbrella: bool


def requested_heads(run: Run) -> frozenset[str]:
    """Return the commits at which a run asked for its merge or was sent back."""
    named = (e.text("head") or "" for e in run.events if e.type in ("merge_requested", "sent_back"))
    return frozenset(filter(is_hash, named))


def first_asked_at(run: Run) -> float:
    """Return the time of the run's first merge request, or 0."""
    return next((event.at or 0 for event in run.events if event.type == "merge_requested"), 0)


class RequestIndex:
    """A source's unapproved requests, by run id. It is not thread-safe.

    A journal is read again only when it has changed. The source's trackers are not used, since
    refreshing one would hide the change from the watcher.
    """

    def __init__(self, source: Source, project: Project) -> None:
        self._source, self._project = source, project
        self.requests: dict[str, IndexedRequest] = {}
        self._stamps: dict[str, FileStamp | None] = {}

    def scan(self, forge: ForgeSnapshot) -> None:
        """Look for new, changed, landed and deleted requests. Raises DeckError."""
        present = set()
        for run_dir in self._possible_requests(forge):
            present.add(run_dir.run_id)
            self.update(run_dir)
        for run_id in self._stamps.keys() - present:
            del self._stamps[run_id]
            self.requests.pop(run_id, None)

    def update_open(self) -> None:
        """Read the unfinished requests whose journals have changed."""
        for each in [each for each in self.requests.values() if not each.finished]:
            self.update(each.run_dir)

    def update(self, run_dir: RunDir) -> None:
        """Read one run if it has changed. One that cannot be read keeps its last entry."""
        run_id = run_dir.run_id
        with contextlib.suppress(DeckError):
            if run_dir.replica:
                self._source.run_dir(run_id)  # This brings the copy up to date.
            stamp = file_stamp(run_dir.path / JOURNAL)
            if stamp is None:
                self.requests.pop(run_id, None)
            elif stamp != self._stamps.get(run_id) or stamp.unsettled:
                # Most runs never ask for a merge, and searching costs far less than parsing.
                data = files.read(run_dir.root, *run_dir.parts, JOURNAL) or b""
                if b"merge_requested" in data and (found := _read_request(run_dir, stamp)):
                    self.requests[run_id] = found
            self._stamps[run_id] = stamp

    def _possible_requests(self, forge: ForgeSnapshot) -> Iterator[RunDir]:
        """Yield the runs that may be unapproved requests."""
        source, landed = self._source, forge.audit.by_run
        if source.host:
            source.sweep()
            for run_id, row in source.summaries().items():
                # Each run must be copied to be read, and finished ones are many.
                relevant = row.waiting_on or run_id in self.requests or source.was_opened(run_id)
                if row.is_request and relevant and run_trailer(run_id) not in landed:
                    with contextlib.suppress(DeckError):
                        yield from filter(None, [source.run_dir(run_id)])
        else:
            place = Folder(self._project.dirs.common_dir, RUNS)
            index = source.index or open_index(source.name, place.path)
            for run_id in place.names():
                if run_id in landed:
                    continue
                known = index.get(run_id) if index else None
                if (
                    known is None
                    or known.journal_summary.is_request
                    or known.journal_summary.waiting_on
                ):
                    yield RunDir(place.root, (*place.parts, run_id))
        if pulls := forge.backend.pulls:
            place = pulls.runs_folder
            for run_id in place.names():
                if forge.approval_of(run_id) is None:
                    yield RunDir(place.root, (*place.parts, run_id))


def _read_request(run_dir: RunDir, stamp: FileStamp) -> IndexedRequest | None:
    run = run_dir.read().run
    if run.request is None:
        return None
    heads, weaves = requested_heads(run), any(e.type == "weave_started" for e in run.events)
    asked_at = first_asked_at(run)
    return IndexedRequest(run_dir, stamp, run.request, asked_at, heads, run.finished, weaves)


def record_hold(
    subject: str, run_id: str, asked_at: float, candidate: Candidate, hold: Hold
) -> None:
    """Add `hold` to the record of the workspace `subject`. Raises DeckError."""
    with StateFile("holds", subject).editing() as record:
        run = record.setdefault("runs", {}).setdefault(run_id, {"holds": []})
        run.update(branch=candidate.branch, target=candidate.target, askedAt=asked_at)
        run["holds"].append({"reason": hold.reason, "head": hold.head, "detail": hold.detail})


def recorded_holds(subject: str) -> dict[str, RequestFacts]:
    """Return the recorded requests by run id. Raises DeckError."""
    return {
        run_id: RequestFacts(
            run_id,
            run["branch"],
            run["target"],
            run["askedAt"],
            heads=frozenset(each["head"] for each in run["holds"]),
            holds=tuple(
                Hold(each["reason"], each["head"], each["detail"], each["reason"] != "sent_back")
                for each in run["holds"]
            ),
        )
        for run_id, run in StateFile("holds", subject).read().get("runs", {}).items()
    }
