"""Every run below one path on another host."""

import contextlib
import re
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TypeVar

from deck.core.diagnostics import DeckError, Diagnostic, error
from deck.core.digests import digest
from deck.core.gates import Content
from deck.core.hosts import FarPath, Host
from deck.core.runs import Detail, Summary
from deck.paths import state_dir
from deck.store.journal import RunDir
from deck.store.native import NativeReader
from deck.store.reader import Place
from deck.store.source import Source
from deck.store.ssh import failures, hearsay, wire
from deck.store.ssh.copier import Copier
from deck.store.ssh.link import link_to
from deck.store.ssh.messages import News, Piece, Report, Repository
from deck.store.ssh.ranges import Ranges
from deck.store.ssh.replica import Replica
from deck.store.workspace import RUNS, Workspace

MAX_RUNS = 200_000
_MAX_PROBLEMS = 200
_PATIENCE_SECONDS = 60.0
_OBJECT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")

T = TypeVar("T")


class FarSource(Source):
    """Its `workspace` is the replica. It is named as the user named it, never by the far side."""

    def __init__(self, where: FarPath) -> None:
        self._replica = Replica(state_dir("replicas", digest(str(where))[:24]))
        self._rows: dict[str, Summary] = {}
        super().__init__(self._replica.root)
        self.name, self.path, self.where = str(where), where.path, where
        self.ref_moves = 0  # counts the news that its refs, or its origin's, have moved
        self.connections = 0
        self._far_problems: tuple[Diagnostic, ...] = ()
        self._resent: set[str] | None = set()  # since the link came up; None once all have been
        self._lapse: Host | None = None
        self._news = threading.Condition()
        self._on_change: Callable[[set[str]], None] = lambda _: None
        self._link = link_to(where.host)
        self._ranges = Ranges(where.host, self._read_range, self._replica.root)
        with self._news:
            self._channel = self._link.join(self)
            self._copier = Copier(self._link, self._channel, self._replica)

    @property
    def host(self) -> Host:
        """A link that is back counts only once it has sent every run again."""
        state = self._link.state
        return state if state.fault else self._lapse or state

    def follow(self, on_change: Callable[[set[str]], None]) -> bool:
        """`on_change` must not block: it is called from the link's thread."""
        with self._news:
            self._on_change = on_change
            if self._rows or self.loaded or self.host.fault:
                on_change(set(self._rows))
        return True

    def close(self) -> None:
        self._on_change = lambda _: None
        self._link.leave(self._channel)
        self._ranges.close()

    def sweep(self, on_progress: Callable[[set[str]], None] | None = None) -> set[str]:
        """Waits until every run has arrived, or the link has failed."""
        with self._news:
            while not (self.loaded or self.host.fault):
                if not self._news.wait(_PATIENCE_SECONDS):
                    fault = failures.unreachable(self.where.host, "It has not listed its runs")
                    self._lapse = Host(self.where.host, fault=fault)
            return set(self._rows)

    def reread(self, run_ids: Iterable[str], *, force: bool = True) -> set[str]:
        for run_id in run_ids:
            self._copier.outdate(run_id)
        return set()

    def summaries(self) -> Mapping[str, Summary]:
        return self._rows.copy()

    def problems(self) -> tuple[Diagnostic, ...]:
        return (*filter(None, (self.host.fault, self._link.noise)), *self._far_problems)

    def was_opened(self, run_id: str) -> bool:
        return self._copier.was_opened(run_id)

    def detail(self, run_id: str) -> Detail:
        if (row := self._row(run_id)) is None:
            if fault := self.host.fault:
                raise DeckError(fault)
            message = f'No run is named "{run_id}".'
            raise error("unknown_run", self.name, message, "`deck status --all` lists the runs.")
        if row.view_only:
            report = self.ask(Report, "report", run=run_id)
            return hearsay.detail_of(report, run_id, self.name, self._ranges.locate)
        if self._copier.open(run_id) and row.needs_check and not row.waiting_on:
            self._on_change({run_id})  # Its row can now be checked.
        self._copier.run_dir(run_id).read()
        detail = NativeReader(Place(self._replica.root, RUNS), self.name, False).detail(run_id)
        assert detail
        artifacts = hearsay.located(self._copier.artifacts.get(run_id, ()), self._ranges.locate)
        summary = replace(detail.summary, stale=bool(self.host.fault))
        return replace(detail, summary=summary, artifacts=artifacts)

    def run_dir(self, run_id: str) -> RunDir | None:
        row = self._row(run_id)
        return None if row is None or row.view_only else self._copier.run_dir(run_id)

    def repository(self) -> Repository:
        """Raises DeckError."""
        said = self.ask(Repository, "repository")
        if not re.fullmatch(r"/[^\x00-\x1f\x7f]*", said.git_dir):
            raise DeckError(failures.garbled(self.where.host, "a path that is not absolute"))
        refs = {name: tip for name, tip in said.refs.items() if _OBJECT.fullmatch(tip)}
        problem = said.origin_problem and self._link.placed(said.origin_problem)
        return replace(said, refs=refs, origin_problem=problem)

    def ask(self, kind: type[T], op: str, **arguments: object) -> T:
        """Raises DeckError."""
        return self._link.ask(kind, self._channel, op, **arguments)

    def hear(self, news: News) -> None:
        rows = {row.run_id: row for row in (hearsay.row_of(e, self.name) for e in news.runs)}
        with self._news:
            if len(self._rows) + len(rows.keys() - self._rows.keys()) > MAX_RUNS:
                raise wire.BadFrameError(f"more than {MAX_RUNS:,} runs")
            self._rows.update(rows)
            gone, changed = self._rows.keys() & set(news.gone), set(rows)
            if self._resent is not None:
                self._resent |= changed
                if news.loaded:
                    gone |= self._rows.keys() - self._resent
                    changed = set(self._rows) if self._lapse else changed
                    self._resent, self._lapse, self.loaded = None, None, True
                    self.connections += 1
                    self._prune(gone)
            for run_id in gone:
                del self._rows[run_id]
            for run_id in changed | gone:
                self._copier.outdate(run_id)
            if news.problems is not None:
                self._far_problems = tuple(map(self._link.placed, news.problems[:_MAX_PROBLEMS]))
            if news.is_workspace or news.problems is not None:
                root = self._replica.root
                self.workspace = Workspace(root, root) if news.is_workspace else None
            self.ref_moves += news.refs_moved or news.loaded
            self._news.notify_all()
        self._on_change(changed | gone)

    def cut_off(self) -> None:
        with self._news:
            was, self._lapse, self._resent = self._lapse, self._link.state, set()
            self.loaded = True  # Nothing more is coming for now.
            self._copier.outdate()
            live = {i: replace(row, stale=True) for i, row in self._rows.items() if not row.stale}
            self._rows.update(live)
            self.ref_moves += was is None
            self._news.notify_all()
        self._on_change(set(live))

    def _row(self, run_id: str) -> Summary | None:
        if run_id not in self._rows:
            self.sweep()
        return self._rows.get(run_id)

    def _prune(self, gone: set[str]) -> None:
        with contextlib.suppress(DeckError):
            self._replica.drop(set(self._replica.run_ids()) - (self._rows.keys() - gone))

    def _read_range(self, far: Content, offset: int) -> Piece:
        return self.ask(Piece, "read", content=far, offset=offset)
