"""The four task calls. Each is a start, a decision or a status of an ordinary run."""

import contextlib
import time
from dataclasses import asdict

from deck.assess.starting import Order
from deck.core.bounds import first_that_fit
from deck.core.diagnostics import DeckError, Diagnostic, error
from deck.core.procedures import responses
from deck.core.shapes import Json
from deck.core.tasks.gaps import unreadable_snapshot
from deck.core.tasks.records import SNAPSHOT, Receipt, required
from deck.core.tasks.refs import branch_of
from deck.core.tasks.snapshots import Brief
from deck.engine.deciding import Choice
from deck.engine.engine import Engine
from deck.engine.starting import first_event, new_run_dir
from deck.engine.tasks import branches
from deck.engine.tasks.drafting import cautions, draft
from deck.engine.tasks.finding import required_run, tasks_in
from deck.engine.tasks.replies import row_json, task_json
from deck.git.remote import HEADS
from deck.store.journal import holding

PROCEDURE, MODE = "task-handoff", "worker"
PATIENCE_SECONDS = 3.0
_CREATING = ("deck", "tasks.lock")  # below the git common dir


def create(engine: Engine, brief: Brief, agent: str | None = None) -> Json:
    bench = engine.bench
    responses.check_size(asdict(brief), "runnerOutputSnip")
    bench.refresh(force=True)
    branch = bench.git.attempt("symbolic-ref", "-q", "HEAD").text.removeprefix(HEADS)
    catalog = engine.catalog()
    # Two servers must not both find one id free.
    with holding(bench.workspace.common_dir, *_CREATING):
        run_dir = new_run_dir(bench)
        snapshot = draft(bench, brief, run_dir.run_id)
        params = {SNAPSHOT: snapshot, "branch": branch or None}
        title = brief.failure_message.strip().partition("\n")[0][:200]
        order = Order(MODE, PROCEDURE, bench.workspace.name, title, params, agent)
        first, pinned = first_event(bench, catalog, order, run_dir.run_id), snapshot["repo"]
        branches.keep(bench, run_dir.run_id, pinned["commit_sha"], pinned["commit_sha"])
        run_dir.start(first)
    warnings = [each.to_json() for each in cautions(bench, brief, snapshot)]
    return {**_reply(engine, run_dir.run_id, records=True), "warnings": warnings}


def submit(engine: Engine, given: object, patience: float = PATIENCE_SECONDS) -> Json:
    responses.check_size(given, "receipt")
    receipt = required(Receipt, given, "invalid_response", "receipt")
    run_id = required_run(engine.bench.workspace, receipt.task_id, "receipt.task_id")
    deadline = time.monotonic() + patience
    engine.get_status(run_id)  # Takes any step that is due, so that the next one is on offer.
    usage = receipt.cost.token_usage
    tokens = usage.total if usage else None
    action = _receipt_action(engine, run_id)
    now = engine.submit_decision(
        run_id, Choice(action, receipt.record, receipt.claims.rationale, tokens=tokens)
    )
    while now["waitingOn"] == "gates" and time.monotonic() < deadline:
        time.sleep(0.05)
        now = engine.get_status(run_id)
    reply = _reply(engine, run_id, records=False)
    if verification := reply.get("verification"):
        # LexRunner's clients read this spelling here, and would take its absence for no gap.
        verification["trustGap"] = verification["trust_gap"]
    return reply


def status(engine: Engine, task_id: str) -> Json:
    return _reply(engine, required_run(engine.bench.workspace, task_id, "taskId"), records=True)


def listing(
    engine: Engine,
    *,
    procedure: str | None = None,
    determinism: str | None = None,
    state: str | None = None,
    limit: int = 20,
) -> Json:
    """Oldest first. With no `state`, those that still need a good receipt."""
    bench, rows = engine.bench, []
    bench.refresh()
    for found in tasks_in(bench.workspace):
        if procedure not in (None, found.procedure) or determinism not in (None, found.determinism):
            continue
        with contextlib.suppress(DeckError):
            # Old tasks are many, and to look at one means applying its patch.
            if state is None and bench.survey.own(found.run_id)[1].read().run.ended:
                continue
            followed = bench.survey.look(found.run_id).followed
            if followed is None or (followed.course.ending and state is None):
                continue
            if (handoff := followed.handoff()) and (
                state in (handoff.state, "all") if state else not handoff.verified
            ):
                rows.append(row_json(handoff, found.run_id, followed.course.shown_state))
    return {"tasks": first_that_fit(rows[:limit], 40_000), "total": len(rows)}


def _receipt_action(engine: Engine, run_id: str) -> str:
    """A project's own procedure may call it anything."""
    course = engine.bench.survey.look(run_id).course
    states = [course.here, *course.procedure.states.values()] if course else []
    if course and course.phase == "gates" and not course.paused:
        message = "The check of the last receipt is still running."
        raise error("gates_running", run_id, message, "Poll get_task_status, then submit this one.")
    if course and course.phase == "merge":
        message = "A merge was asked for, so this task takes no more receipts."
        advice = f"Commit on {branch_of(run_id)}, and call request_merge again."
        raise error("action_not_allowed", "receipt", message, advice)
    named = (name for state in states for name, each in state.actions.items() if each.check_receipt)
    return next(named, "submit_receipt")


def _reply(engine: Engine, run_id: str, *, records: bool) -> Json:
    run = engine.get_status(run_id)
    followed = engine.bench.survey.look(run_id).followed
    if followed is None or (handoff := followed.handoff()) is None:
        gap = unreadable_snapshot()
        raise DeckError(Diagnostic(gap.code, run_id, gap.message))
    if followed.course.step != run["step"]:  # The check has ended between the two readings.
        run = engine.get_status(run_id)
    name = branch_of(run_id)
    ready = handoff.mergeable and engine.bench.branches().tip(name)
    return task_json(handoff, run, name if ready else None, records=records)
