"""The procedure state machine: it computes a run's state by replaying the run's journal.

`replay` builds a `ProcedureState` from the first event, and passes each later event to `advance`,
which calls that event's handler in `_HANDLERS`. A handler either updates the state and returns
True, or returns False to reject the event. Nothing here does I/O.

Agents can write the journal, so what an event says about the state is never trusted. A decision
counts only if its action was on offer, a reviewer's answer only with a valid signature, and a
gate's pass only with evidence.

Within one state of the procedure, a run goes through these phases:

    gates_due -> gates      if the state has gates; a failure takes `onFail`, or waits in
                            gates_failed (and skip_asked) for a retry, a skip or an abort
    then one of:
    choice                  the agent picks an action
    human                   a reviewer picks an action
    weave_due -> weave      the worker checks a plan's items and merges them
    merge_due -> merge      a merge request waits to land
    ended
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Protocol

from deck.model.diagnostics import DeckError
from deck.model.digests import digest
from deck.model.events import Event
from deck.model.runs import Decision
from deck.model.tasks import SNAPSHOT, TaskReceipt, TaskSnapshot, parse_or_none
from deck.model.weave import Batch, WeaveAttempt, WeaveState
from deck.procedures import grounding_state, options
from deck.procedures.conditions import holds
from deck.procedures.model import Action, Route
from deck.procedures.state import (
    CommitPin,
    Definitions,
    Ending,
    GateRound,
    ProcedureState,
    SignOff,
    StateVisit,
    WorkerResult,
    string_list,
)

_MAX_HOPS = 100  # consecutive states that wait for nothing; more than this fails the run


class JournalVerifier(Protocol):
    """Verifies what a journal asserts, against keys, evidence and git."""

    def reviewer(self, statement: bytes, signature: str) -> str | None:
        """Return the reviewer who signed the statement, or None if no reviewer did."""

    def passed(self, procedure_state: ProcedureState, gate: str, tree: str) -> bool:
        """Return whether there is evidence that the gate passed on the tree."""

    def has_other_tree(self, head: str, tree: str) -> bool:
        """Return whether `head` is known not to be a commit with the tree `tree`."""

    def landed(self) -> bool:
        """Return whether the run's merge request has landed."""


def replay(
    run_id: str, definitions: Definitions, events: Sequence[Event], verifier: JournalVerifier
) -> ProcedureState:
    """Compute a run's state from its journal, whose first event starts the run."""
    first = events[0]
    run = ProcedureState(run_id, definitions, first.text("mode") or "", first.text("task"))
    run.base = first.text("base")
    run.params = {**_default_params(run), **first.mapping("params")}
    if run.procedure.takes_receipts:
        run.snapshot = parse_or_none(TaskSnapshot, run.params.get(SNAPSHOT))
    _pin(run, run.base, visit=0)
    _record_accepted(run, first)
    _start_if_ready(run)
    for event in events[1:]:
        advance(run, event, verifier)
    return run


def advance(run: ProcedureState, event: Event, verifier: JournalVerifier) -> bool:
    """Apply one event to `run`, and return whether it was accepted."""
    handler = _HANDLERS.get(event.type)
    if handler is None:
        return False
    previous_time = run.since
    run.since = event.at or previous_time
    if run.ending or not handler(run, event, verifier):
        run.since = previous_time
        if event.type not in ("aborted", "paused", "merge_requested"):
            run.rejected_events.append(event.type)
        return False
    _record_accepted(run, event)
    return True


def _record_accepted(run: ProcedureState, event: Event) -> None:
    """Add the event to the count and the digest that reviewers' signatures are bound to."""
    run.step += 1
    run.history_digest = digest([run.history_digest, event.type, event.fields])
    run.since = event.at or run.since


def _default_params(run: ProcedureState) -> dict[str, Any]:
    declared = {name: param.default for name, param in run.procedure.params.items()}
    filled = {name: run.task if value == "{task}" else value for name, value in declared.items()}
    return {name: value for name, value in filled.items() if value not in (None, "")}


