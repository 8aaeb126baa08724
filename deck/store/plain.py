"""Reads any tool's `<id>/run.json` that holds at least `runId` and `state`."""

import os
from dataclasses import dataclass, replace

from deck.core import lexrunner_run
from deck.core.diagnostics import Diagnostic
from deck.core.lexrunner import options_in
from deck.core.lexrunner_fields import Fields, objects, text
from deck.core.lexrunner_gates import compare, stated_gates
from deck.core.lexrunner_run import LOGS, Record
from deck.core.runs import Detail, PendingDecision
from deck.core.times import parse_time
from deck.store import records
from deck.store.journal import JOURNAL, SUMMARY
from deck.store.reader import Contents, Place, Row, Stamp, contents_of


@dataclass(frozen=True)
class PlainReader:
    place: Place
    source: str
    shared: bool = False  # the folder may hold other layouts, and things that are no runs

    def roots(self) -> list[str]:
        return [self.place.path]

    def ids(self) -> list[str]:
        return self.place.names()

    def stamp(self, run_id: str) -> tuple[Stamp | None, ...] | None:
        # The folder's own stamp moves when a log or an artifact is added.
        record = self.place.stamp(f"{run_id}/{SUMMARY}")
        if record or os.path.isdir(f"{self.place.path}/{run_id}"):
            return record, self.place.stamp(run_id)
        return None

    def contents(self, run_id: str) -> Contents:
        return contents_of(self.place / run_id)

    def read(self, run_id: str) -> Row | None:
        if found := self._record(run_id):
            return Row(lexrunner_run.summarise(found[0], self.source), found[1])
        return None

    def detail(self, run_id: str) -> Detail | None:
        if not (found := self._record(run_id)):
            return None
        record = found[0]
        stepped, items = compare((), record.log("steps"))
        stated = stated_gates(record.fields)
        return replace(
            lexrunner_run.describe(record, lexrunner_run.summarise(record, self.source)),
            gates=stated or stepped,
            items={} if stated else items,
            artifacts=(self.place / run_id).artifacts(),
        )

    def _record(self, run_id: str) -> tuple[Record, tuple[Diagnostic, ...]] | None:
        folder = self.place / run_id
        fields = records.read_object(folder, SUMMARY)
        if fields is None or (self.shared and "journalSize" in fields and folder.stamp(JOURNAL)):
            return None
        state = records.state_of(fields, f"{folder.path}/{SUMMARY}")
        present = set(folder.names())
        logs, problems = records.read_logs(
            folder, [name for name in LOGS if f"{name}.ndjson" in present]
        )
        stamp = None if parse_time(fields.get("updatedAt")) else folder.stamp(SUMMARY)
        record = Record(
            run_id,
            state,
            fields,
            logs,
            options_in(fields, "nextOptions"),
            _pending(fields),
            parse_time(stamp.modified / 1e9) if stamp else None,
        )
        return record, problems


def _pending(fields: Fields) -> PendingDecision | None:
    for option in objects(fields, "nextOptions"):
        if option.get("requiresLLMDecision") is True:
            prompt = text(option, "prompt") or "What next?"
            return PendingDecision(prompt, options_in(fields, "nextOptions"), inferred=True)
    return None
