"""Reads LexRunner's run records: `<id>.json`, and the logs in the folder beside it.

Its index is ignored, because a decision changes a run's state without refreshing the index.
"""

from dataclasses import replace

from deck.core import lexrunner, lexrunner_run
from deck.core.diagnostics import DeckError, Diagnostic
from deck.core.gates import Content
from deck.core.lexrunner_fields import text
from deck.core.lexrunner_gates import GateRun, compare, linked_gate_runs
from deck.core.lexrunner_run import LOGS, Record
from deck.core.runs import FINISHED_STATES, Artifact, Detail, Moment
from deck.core.times import parse_time
from deck.store import records
from deck.store.lexrunner.gate_runs import GateRuns
from deck.store.lexrunner.manifest import read_gate_run, read_manifest, stamp_gate_run
from deck.store.lexrunner.procedures import Procedures
from deck.store.reader import ULID, Contents, Place, Row, Stamp, contents_of

_SUMMARY_LOGS = LOGS[:3]


class LexRunnerReader:
    def __init__(
        self, place: Place, source: str, gate_runs: GateRuns, *, shared: bool = False
    ) -> None:
        """A `shared` folder may hold JSON files that are no runs."""
        self.place = place
        self._source = source
        self._gate_runs = gate_runs
        self._shared = shared
        self._procedures = Procedures(gate_runs.top)
        self._procedure_of: dict[str, str] = {}

    def roots(self) -> list[str]:
        return [self.place.path]

    def ids(self) -> list[str]:
        return [name[:-5] for name in self.place.names() if name.endswith(".json")]

    def stamp(self, run_id: str) -> tuple[Stamp | None, ...] | None:
        if run_id == "index" or not (state := self.place.stamp(f"{run_id}.json")):
            self._gate_runs.link(run_id, frozenset())
            self._procedure_of.pop(run_id, None)
            return None
        return state, *(self.place.stamp(f"{run_id}/{name}.ndjson") for name in _SUMMARY_LOGS)

    def contents(self, run_id: str) -> Contents:
        own = contents_of(self.place / run_id)
        evidence = [stamp_gate_run(place) for place in self._evidence_of(run_id)]
        procedure = self._procedures.stamp(self._procedure_of.get(run_id, ""))
        return Contents(hash((own.stamp, *evidence, procedure)), own.folders)

    def read(self, run_id: str) -> Row | None:
        if not (found := self._record(run_id, _SUMMARY_LOGS)):
            return None
        record, problems = found
        self._gate_runs.link(run_id, linked_gate_runs(record.log("steps")))
        summary = lexrunner_run.summarise(record, self._source)
        # A finished run's evidence is not watched, so only its detail can tell of a bad manifest.
        for place in self._evidence_of(run_id) if summary.waiting_on else ():
            try:
                read_manifest(place)
            except DeckError as cause:
                problems += cause.diagnostics
        return Row(summary, problems)

    def detail(self, run_id: str) -> Detail | None:
        if not (found := self._record(run_id, LOGS)):
            return None
        record, problems = found
        artifacts = [*self._state_file(run_id), *(self.place / run_id).artifacts()]
        gate_runs: list[GateRun] = []
        for name in sorted(linked_gate_runs(record.log("steps"))):
            if place := self._gate_runs.find(name):
                artifacts += place.artifacts(f"{name}/")
                try:
                    gate_runs += filter(None, [read_gate_run(place)])
                except DeckError as cause:
                    problems += cause.diagnostics
        gates, items = compare(gate_runs, record.log("steps"))
        detail = lexrunner_run.describe(record, lexrunner_run.summarise(record, self._source))
        timeline = (*detail.timeline, *(Moment(None, "problem", str(one)) for one in problems))
        return replace(
            detail, gates=gates, items=items, timeline=timeline, artifacts=tuple(artifacts)
        )

    def _evidence_of(self, run_id: str) -> list[Place]:
        names = sorted(self._gate_runs.links_of(run_id))
        return [place for name in names if (place := self._gate_runs.find(name))]

    def _state_file(self, run_id: str) -> list[Artifact]:
        name = f"{run_id}.json"
        content = Content(self.place.root, (*self.place.parts, name))
        return [Artifact(name, stamp.size, content)] if (stamp := self.place.stamp(name)) else []

    def _record(
        self, run_id: str, log_names: tuple[str, ...]
    ) -> tuple[Record, tuple[Diagnostic, ...]] | None:
        name = f"{run_id}.json"
        try:
            if (fields := records.read_object(self.place, name)) is None:
                return None
            state = records.state_of(fields, f"{self.place.path}/{name}")
        except DeckError:
            if self._shared and not ULID.fullmatch(run_id):
                return None
            raise
        logs, problems = records.read_logs(self.place / run_id, log_names)
        pending = None
        if state not in FINISHED_STATES:
            procedure = self._procedure_of[run_id] = text(fields, "procedure") or ""
            try:
                points = self._procedures.points(procedure)
            except DeckError as cause:
                points = lexrunner.KNOWN_PROCEDURES.get(procedure, {})
                problems += cause.diagnostics
            pending = lexrunner.pending_decision(
                state, points, logs.get("decisions", ()), logs.get("failures", ())
            )
        stamp = None if parse_time(fields.get("updatedAt")) else self.place.stamp(name)
        modified = parse_time(stamp.modified / 1e9) if stamp else None
        options = lexrunner.NEXT_OPTIONS.get(state, ())
        return Record(run_id, state, fields, logs, options, pending, modified), problems
