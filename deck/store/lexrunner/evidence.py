"""Gives each gate run that belongs to no run a row of its own."""

from deck.core.lexrunner_fields import mapping, text
from deck.core.lexrunner_gates import GATE_RUN_PREFIX, GateRun, compare
from deck.core.runs import Detail, Moment, Summary
from deck.store.lexrunner.gate_runs import GateRuns
from deck.store.lexrunner.manifest import read_gate_run, stamp_gate_run
from deck.store.reader import Contents, Place, Row, Stamp


class EvidenceReader:
    def __init__(self, gate_runs: GateRuns, source: str) -> None:
        self.place = Place(gate_runs.top)
        self._gate_runs = gate_runs
        self._source = source
        self._linked: set[str] = set()

    def roots(self) -> list[str]:
        return self._gate_runs.parents()

    def ids(self) -> list[str]:
        self._linked = self._gate_runs.linked()
        return [name for name in self._gate_runs.refresh() if name not in self._linked]

    def stamp(self, run_id: str) -> tuple[Stamp | None, ...] | None:
        if not run_id.startswith(GATE_RUN_PREFIX) or run_id in self._linked:
            return None
        place = self._gate_runs.find(run_id)
        return stamp_gate_run(place) if place else None

    def contents(self, run_id: str) -> Contents:
        return Contents()

    def read(self, run_id: str) -> Row | None:
        place = self._gate_runs.known(run_id)
        gate_run = read_gate_run(place) if place else None
        return Row(self._describe(gate_run).summary) if gate_run else None

    def detail(self, run_id: str) -> Detail | None:
        place = self._gate_runs.known(run_id)
        gate_run = read_gate_run(place) if place else None
        return self._describe(gate_run, place) if gate_run else None

    def _describe(self, gate_run: GateRun, place: Place | None = None) -> Detail:
        gates, items = compare([gate_run])
        passes = sum(gate.reported_status == "pass" for gate in gates)
        failed = any(gate.reported_status == "fail" for gate in gates)
        in_doubt = gate_run.plan_fault or any(one.fault for one in gate_run.receipts.values())
        green = 0 < passes == len(gates) and not in_doubt
        candidate = mapping(gate_run.manifest, "candidate")
        root = (text(candidate, "repositoryRoot") or self._source).replace("\\", "/")
        summary = Summary(
            self._source,
            gate_run.name,
            "failed" if failed else "completed",
            None,
            "done" if green else "stopped",
            repo=root.rstrip("/").rpartition("/")[2],
            task=f"Gate run of {', '.join(items) or 'no items'}",
            procedure="gate-run",
            note=f"reported {passes}/{len(gates)}{', in doubt' if in_doubt else ''}",
            created_at=gate_run.created_at,
            updated_at=gate_run.created_at,
            view_only=True,
        )
        head = text(candidate, "head") or "an unknown commit"
        ran = Moment(gate_run.created_at, "gates", f"Gates ran on {head}")
        artifacts = place.artifacts() if place else ()
        return Detail(summary, gates=gates, items=items, timeline=(ran,), artifacts=artifacts)
