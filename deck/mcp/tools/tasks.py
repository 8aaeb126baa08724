"""Handing one failure from agent to agent, with LexRunner's arguments and records."""

from typing import Annotated, Any, Literal

from pydantic import Field

from deck.core.shapes import Json
from deck.core.tasks.handoff import TaskState
from deck.core.tasks.records import Determinism, TaskId, Words, receipt_schema
from deck.core.tasks.snapshots import Brief
from deck.engine.tasks import calls
from deck.mcp.tool import OR_JSON_TEXT, Arguments, Caller, Name, Tool

Names = Annotated[list[Name], Field(max_length=100), OR_JSON_TEXT]


class CreateTaskSnapshot(Arguments):
    procedure: Name = Field(description="Your label for this kind of work, as post-merge-fix.")
    failure_message: Words = Field(description="What fails, in a line.")
    failure_file_rel: Name = Field(description="The file that fails, from the repository's top.")
    runner_output_snip: str = Field(description="What the test runner printed.")
    target_files: Names = Field(min_length=1, description="The committed files to change.")
    verification_cmd: Words = Field(
        max_length=2_000, description="Shows that it is mended. Runs in a sandbox, with no network."
    )
    task_id: TaskId | None = Field(None, description="An unused id. Default: the run's.")
    determinism: Determinism = Field("D1", description="A label, from mechanical to open-ended.")
    failure_line: int | None = Field(None, ge=1, le=10**9, description="The line that fails.")
    failure_excerpt: str | None = Field(None, description="The code around the failure.")
    expected_exit_code: int = Field(0, ge=0, le=255, description="Of the command.")
    must_include: Names | None = Field(None, description="Texts that its output must hold.")
    must_not_include: Names | None = Field(None, description="Texts that it must not hold.")
    read_globs: Names | None = Field(None, description="Where to look. This is only advice.")
    write_globs: Names | None = Field(
        None, description="What the patch may touch, as gitignore patterns. Default: targetFiles."
    )
    deny_globs: Names | None = Field(
        None, description="What it must not touch. Default: node_modules, dist and lock files."
    )
    repo_root: Name | None = Field(None, description="If given, it must be this workspace's top.")
    repo_id: Name | None = Field(None, description="As owner/repo. Default: from the origin.")
    commit_sha: Name | None = Field(None, description="The commit to pin. Default: HEAD.")


class SubmitTaskReceipt(Arguments):
    receipt: Annotated[dict[str, Any], OR_JSON_TEXT] = Field(
        description="A TaskReceipt_v1. Copy task_id and snapshot_hash from the snapshot.",
        json_schema_extra=lambda schema: schema.update(receipt_schema()),
    )


class GetTaskStatus(Arguments):
    task_id: Name = Field(description="From create_task_snapshot or list_pending_tasks.")


class ListPendingTasks(Arguments):
    procedure: Name | None = Field(None, description="Only those with this label.")
    determinism: Determinism | None = Field(None, description="Only those of this level.")
    state: Literal[TaskState, "all"] | None = Field(
        None, description="Default: every open task that is not verified."
    )
    limit: int = Field(20, ge=1, description="How many at most.")


def _create(caller: Caller, given: CreateTaskSnapshot) -> Json:
    return calls.create(caller.engine, Brief(**given.model_dump(exclude_none=True)), caller.agent)


TOOLS = (
    Tool(
        "create_task_snapshot",
        "Hand off a failure as a task",
        "Pin one failure, the files to change and a command that shows it mended, so that any "
        "agent can take it up. Gives taskId, runId and the snapshot. It is taken from a commit, "
        "never from the working tree. The snapshot's invariants are the decisions recorded in "
        "the target files.",
        CreateTaskSnapshot,
        _create,
    ),
    Tool(
        "submit_task_receipt",
        "Hand in a patch for a task",
        "Hand in a patch, and your claims about it. deck applies it to the snapshot's commit, "
        "checks its scope and files_touched, and runs the command in a sandbox. Gives the "
        "verification if it is ready within seconds; otherwise poll get_task_status. Claim "
        "success only if you saw it: a reviewer sees any difference. A corrected receipt "
        "supersedes the last. A verified patch gets a branch for request_merge.",
        SubmitTaskReceipt,
        lambda caller, given: calls.submit(caller.engine, given.receipt),
    ),
    Tool(
        "get_task_status",
        "Read a task",
        "A task's state (pending, in_progress, verified or failed), snapshot, latest receipt, "
        "verification and gaps. It never waits. Take one of its nextOptions with "
        "submit_decision and the runId.",
        GetTaskStatus,
        lambda caller, given: calls.status(caller.engine, given.task_id),
        read_only=True,
    ),
    Tool(
        "list_pending_tasks",
        "List tasks that need work",
        "The tasks that still need a good receipt, oldest first. get_task_status gives the "
        "snapshot of one.",
        ListPendingTasks,
        lambda caller, given: calls.listing(caller.engine, **given.model_dump()),
        read_only=True,
    ),
)
