"""Turns a run record in LexRunner's field names, and its logs, into a summary and a detail.

The record is another tool's account, so the run is view-only and never `merge` or `merged`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from deck.core import lexrunner
from deck.core.describe import STOPPED_STATES, UNCONFIRMED
from deck.core.lexrunner_fields import Fields, mapping, strings, tame, text, when
from deck.core.lexrunner_timeline import timeline
from deck.core.runs import (
    FINISHED_STATES,
    Decision,
    Detail,
    Need,
    Option,
    PendingDecision,
    Step,
    Summary,
    WaitingOn,
)
from deck.core.times import parse_time

LOGS = ("decisions", "failures", "steps", "receipts", "attributions")


@dataclass(frozen=True)
class Record:
    run_id: str
    state: str
    fields: Fields
    logs: Mapping[str, Sequence[Fields]] = field(default_factory=dict)
    next_options: tuple[Option, ...] = ()
    pending: PendingDecision | None = None
    modified: float | None = None  # the file's time, for a record that gives none

    def log(self, name: str) -> Sequence[Fields]:
        return self.logs.get(name, ())

    @property
    def state_word(self) -> str:
        """The state for comparing. It is shown as it was written."""
        return self.state.strip().lower()

    @property
    def risk_flags(self) -> tuple[str, ...]:
        stored = strings(self.fields, "riskFlags")
        return tuple(dict.fromkeys((*lexrunner.risk_flags(self.log("failures")), *stored)))


def summarise(record: Record, source: str) -> Summary:
    fields = record.fields
    waiting_on, need, note = _standing(record)
    if violations := sum(1 for line in record.log("failures") if text(line, "violation")):
        note = f"{violations} violation{'s' if violations > 1 else ''}, {note}"
    created = parse_time(fields.get("createdAt"))
    # Appending to a log does not move `updatedAt`.
    times = [when(lines[-1]) for name in LOGS[:3] if (lines := record.log(name))]
    times.append(parse_time(fields.get("updatedAt")) or record.modified)
    return Summary(
        source,
        record.run_id,
        UNCONFIRMED if record.state_word == "merged" else record.state,
        waiting_on,
        need,
        repo=text(fields, "repo"),
        task=text(fields, "task"),
        mode=text(fields, "mode"),
        procedure=text(fields, "procedure"),
        note=note,
        created_at=created,
        updated_at=max(filter(None, times), default=created),
        archived=True in (fields.get("archived"), mapping(fields, "metadata").get("archived")),
        view_only=True,
    )


def describe(record: Record, summary: Summary) -> Detail:
    """All but gates and artifacts, which lie in other files."""
    return Detail(
        summary,
        track=_track(record),
        decisions=_decisions(record),
        pending_decision=record.pending if summary.waiting_on else None,
        next_options=record.next_options,
        risk_flags=record.risk_flags,
        timeline=timeline(summary.created_at, record.logs),
    )


def _standing(record: Record) -> tuple[WaitingOn | None, Need, str]:
    state = record.state_word
    if state in STOPPED_STATES:
        return None, "stopped", record.state
    if state in FINISHED_STATES:
        return None, "done", "not checked on the forge" if state == "merged" else record.state
    if record.pending:
        actions = [option.action for option in record.pending.options]
        choices = [action for action in actions if action not in ("continue", "pause")]
        return "agent", "decision", f"{', '.join(choices) or 'what next'}?"
    if record.fields.get("waitingOn") == "human":
        return "human", "question", record.state
    if state == "gated":
        return "gates", "gates", _current(record) or record.state
    return "agent", "working", record.state


def _current(record: Record) -> str | None:
    return text(record.fields, "currentStep") or text(mapping(record.fields, "progress"), "current")


def _track(record: Record) -> tuple[Step, ...]:
    progress = mapping(record.fields, "progress")
    done = strings(record.fields, "completedSteps") or strings(progress, "completed")
    steps = [Step(name, "done") for name in done]
    if record.state_word in STOPPED_STATES:
        steps.append(Step(_current(record) or record.state, "failed"))
    elif record.state_word not in FINISHED_STATES:
        steps.append(Step(_current(record) or record.state, "current"))
    return (*steps, *(Step(name, "ahead") for name in strings(progress, "remaining")))


def _decisions(record: Record) -> tuple[Decision, ...]:
    last = mapping(mapping(record.fields, "metadata"), "lastDecision")
    lines = [line for line in record.log("decisions") if text(line, "action", "decision")]
    return tuple(
        Decision(
            action,
            when(line),
            text(line, "rationale"),
            tame(line.get("response")),
            text(line, "state_before"),
            text(line, "state_after"),
        )
        for line in lines or [last]
        if (action := text(line, "action", "decision"))
    )
