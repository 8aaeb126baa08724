"""Task handoff: LexRunner's TaskSnapshot_v1 and TaskReceipt_v1, and the status of a task.

A snapshot describes a failure to fix. The agent answers with a receipt that contains a patch, and
deck verifies it by running the snapshot's command. Field names are LexRunner's.
"""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from deck.model.diagnostics import DeckError, Diagnostic
from deck.model.digests import contract_hash
from deck.model.evidence import Evidence
from deck.model.gaps import Gap
from deck.model.gates import GateResult
from deck.model.policy import Gate
from deck.model.text import listed
from deck.model.times import parse_time, to_iso
from deck.model.validation import PlainSchema

if TYPE_CHECKING:  # Every verifier imports this module, and needs none of the verdict.
    from deck.model.merge import Assessment

TASK_REFS = "refs/deck/tasks/"
_BRANCH_PREFIX = "deck-task/"

SNAPSHOT = "snapshot"  # the name of the run parameter that contains the snapshot
SCHEMA_VERSION = "1.0.0"

Determinism = Literal["D1", "D2", "D3"]

CHECK_GATE = "task:check"  # the gate name that the snapshot's command runs under

TaskState = Literal["pending", "in_progress", "verified", "failed"]
NO_EXIT_CODE = -1  # the record has no way to say that the command did not run, or did not end
_CONCLUSIVE = ("pass", "fail", "timeout")
_NOT_RUN = ("blocked", "interrupted")


def task_branch(run_id: str) -> str:
    """Return the name of the branch for a task's patch."""
    return _BRANCH_PREFIX + run_id


def task_run_id(branch: str) -> str | None:
    """Return the run id in a task branch's name, or None for any other branch."""
    return branch.removeprefix(_BRANCH_PREFIX) if branch.startswith(_BRANCH_PREFIX) else None


def check_repo_path(path: str) -> str:
    """Return `path` if it is a plain relative path in a repository, or raise ValueError."""
    if "\0" in path or any(part.lower() in ("", ".", "..", ".git") for part in path.split("/")):
        raise ValueError("give a path inside the repository, from its top")
    return path


def _not_blank(text: str) -> str:
    if "\0" in text or not text.strip():
        raise ValueError("it cannot be blank, or contain a NUL character")
    return text


RepoPath = Annotated[str, Field(max_length=1_000), AfterValidator(check_repo_path)]
NonBlank = Annotated[str, AfterValidator(_not_blank)]
TaskId = Annotated[str, Field(max_length=200), AfterValidator(_not_blank)]


class _SnapshotModel(BaseModel):
    """A part of a snapshot. Unknown keys are preserved, because its hash covers every key."""

    model_config = ConfigDict(frozen=True, strict=True, extra="allow", defer_build=True)


class TaskRepo(_SnapshotModel):
    """The repository and the commit that a snapshot was taken on."""

    id: str
    root: str
    commit_sha: str = Field(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})$")


class TaskScope(_SnapshotModel):
    """The files that a patch may change, and those that it must not."""

    write_globs: list[str] = []
    deny_globs: list[str] = []


class TaskFailure(_SnapshotModel):
    """The failure to fix, and where it occurs."""

    message: str
    file_rel: RepoPath
    line: int | None = None


class TaskTarget(_SnapshotModel):
    """An excerpt of a file to change, with the excerpt's hash."""

    path_rel: RepoPath
    hunk: str
    hunk_sha256: str


class Expect(_SnapshotModel):
    """The exit code and output that the verification command must give."""

    exit_code: int = Field(default=0, ge=0, le=255)
    must_include: list[str] = []
    must_not_include: list[str] = []


class Verification(_SnapshotModel):
    """The command that shows whether the failure is fixed."""

    cmd: NonBlank
    expect: Expect


class TaskSnapshot(_SnapshotModel):
    """A task for an agent: one failure at one commit, its scope, and how to verify a fix."""

    schema_version: Literal["1.0.0"]
    task_id: TaskId
    procedure: str
    determinism: Determinism
    repo: TaskRepo
    scope: TaskScope
    failure: TaskFailure
    targets: list[TaskTarget] = Field(min_length=1, max_length=100)
    invariants: list[Any] = []
    verification: Verification
    snapshot_hash: str

    @property
    def record(self) -> dict[str, Any]:
        """The snapshot as JSON, with only the keys that it was given."""
        return self.model_dump(exclude_unset=True)

    @property
    def computed_hash(self) -> str:
        """The hash of the content, which `snapshot_hash` should equal."""
        return contract_hash(self.model_dump(exclude_unset=True, exclude={"snapshot_hash"}))

    @property
    def writable(self) -> list[str]:
        """The globs that a patch may change. By default, the targets' paths."""
        return self.scope.write_globs or [target.path_rel for target in self.targets]


class _ReceiptModel(BaseModel):
    """A part of a receipt. Unknown keys are dropped before its hash is computed."""

    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False, defer_build=True)


