"""Reads deck's own run directories, whose truth is the journal."""

import os
from dataclasses import dataclass, replace
from typing import Any

from deck.core.describe import describe, summarise
from deck.core.diagnostics import DeckError
from deck.core.journal import JOURNAL_VERSION, Run
from deck.core.lexrunner_fields import tame, text
from deck.core.runs import FINISHED_STATES, Detail, Summary
from deck.core.times import parse_time
from deck.store import files
from deck.store.journal import JOURNAL, SUMMARY, RunDir
from deck.store.reader import Contents, Place, Row, Stamp, contents_of

_SHORT_JOURNAL = 2048  # Up to here, folding it costs no more than reading the summary.


@dataclass(frozen=True)
class NativeReader:
    place: Place
    source: str
    view_only: bool
    shared: bool = False  # the folder may hold other layouts, and things that are no runs

    def run_dir(self, run_id: str) -> RunDir:
        return RunDir(self.place.root, (*self.place.parts, run_id))

    def owns(self, run_id: str) -> bool:
        """False for another tool's run that happens to keep an `events.ndjson`."""
        fields = self._summary(run_id) if self.shared else {}
        return not fields or "journalSize" in fields

    def roots(self) -> list[str]:
        return [self.place.path]

    def ids(self) -> list[str]:
        return self.place.names()

    def stamp(self, run_id: str) -> tuple[Stamp | None, ...] | None:
        if journal := self.place.stamp(f"{run_id}/{JOURNAL}"):
            return journal, self.place.stamp(f"{run_id}/evidence")
        # A folder that has lost its journal is a problem to show, not a run that was removed.
        lost = not self.shared and os.path.isdir(f"{self.place.path}/{run_id}")
        return (None,) if lost else None

    def contents(self, run_id: str) -> Contents:
        folder = self.place / run_id
        return contents_of(folder / "evidence", folder.path)

    def read(self, run_id: str) -> Row | None:
        if not self.owns(run_id):
            return None
        if run := self._stand_in(run_id):
            return Row(self._summarise(run))
        journal, newer = self.run_dir(run_id).read(), self.run_dir(run_id).newer_summary()
        left = (replace(newer.diagnostic, severity="warning"),) if newer else ()
        return Row(self._summarise(journal.run), journal.problems + left)

    def detail(self, run_id: str) -> Detail | None:
        if not self.owns(run_id):
            return None
        run = self.run_dir(run_id).read().run
        detail = describe(run, self._summarise(run))
        decisions = tuple(replace(one, response=tame(one.response)) for one in detail.decisions)
        return replace(detail, decisions=decisions, artifacts=(self.place / run_id).artifacts())

    def _summarise(self, run: Run) -> Summary:
        summary = summarise(run, self.source, view_only=self.view_only)
        if self.view_only and summary.need in ("merge", "merged"):
            return replace(summary, need="done" if run.finished else "verify")
        return summary

    def _stand_in(self, run_id: str) -> Run | None:
        """The run as its summary tells it, where a wrong summary could hide nothing to act on."""
        journal = self.place.stamp(f"{run_id}/{JOURNAL}")
        if journal is None or journal.size <= _SHORT_JOURNAL:
            return None
        fields = self._summary(run_id)
        if (
            fields.get("version") != JOURNAL_VERSION
            or fields.get("journalSize") != journal.size
            or fields.get("branch", "") is not None
            or text(fields, "state") not in FINISHED_STATES - {"merged"}
        ):
            return None
        return Run(
            run_id,
            fields["state"],
            mode=text(fields, "mode"),
            procedure=text(fields, "procedure"),
            repo=text(fields, "repo"),
            task=text(fields, "task"),
            created_at=parse_time(fields.get("createdAt")),
            updated_at=parse_time(fields.get("updatedAt")),
            archived=fields.get("archived") is True,
        )

    def _summary(self, run_id: str) -> dict[str, Any]:
        try:
            return files.read_json(self.place.root, *self.place.parts, run_id, SUMMARY) or {}
        except DeckError:
            return {}  # It is only a cache.