# Transitions between states


def _start_if_ready(run: ProcedureState) -> None:
    """Enter the first state, unless a required parameter is still missing."""
    if run.missing_params:
        return
    try:
        run.grounding = grounding_state.initial_grounding(run, run.params)
    except DeckError:
        _end(run, "failed")
    else:
        _enter(run, run.procedure.start)


def _enter(run: ProcedureState, state: str, hops: int = 0) -> None:
    """Enter a state, starting with its gates if it has any."""
    run.state, run.retrying = state, False
    run.state_visits.append(StateVisit(state, run.since))
    if state not in run.procedure.states or hops > _MAX_HOPS:
        _end(run, "failed")
    elif run.current_gates or run.current_commands:
        run.phase = "gates_due"
    else:
        _continue_after_gates(run, hops)


def _continue_after_gates(run: ProcedureState, hops: int = 0) -> None:
    """Go to the phase that the current state waits in, or on to the next state."""
    state, sign_off = run.current_state, run.signed_off
    if state.end == "completed" and sign_off and run.commit not in (None, sign_off.head):
        # The reviewer signed off another commit, so they are asked again.
        _enter(run, sign_off.state, hops + 1)
    elif state.end:
        _end(run, state.end)
    elif state.merge:
        run.phase = "merge_due"
    elif state.weave:
        run.phase = "weave_due"
    elif state.human:
        run.phase = "human"
    elif state.actions:
        run.phase = "choice"
    else:
        _follow_routes(run, state.next, hops + 1)


def _follow_routes(run: ProcedureState, routes: Iterable[Route], hops: int = 0) -> None:
    """Take the first route whose condition is true. The run fails if there is none."""
    facts = run.facts
    route = next((each for each in routes if holds(each.when, facts)), None)
    if route is None:
        _end(run, "failed")
        return
    run.attempt = {"next": run.attempt + 1, "reset": 1, None: run.attempt}[route.attempt]
    _enter(run, route.to, hops)


def _end(run: ProcedureState, ending: Ending) -> None:
    run.phase, run.ending = "ended", ending


# The pinned commit, in a procedure with `pinsCommit`


def _pin(run: ProcedureState, head: str | None, visit: int) -> None:
    """Pin the run to `head`, and drop the gate results of any other commit."""
    procedure = run.procedure
    if not (procedure.pins_commit and procedure.works_on_branch and head and head.isalnum()):
        return
    if run.round and run.round.head != head:
        run.round, run.results = None, {}
    run.pin, run.pin_may_move = CommitPin(head, visit), False


def _release_pin(run: ProcedureState) -> None:
    """Let the pin move. The work on the new commit begins in the next state."""
    if run.pin:
        run.pin = replace(run.pin, visit=len(run.state_visits))
        run.pin_may_move = True


def _commit_decided_on(run: ProcedureState, event: Event) -> str | None:
    """Move the pin if this step may, and return the commit that the decision is about."""
    if not run.procedure.works_on_branch:
        return None
    commit = event.text("commit")
    commit = commit if commit and commit.isalnum() else None
    if run.phase == "params" or (run.phase == "choice" and run.current_state.moves_commit):
        _release_pin(run)
        _pin(run, commit, visit=len(run.state_visits))
        return commit
    if run.phase == "choice" and run.required_commit is None:
        _pin(run, commit, run.pin.visit if run.pin else 0)
    # After a decision about the pinned commit, only a retry or `movesCommit` moves the pin.
    run.pin_may_move = False
    return run.commit if run.pin else commit or run.commit


# Decisions by the agent, and answers by a reviewer


def _on_decided(run: ProcedureState, event: Event, _: JournalVerifier) -> bool:
    offered = any(each.action == event.text("action") for each in options.agent_options(run))
    return offered and _apply_decision(run, event, None)