class Assumption(_ReceiptModel):
    """Something that the agent assumed while it worked."""

    type: Literal["scope", "codebase", "env", "intent", "dependency", "test"]
    text: str
    validated: bool | None = None
    evidence: str | None = None


class ReceiptClaims(_ReceiptModel):
    """The agent's patch, and what it claims about the patch."""

    success: bool
    patch: str | None = Field(default=None, description="A unified diff against repo.commit_sha.")
    files_touched: list[str] = Field(description="Every file that the patch changes.")
    rationale: str
    confidence: Literal["high", "medium", "low"]
    invariants_respected: list[str] | None = None
    assumptions_made: list[Assumption] = []


class SearchActivity(_ReceiptModel):
    """A search that the agent reports having made."""

    query: str
    roots: list[str]
    method: str | None = None
    results_count: int | None = None
    time_ms: float | None = None


class TokenUsage(_ReceiptModel):
    """The tokens that the agent reports having used."""

    input: int
    output: int
    total: int


class Cost(_ReceiptModel):
    """The tokens, tool calls and time that the agent reports."""

    token_usage: TokenUsage | None = None
    tool_calls_count: int | None = None
    elapsed_ms: float | None = None


class AgentVerification(_ReceiptModel):
    """The agent's own report of running the verification command."""

    cmd_ran: bool
    exit_code: int | None = None
    output_snip: str | None = None


class TaskReceipt(_ReceiptModel):
    """An agent's answer to a snapshot."""

    schema_version: Literal["1.0.0"]
    task_id: str
    snapshot_hash: str
    claims: ReceiptClaims
    blockers: list[str] = []
    search_activity: list[SearchActivity] = []
    cost: Cost = Field(default_factory=Cost)
    agent_verification: AgentVerification | None = None

    @property
    def record(self) -> dict[str, Any]:
        """The receipt as JSON, in the form that is hashed."""
        return self.model_dump(exclude_none=True)


R = TypeVar("R", TaskSnapshot, TaskReceipt)


def parse_or_none(kind: type[R], value: object) -> R | None:
    """Parse a snapshot or a receipt from a journal. Return None if it is invalid."""
    try:
        return kind.model_validate(value)
    except ValidationError:
        return None


def parse_or_raise(kind: type[R], value: object, code: str, path: str) -> R:
    """Parse a caller's object or JSON text. Raise DeckError with up to ten diagnostics."""
    if isinstance(value, str):
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(value)
    try:
        return kind.model_validate(value)
    except ValidationError as cause:
        raise DeckError(
            *(_diagnostic_for(each, code, path) for each in cause.errors()[:10])
        ) from None


def _diagnostic_for(fault: ErrorDetails, code: str, path: str) -> Diagnostic:
    place = ".".join([path, *map(str, fault["loc"])])[:200]
    detail = fault["msg"].removeprefix("Value error, ").replace("Input", "it", 1)
    reason = {"model_type": "it should be an object", "missing": "it is missing"}.get(
        fault["type"], detail
    )
    message = f"{place} cannot be used: {reason[0].lower()}{reason[1:]}."
    return Diagnostic(code, place, message, "Correct it and send it again.")


@cache
def receipt_schema() -> dict[str, Any]:
    """Return a receipt's JSON Schema with references inlined: some clients follow no `$ref`."""
    schema = TaskReceipt.model_json_schema(schema_generator=PlainSchema)
    definitions = schema.pop("$defs")

    def inline(part: Any) -> Any:
        if not isinstance(part, dict):
            return part
        part = definitions[part["$ref"].rpartition("/")[2]] if "$ref" in part else part
        omitted = ("title", "description") if "properties" in part else ("default",)
        return {name: inline(each) for name, each in part.items() if name not in omitted}

    return dict(inline(schema))


class TaskCheck(Gate):
    """A snapshot's command as a gate. It includes the expectations, so evidence covers them."""

    exit_code: int = 0
    must_include: tuple[str, ...] = ()
    must_not_include: tuple[str, ...] = ()

    @classmethod
    def of(cls, snapshot: TaskSnapshot) -> "TaskCheck":
        expect = snapshot.verification.expect
        fields = {
            "run": snapshot.verification.cmd,
            "exitCode": expect.exit_code,
            "mustInclude": expect.must_include,
            "mustNotInclude": expect.must_not_include,
        }
        return cls.model_validate(fields)

    def output_in(self, log: bytes) -> str:
        """Return a log without the command that begins it, which must not count as output."""
        return log.decode(errors="replace").removeprefix(f"$ {self.run.strip()}\n")

    def output_fault(self, log: bytes, *, whole: bool) -> str | None:
        """Describe how the output fails the expectations, if it does. `whole`: the log is uncut."""
        output = self.output_in(log)
        if absent := [each for each in self.must_include if each not in output]:
            return f'Its output lacks "{absent[0][:200]}".'
        if present := [each for each in self.must_not_include if each in output]:
            return f'Its output holds "{present[0][:200]}".'
        if self.must_not_include and not whole:
            return "Its output is too long to search for what it must not hold."
        return None


