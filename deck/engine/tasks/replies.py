"""A task, as an agent reads it."""

import contextlib

from deck.core.bounds import bounded, first_that_fit, shared, size_of
from deck.core.diagnostics import DeckError
from deck.core.shapes import Json
from deck.core.tasks.check import Check
from deck.core.tasks.handoff import Handoff
from deck.core.tasks.snapshots import MAX_SNAPSHOT
from deck.store import files

_MAX_REPLY = 58_000
_MAX_OUTPUT = 4_000
_FROM_THE_RUN = ("waitingOn", "pollAfterSeconds", "gaps", "blockers", "feedback")


def task_json(handoff: Handoff, status: Json, branch: str | None, *, records: bool) -> Json:
    """`status` is the run's. `records` adds the snapshot and the receipt."""
    options = [
        {n: each.get(n) for n in ("action", "description")} for each in status["nextOptions"]
    ]
    reply = {
        "runId": status["runId"],
        "taskId": handoff.snapshot.task_id,
        "state": handoff.state,
        "runState": status["state"],
        "summary": _sentence(handoff, status, branch),
        **{name: status[name] for name in _FROM_THE_RUN},
        "nextOptions": first_that_fit(options, 2_000),
        "commit": handoff.commit,
        "branch": branch,
    }
    parts = {"verification": (handoff.verification(_output(handoff)), 8_000)}
    if records:
        receipt = handoff.receipt.record if handoff.receipt else None
        parts = {"snapshot": (handoff.snapshot.record, MAX_SNAPSHOT), **parts}
        parts["receipt"] = receipt, _MAX_REPLY
    truncated = []
    for name, (record, most) in parts.items():
        if record is None:
            continue
        room = min(most, max(_MAX_REPLY - size_of(reply), 1_500))
        reply[name] = record if size_of(record) <= room else shared(record, room)
        truncated += [name] * (reply[name] is not record)
    return {**reply, "truncated": truncated}


def row_json(handoff: Handoff, run_id: str, run_state: str) -> Json:
    snapshot = handoff.snapshot
    return {
        "runId": run_id,
        "taskId": snapshot.task_id,
        "state": handoff.state,
        "runState": run_state,
        "procedure": snapshot.procedure[:200],
        "determinism": snapshot.determinism,
        "failureMessage": snapshot.failure.message[:300],
        "targetFiles": bounded([each.path_rel for each in snapshot.targets], 1_000),
    }


def _sentence(handoff: Handoff, status: Json, branch: str | None) -> str:
    check = handoff.check
    if status["merge"] or status["waitingOn"] in ("human", None):
        return str(status["summary"])
    if status["waitingOn"] == "gates":
        return "deck is running the check, so poll get_task_status in a few seconds."
    if status["blockers"]:
        return f"This task is held up. {status['blockers'][0]['message']}"
    if handoff.receipt is None:
        return "This task waits for a patch, so write one and call submit_task_receipt."
    if branch:
        return f"The patch is verified. To land it, call request_merge with the branch {branch}."
    if handoff.verified:
        return "The check passes, but the receipt claims failure. Correct it, or finish the task."
    if handoff.has_verdict:
        return "The receipt is not verified. Read verification.failures, and submit a better one."
    why = f"Its check is {check.status}. {check.reason or ''}".strip() if check else ""
    return f"deck has no verdict on this receipt. {why} Submit it again to retry."


def _output(handoff: Handoff) -> str:
    """The end of what the command wrote, without deck's own last word on it."""
    check, evidence = handoff.check, handoff.evidence
    with contextlib.suppress(DeckError, OSError):
        if check and check.log and evidence:
            with files.open_content(check.log) as log:
                output = Check.of(handoff.snapshot).output_in(log.read())
            return output.removesuffix(f"deck: {evidence.reason}\n")[-_MAX_OUTPUT:]
    return ""