def _on_answered(run: ProcedureState, event: Event, verifier: JournalVerifier) -> bool:
    action, response = event.text("action") or "", event.fields.get("response")
    if all(each.action != action for each in options.reviewer_options(run)):
        return False
    reviewer = verifier.reviewer(run.statement(action, response), event.text("signature") or "")
    # Drop every field that the signature does not cover.
    signed = Event(event.type, {"action": action, "response": response})
    return reviewer is not None and _apply_decision(run, replace(signed, at=event.at), reviewer)


def _apply_decision(run: ProcedureState, event: Event, reviewer: str | None) -> bool:
    """Apply and record an offered action. Return False if the grounding plan rejects it."""
    action, response = event.text("action") or "", event.fields.get("response")
    state_before, previous_response = run.display_state, run.response
    signed = reviewer is not None
    try:
        run.grounding = grounding_state.grounding_after(
            run, action, response, commit=event.text("quotedAt"), signed=signed
        )
    except DeckError:
        return False
    if run.paused:
        run.paused = False  # a paused run offers only `resume`
    else:
        run.answers[action] = run.response = response
        run.response_commit = _commit_decided_on(run, event)
        if run.phase in ("choice", "human") and action in run.current_state.actions:
            _apply_action(run, run.current_state.actions[action], event, previous_response)
        else:
            _apply_builtin_action(run, action, event.mapping("response"), signed=signed)
    fields = {**event.mapping("response"), **event.fields}
    confidence = fields.get("confidence")
    if not (isinstance(confidence, int | float) and 0 <= confidence <= 1):
        confidence = None
    run.decisions.append(
        Decision(
            action=action,
            at=event.at,
            rationale=next(iter(string_list(fields.get("rationale"))), None),
            response=response,
            state_before=state_before,
            state_after=run.display_state,
            confidence=confidence,
            reviewer=reviewer,
        )
    )
    return True


def _apply_action(
    run: ProcedureState, action: Action, event: Event, previous_response: object
) -> None:
    """Apply an action that the procedure defines, and follow its routes."""
    if run.phase == "human":
        run.answered_commit = run.response_commit
        if run.current_state.signs_commit and run.commit:
            run.signed_off = SignOff(run.state, run.commit)
    if action.artifact:
        run.artifacts[action.artifact] = event.fields.get("response")
        run.artifact_commits[action.artifact] = run.response_commit
    if action.check_result:
        scope = tuple(string_list(run.params.get("paths")))
        commits = event.text("head"), event.text("root")
        run.result = WorkerResult(event.mapping("response"), *commits, scope)
        run.faults = string_list(event.fields.get("faults"))
    if action.check_receipt:
        run.receipt = parse_or_none(TaskReceipt, event.fields.get("response"))
        run.received_at = event.at
        run.round, run.results, run.faults = None, {}, []
    if action.widens and run.phase == "human" and isinstance(previous_response, dict):
        current = run.params.get(action.widens)
        requested = string_list(previous_response.get(action.widens))
        # An empty scope sets no limit, so adding to it would narrow it.
        if current:
            run.params[action.widens] = list(dict.fromkeys([*string_list(current), *requested]))
    _follow_routes(run, action.next)


def _apply_builtin_action(
    run: ProcedureState, action: str, response: dict[str, Any], signed: bool
) -> None:
    """Apply one of the actions that deck itself offers. The last branch is `abort`."""
    if action == options.PROVIDE_PARAMS:
        run.params |= {name: response[name] for name in run.missing_params if name in response}
        _start_if_ready(run)
    elif action == options.RETRY:
        run.phase, run.retrying, run.pin_may_move = "gates_due", True, True
        run.attempt += 1
    elif action == options.SKIP and not signed:
        run.phase = "skip_asked"
    elif action in (options.SKIP, options.GRANT) and run.round:
        run.skipped |= {(gate, run.round.tree) for gate in run.failed_gates}
        run.results |= dict.fromkeys(run.failed_gates, "skipped")
        _continue_after_gates(run)
    elif action == options.REFUSE:
        run.phase = "gates_failed"
    else:
        _end(run, "aborted")