def _outcome_gaps(
    snapshot: TaskSnapshot, receipt: TaskReceipt, check: GateResult, *, no_faults: bool
) -> Iterator[Gap]:
    """Yield a gap if the receipt's claim disagrees with the check's result.

    `no_faults` means that nothing else is wrong, so a pass would verify the task.
    """
    command = listed([snapshot.verification.cmd.strip()])
    if receipt.claims.success and check.status in ("fail", "timeout"):
        yield Gap(
            "claim_contradicted",
            "blocking",
            f"The receipt claims success, but `{command}` did not pass. {check.reason}",
            claim=f"success, with {receipt.claims.confidence} confidence",
            evidence=check.reason,
            gate=check.name,
        )
    elif not receipt.claims.success and check.status == "pass" and no_faults:
        yield Gap(
            "claim_understated",
            "review",
            f"The receipt claims failure, yet `{command}` passes. The check may be too weak.",
            claim=f"failure: {listed(receipt.blockers)}" if receipt.blockers else "failure",
            evidence=f"{command} passes",
            gate=check.name,
            subject=contract_hash(receipt.record),
        ).with_facts(command=snapshot.verification.cmd.strip())


@dataclass(frozen=True)
class TaskStatus:
    """A task's snapshot and latest receipt, with what deck found when it checked them."""

    snapshot: TaskSnapshot
    receipt: TaskReceipt | None = None  # the latest
    received_at: float | None = None
    closed: bool = False  # its run has ended
    faults: tuple[Gap, ...] = ()  # found without running anything; any one prevents `verified`
    hints: tuple[Gap, ...] = ()
    patched: "Assessment | None" = None  # the pinned commit against the receipt's
    check: GateResult | None = None  # on the patched tree
    evidence: Evidence | None = None  # the evidence for `check`, if it is trusted
    problem: Diagnostic | None = None  # why the pinned commit cannot be read

    @property
    def commit(self) -> str | None:
        """The commit with the patch applied, or the pinned commit if there is no patch."""
        return self.patched.candidate.head if self.patched else None

    @property
    def has_verdict(self) -> bool:
        """Whether the receipt was verified or refuted. A check that could not run does neither."""
        if self.receipt is None:
            return False
        status = self.check.status if self.check else None
        return status in _CONCLUSIVE or bool(self.faults and status in (None, *_NOT_RUN))

    @property
    def verified(self) -> bool:
        return self.check is not None and self.check.status == "pass" and not self.faults

    @property
    def state(self) -> TaskState:
        if self.verified:
            return "verified"
        if self.has_verdict or self.closed or (self.check and self.check.status in _NOT_RUN):
            return "failed"
        return "in_progress" if self.receipt else "pending"

    @property
    def mergeable(self) -> bool:
        """Whether the patch is verified, is claimed as a success, and changes something."""
        claims_success = self.receipt is not None and self.receipt.claims.success
        return self.verified and claims_success and bool(self.patched and self.patched.changes)

    @property
    def gaps(self) -> tuple[Gap, ...]:
        outcome: tuple[Gap, ...] = ()
        if self.receipt and self.check:
            outcome = (
                *_outcome_gaps(self.snapshot, self.receipt, self.check, no_faults=not self.faults),
            )
        return (*self.faults, *outcome, *self.hints)

    def verification(self, output: str) -> dict[str, Any] | None:
        """Build LexRunner's EngineVerification_v1, or return None if there is no verdict yet.

        deck logs stdout and stderr together, so all of `output` goes in `stdout_snip`.
        """
        receipt, evidence = self.receipt, self.evidence
        if receipt is None or not self.has_verdict:
            return None
        ended = (parse_time(evidence.started_at) or 0) + evidence.seconds if evidence else 0
        code, patch = evidence.exit_code if evidence else None, receipt.claims.patch
        return {
            "task_id": self.snapshot.task_id,
            "timestamp": to_iso(max(ended, self.received_at or 0)),
            "snapshot_hash": self.snapshot.snapshot_hash,
            "receipt_hash": contract_hash(receipt.record),
            "verified": self.verified,
            "cmd_ran": self.snapshot.verification.cmd,
            "exit_code": NO_EXIT_CODE if code is None else code,
            "stdout_snip": output,
            "stderr_snip": "",
            **({"patch_hash": contract_hash(patch)} if patch else {}),
            "patch_applied": bool(patch) and self.patched is not None,
            "agent_claimed": receipt.claims.success,
            "trust_gap": receipt.claims.success != self.verified,
            "failures": self._failures(),
        }

    def _failures(self) -> list[dict[str, str]]:
        failures = [
            {"type": gap.code, "message": gap.message, **({"file": gap.path} if gap.path else {})}
            for gap in self.faults
        ]
        if (check := self.check) and check.status != "pass":
            failures.append(
                {"type": check.failure_kind or check.status, "message": check.reason or ""}
            )
        return failures
