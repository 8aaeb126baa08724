"""What must hold before a run takes a snapshot, or a receipt."""

from collections.abc import Mapping
from typing import Any

from deck.core.diagnostics import DeckError, Diagnostic, error
from deck.core.procedures import responses
from deck.core.tasks.records import SNAPSHOT, Receipt, Snapshot, required
from deck.engine.tasks.finding import run_of
from deck.engine.workbench import Workbench
from deck.verify.sandbox import why_no_sandbox

_PLACE = f"params.{SNAPSHOT}"


def admit_snapshot(bench: Workbench, params: Mapping[str, Any]) -> None:
    """Raises DeckError."""
    if SNAPSHOT not in params:
        message = "This procedure starts from a task's snapshot."
        raise error("missing_key", _PLACE, message, "Call create_task_snapshot instead.")
    snapshot = required(Snapshot, params[SNAPSHOT], "invalid_param", _PLACE)
    if not isinstance(params[SNAPSHOT], dict) or snapshot.true_hash != snapshot.snapshot_hash:
        message, advice = "The snapshot does not fit its hash.", "Send it whole, as an object."
        raise error("invalid_param", f"{_PLACE}.snapshot_hash", message, advice)
    if taken := run_of(bench.workspace, snapshot.task_id):
        message = f'The run {taken} already has the task id "{snapshot.task_id}".'
        raise error("task_exists", "taskId", message, "Choose another, or leave it out.")
    commit_named(bench, snapshot.repo.commit_sha, f"{_PLACE}.repo.commit_sha")


def admit_receipt(response: object) -> dict[str, Any]:
    """The receipt as it is recorded. Raises DeckError."""
    responses.check_size(response, "response")
    receipt = required(Receipt, response, "invalid_response", "response")
    if problem := cannot_verify():
        raise DeckError(problem)
    return receipt.record


def cannot_verify() -> Diagnostic | None:
    message = "deck will not verify this task: its command may run only in a sandbox."
    why = why_no_sandbox()
    return Diagnostic("no_sandbox", "verificationCmd", message, why) if why else None


def commit_named(bench: Workbench, name: str, place: str) -> str:
    """Its full hash, once it is in the mirror. Raises DeckError."""
    asking = ("rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{commit}}")
    found = bench.git.attempt(*asking)
    if found.code != 0 or not found.text.isalnum():
        message = f'"{name[:100]}" is not a commit of this repository.'
        raise error("bad_value", place, message, "Commit or fetch it first.")
    bench.project.mirror.fetch(bench.project.local, [found.text])
    return found.text