# Gates


def _on_gates_started(run: ProcedureState, event: Event, verifier: JournalVerifier) -> bool:
    head, tree = event.text("head") or "", event.text("tree") or ""
    if run.phase != "gates_due" or run.paused or not (head.isalnum() and tree.isalnum()):
        return False
    if run.required_commit not in (None, head) or verifier.has_other_tree(head, tree):
        return False
    verifies_receipt, old_pin = run.current_state.verify_receipt, run.pin
    _pin(run, head, old_pin.visit if old_pin else 0)
    if old_pin and old_pin.head != head and old_pin.visit < len(run.state_visits) - 1:
        # The steps since the old pin were about the old commit, so repeat them on the new one.
        _pin(run, head, visit=len(run.state_visits))
        _enter(run, run.state_visits[old_pin.visit].state)
        return True
    # With no sandbox the caller's commands are left out, but a receipt's check never is.
    commands = run.current_commands if verifies_receipt or event.fields.get("sandbox") else ()
    if verifies_receipt:
        run.faults = string_list(event.fields.get("faults"))
    run.round = GateRound(head, tree, (*run.current_gates, *commands), event.mapping("outdated"))
    run.phase, run.results = "gates", {}
    return True


def _on_receipt_rejected(run: ProcedureState, event: Event, _: JournalVerifier) -> bool:
    """Take `onFail` for a receipt that gives no tree to check. A failure needs no verifying."""
    if run.phase != "gates_due" or run.paused or not run.current_state.verify_receipt:
        return False
    run.round, run.results = None, {}
    run.faults = string_list(event.fields.get("faults"))
    _follow_routes(run, run.current_state.on_fail)
    return True


def _on_gates_settled(run: ProcedureState, event: Event, verifier: JournalVerifier) -> bool:
    """Accept the results only if each pass has evidence and a reviewer granted each skip."""
    if run.phase != "gates" or run.paused or run.round is None:
        return False
    reported, tree = event.mapping("results"), run.round.tree
    results = {gate: str(reported.get(gate, "missing")) for gate in run.round.gates}
    for gate, status in results.items():
        if status == "pass" and not verifier.passed(run, gate, tree):
            return False
        if status == "skipped" and (gate, tree) not in run.skipped:
            return False
    run.results = results
    state = run.current_state
    if not (run.failed_gates or (state.verify_receipt and run.faults)):
        _continue_after_gates(run)
    elif state.on_fail or state.verify_receipt:
        _follow_routes(run, state.on_fail)
    else:
        run.phase = "gates_failed"
    return True


# Weaves, merges, pauses and aborts


def _on_weave_settled(run: ProcedureState, event: Event, verifier: JournalVerifier) -> bool:
    """Leave a weave state. An umbrella needs evidence for each of the policy's gates."""
    weave, outcome = _active_weave(run), WeaveAttempt.read(event.fields)
    if weave is None or outcome is None:
        return False
    succeeded = event.fields.get("green") is True
    if weave.makes_umbrella:
        succeeded, tree = outcome.head is not None, outcome.tree or ""
        if succeeded and not all(verifier.passed(run, g, tree) for g in run.definitions.gates):
            return False
        weave.attempt = outcome
    weave.settled = True
    _follow_routes(run, run.current_state.next if succeeded else run.current_state.on_fail)
    return True


def _on_merge_requested(run: ProcedureState, event: Event, _: JournalVerifier) -> bool:
    if run.phase != "merge_due" or run.paused:
        return False
    run.phase = "merge"
    return True


def _on_landed(run: ProcedureState, event: Event, verifier: JournalVerifier) -> bool:
    if run.phase != "merge" or run.paused or not verifier.landed():
        return False
    # The approval covers what really landed, so it supersedes earlier answers.
    run.signed_off = run.answered_commit = None
    _release_pin(run)
    _follow_routes(run, run.current_state.next)
    return True


