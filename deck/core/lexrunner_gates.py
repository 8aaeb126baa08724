"""Compares LexRunner's gate evidence with its plan.

A manifest leaves out every gate that did not run, so one of nothing but passes may not be green.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from deck.core.gates import Content, GateResult
from deck.core.lexrunner_fields import Fields, count, mapping, objects, seconds, strings, text, when
from deck.core.lexrunner_plan import item_statuses, planned_gates
from deck.core.times import parse_time

PROFILES = (".smartergpt.local", ".smartergpt")
GATE_RUN_PREFIX = "gate-run-"
_Key = tuple[str | None, str]  # item, gate


@dataclass(frozen=True)
class Receipt:
    fields: Fields = field(default_factory=dict)
    fault: str | None = None  # why it does not back its entry


@dataclass(frozen=True)
class GateRun:
    name: str
    manifest: Fields
    plan: Fields = field(default_factory=dict)
    plan_fault: str | None = None  # why `plan` is not the one that these gates ran under
    receipts: Mapping[str, Receipt] = field(default_factory=dict)  # by path

    @property
    def created_at(self) -> float | None:
        return parse_time(self.manifest.get("createdAt"))

    @property
    def subject(self) -> tuple[str | None, ...]:
        """Results carry over from one gate run to the next only while this stays the same."""
        candidate, plan = mapping(self.manifest, "candidate"), mapping(self.manifest, "plan")
        return text(candidate, "head"), text(candidate, "worktreeDigest"), text(plan, "digest")


def linked_gate_runs(steps: Sequence[Fields]) -> frozenset[str]:
    """By folder name, since the paths are absolute and the workspace may have moved."""
    return frozenset(
        part
        for step in steps
        for path in strings(step, "artifacts")
        for part in path.replace("\\", "/").split("/")
        if part.startswith(GATE_RUN_PREFIX)
    )


def compare(
    gate_runs: Sequence[GateRun], steps: Sequence[Fields] = ()
) -> tuple[tuple[GateResult, ...], dict[str, str]]:
    """The latest word on each gate, and the status of each item."""
    ordered = sorted(gate_runs, key=lambda one: (one.created_at or 0, one.name))
    latest = ordered[-1] if ordered else GateRun("", {}, plan_fault="There is no plan.")
    results = {(one.item, one.name): one for one in _results(latest)}
    for earlier in reversed(ordered[:-1]):
        for result in _results(earlier):
            key = result.item, result.name
            if result.reported_status and not _is_reported(results, key):
                results[key] = _carried_over(result, earlier.subject == latest.subject)
    known = {one.name for one in ordered}
    last_steps = {(text(step, "nodeId"), text(step, "gateName") or ""): step for step in steps}
    for key, step in last_steps.items():
        if not key[1] or linked_gate_runs([step]) & known:
            continue
        newer = (when(step) or 0) > (latest.created_at or 0)
        if key not in results or (newer and results[key].reported_status != text(step, "status")):
            results[key] = _from_step(key, step)
    items = item_statuses(latest.plan, results.values())
    if latest.plan_fault:
        # Without the plan, nothing says which other gates an item needed.
        items = {name: "unknown" if word == "pass" else word for name, word in items.items()}
    return tuple(results.values()), items


def stated_gates(record: Fields) -> tuple[GateResult, ...]:
    """The results that a run record lists itself, as a list or by name."""
    name = "gates" if "gates" in record else "gateResults"
    by_name: list[Fields] = [
        {**(said if isinstance(said, dict) else {"status": said}), "name": gate}
        for gate, said in mapping(record, name).items()
    ]
    return tuple(
        GateResult(
            text(said, "name", "gate") or "(unnamed)",
            "reported",
            text(said, "item"),
            _status_word(text(said, "reportedStatus", "status") or ""),
            reason=text(said, "reason"),
            seconds=seconds(said, "durationMs", "duration_ms", "duration"),
        )
        for said in (*objects(record, name), *by_name)
    )


def _status_word(said: str) -> str:
    word = said.strip().lower()
    return {"passed": "pass", "failed": "fail", "": "unknown"}.get(word, word)


def _is_reported(results: Mapping[_Key, GateResult], key: _Key) -> bool:
    return key in results and results[key].reported_status is not None


def _results(gate_run: GateRun) -> Iterator[GateResult]:
    entries = {
        (text(entry, "item") or "", text(entry, "gate") or ""): entry
        for entry in objects(gate_run.manifest, "entries")
    }
    planned = planned_gates(gate_run.plan)
    for key in {**planned, **entries}:
        if key in entries:
            result = _from_entry(key, entries[key], gate_run)
        else:
            result = _without_entry(key, planned[key], gate_run)
        yield replace(result, reason=_sentences(gate_run.plan_fault, result.reason))


def _from_entry(key: _Key, entry: Fields, gate_run: GateRun) -> GateResult:
    result, named = mapping(entry, "result"), mapping(entry, "receipt")
    status = text(result, "status") or "unknown"
    receipt = gate_run.receipts.get(text(named, "path") or "", Receipt())
    outcome = text(mapping(receipt.fields, "outcome"), "status")
    attempts = count(result, "attempts")
    return GateResult(
        key[1],
        "reported",
        key[0],
        status,
        reason=_sentences(
            receipt.fault,
            f"Its receipt says {outcome}." if outcome not in (None, status) else None,
            f"It took {attempts} attempts." if (attempts or 0) > 1 and status == "pass" else None,
        ),
        failure_kind=text(result, "failureKind"),
        seconds=seconds(result, "duration"),
        attempt=attempts,
        log=_log(receipt.fields),
    )


def _without_entry(key: _Key, gate: Fields | None, gate_run: GateRun) -> GateResult:
    item, name = key
    selection = mapping(gate_run.manifest, "selection")
    block_on = strings(mapping(gate_run.plan, "policy"), "blockOn")
    if gate is None:
        reason = "The plan's policy requires it, but the item does not declare it."
    elif (text(selection, "onlyItem") or item, text(selection, "onlyGate") or name) != key:
        reason = "The gate run was limited to other gates."
    elif any(part in name for part in block_on):
        return GateResult(name, "reported", item, "blocked", reason="The plan's policy blocks it.")
    elif gate.get("runtime") == "ci-service":
        return GateResult(name, "reported", item, "skipped", reason="It needs a CI service.")
    elif gate.get("runtime") == "container":
        reason = "LexRunner keeps no evidence for container gates."
    else:
        reason = "The plan has it, but the evidence does not."
    return GateResult(name, "missing", item, reason=reason)


def _carried_over(result: GateResult, same_subject: bool) -> GateResult:
    if same_subject:
        return replace(result, reason=_sentences("From an earlier gate run.", result.reason))
    reason = f"An earlier gate run, of another tree or plan, reported {result.reported_status}."
    return GateResult(result.name, "stale", result.item, reason=reason, log=result.log)


def _from_step(key: _Key, step: Fields) -> GateResult:
    logs = text(step, "logs")
    return GateResult(
        key[1],
        "reported",
        key[0],
        text(step, "status") or "unknown",
        reason="From the run's log; no gate evidence was found for it.",
        seconds=seconds(step, "durationMs"),
        log=Content(text=logs) if logs else None,
    )


def _log(receipt: Fields) -> Content | None:
    output = mapping(receipt, "output")
    pieces = []
    for name in ("stdout", "stderr"):
        stream = mapping(output, name)
        if content := text(stream, "content"):
            pieces.append(content if content.endswith("\n") else content + "\n")
        if stream.get("truncated") is True:
            pieces.append(f"(LexRunner kept only the start of {name}.)\n")
    return Content(text="".join(pieces)) if output else None


def _sentences(*parts: str | None) -> str | None:
    return " ".join(filter(None, parts)) or None