def _on_paused(run: ProcedureState, event: Event, _: JournalVerifier) -> bool:
    was_paused, run.paused = run.paused, True
    return not was_paused


def _on_aborted(run: ProcedureState, event: Event, _: JournalVerifier) -> bool:
    _end(run, "aborted")
    run.paused = False
    return True


def _on_weave_started(run: ProcedureState, event: Event, _: object) -> bool:
    """Start a weave of the event's batch. Items that were dropped earlier stay dropped."""
    batch = Batch.read(event.fields)
    if run.phase != "weave_due" or run.paused or batch is None:
        return False
    makes_umbrella = run.current_state.weave == "umbrella"
    if makes_umbrella and (batch.only_item or batch.only_gate):
        return False
    previous = run.weaving
    number, dropped = (previous.number + 1, previous.dropped) if previous else (1, set())
    run.weaving = WeaveState(batch, number, run.state, makes_umbrella, event.at, dropped)
    run.phase = "weave"
    return True


def _on_weave_tried(run: ProcedureState, event: Event, _: object) -> bool:
    """Record the set of items that the worker is now trying together."""
    if (weave := _active_weave(run)) is None or (
        attempt := WeaveAttempt.read(event.fields)
    ) is None:
        return False
    weave.attempt, weave.problem = attempt, None
    return True


def _on_weave_stopped(run: ProcedureState, event: Event, _: object) -> bool:
    """Record why the worker stopped."""
    if weave := _active_weave(run):
        weave.problem = (event.text("message") or "")[:2000]
    return weave is not None


def _on_item_dropped(run: ProcedureState, event: Event, _: object) -> bool:
    """Restart the weave without an item. This grants nothing, so it needs no signature."""
    weave, name, base = run.weaving, event.text("item"), event.text("base") or ""
    if weave is None or not weave.makes_umbrella or run.paused:
        return False
    if name not in weave.batch.commits.keys() - weave.dropped:
        return False
    if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", base):
        return False
    commits = weave.batch.commits
    dropped = weave.dropped | {each for each in commits if commits[each] == commits[name or ""]}
    batch = weave.batch.model_copy(update={"base": base, "again": False})
    run.weaving = WeaveState(batch, weave.number + 1, weave.state, True, event.at, dropped)
    run.return_to(weave.state, "weave")
    return True


def _on_batch_changed(run: ProcedureState, event: Event, _: object) -> bool:
    """Restart the weave of a reviewer's batch with other items. This too grants nothing."""
    weave, batch = run.weaving, Batch.read(event.fields)
    if not (weave and weave.makes_umbrella and weave.batch.accepted_in and batch) or run.paused:
        return False
    if batch.plan.target != weave.batch.plan.target or batch.only_item or batch.only_gate:
        return False
    run.weaving = WeaveState(batch, weave.number + 1, weave.state, True, event.at)
    run.return_to(weave.state, "weave")
    return True


def _active_weave(run: ProcedureState) -> WeaveState | None:
    """Return the weave in progress, or None if there is none or the run is paused."""
    return run.weaving if run.phase == "weave" and not run.paused else None


# The keys are event types in stored journals. Events of other types do not affect the state.
_HANDLERS = {
    "decided": _on_decided,
    "answered": _on_answered,
    "gates_started": _on_gates_started,
    "receipt_rejected": _on_receipt_rejected,
    "gates_settled": _on_gates_settled,
    "weave_started": _on_weave_started,
    "weave_tried": _on_weave_tried,
    "weave_stopped": _on_weave_stopped,
    "weave_settled": _on_weave_settled,
    "item_dropped": _on_item_dropped,
    "batch_changed": _on_batch_changed,
    "merge_requested": _on_merge_requested,
    "landed": _on_landed,
    "paused": _on_paused,
    "aborted": _on_aborted,
}
