"""LexRunner's TaskSnapshot_v1 and TaskReceipt_v1, with its own field names."""

import contextlib
import json
from functools import cache
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from deck.core.contract_hash import contract_hash
from deck.core.diagnostics import DeckError, Diagnostic
from deck.core.plain_schema import PlainSchema

SNAPSHOT = "snapshot"  # the parameter that holds one
SCHEMA_VERSION = "1.0.0"

Determinism = Literal["D1", "D2", "D3"]


def inside(path: str) -> str:
    """Raises ValueError unless it is a plain path below the top of a repository."""
    if "\0" in path or any(part.lower() in ("", ".", "..", ".git") for part in path.split("/")):
        raise ValueError("give a path inside the repository, from its top")
    return path


def _worded(text: str) -> str:
    if "\0" in text or not text.strip():
        raise ValueError("it cannot be blank, or hold a NUL character")
    return text


Inside = Annotated[str, Field(max_length=1_000), AfterValidator(inside)]
Words = Annotated[str, AfterValidator(_worded)]
TaskId = Annotated[str, Field(max_length=200), AfterValidator(_worded)]


class _Kept(BaseModel):
    """A snapshot's hash covers every key, so none is dropped."""

    model_config = ConfigDict(frozen=True, strict=True, extra="allow", defer_build=True)


class Repo(_Kept):
    id: str
    root: str
    commit_sha: str = Field(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})$")


class Scope(_Kept):
    write_globs: list[str] = []
    deny_globs: list[str] = []


class Failure(_Kept):
    message: str
    file_rel: Inside
    line: int | None = None


class Target(_Kept):
    path_rel: Inside
    hunk: str
    hunk_sha256: str


class Expect(_Kept):
    exit_code: int = Field(default=0, ge=0, le=255)
    must_include: list[str] = []
    must_not_include: list[str] = []


class Verification(_Kept):
    cmd: Words
    expect: Expect


class Snapshot(_Kept):
    schema_version: Literal["1.0.0"]
    task_id: TaskId
    procedure: str
    determinism: Determinism
    repo: Repo
    scope: Scope
    failure: Failure
    targets: list[Target] = Field(min_length=1, max_length=100)
    invariants: list[Any] = []
    verification: Verification
    snapshot_hash: str

    @property
    def record(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)

    @property
    def true_hash(self) -> str:
        return contract_hash(self.model_dump(exclude_unset=True, exclude={"snapshot_hash"}))

    @property
    def writable(self) -> list[str]:
        return self.scope.write_globs or [target.path_rel for target in self.targets]


class _Said(BaseModel):
    """A receipt's hash is taken after unknown keys are dropped."""

    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False, defer_build=True)


class Assumption(_Said):
    type: Literal["scope", "codebase", "env", "intent", "dependency", "test"]
    text: str
    validated: bool | None = None
    evidence: str | None = None


class Claims(_Said):
    success: bool
    patch: str | None = Field(default=None, description="A unified diff against repo.commit_sha.")
    files_touched: list[str] = Field(description="Every file that the patch changes.")
    rationale: str
    confidence: Literal["high", "medium", "low"]
    invariants_respected: list[str] | None = None
    assumptions_made: list[Assumption] = []


class Search(_Said):
    query: str
    roots: list[str]
    method: str | None = None
    results_count: int | None = None
    time_ms: float | None = None


class TokenUsage(_Said):
    input: int
    output: int
    total: int


class Cost(_Said):
    token_usage: TokenUsage | None = None
    tool_calls_count: int | None = None
    elapsed_ms: float | None = None


class AgentVerification(_Said):
    cmd_ran: bool
    exit_code: int | None = None
    output_snip: str | None = None


class Receipt(_Said):
    schema_version: Literal["1.0.0"]
    task_id: str
    snapshot_hash: str
    claims: Claims
    blockers: list[str] = []
    search_activity: list[Search] = []
    cost: Cost = Field(default_factory=Cost)
    agent_verification: AgentVerification | None = None

    @property
    def record(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)


R = TypeVar("R", Snapshot, Receipt)


def parsed(kind: type[R], value: object) -> R | None:
    """From a journal, where anything may stand in its place."""
    try:
        return kind.model_validate(value)
    except ValidationError:
        return None


def required(kind: type[R], value: object, code: str, path: str) -> R:
    """From a caller, who may send it as JSON text. Raises DeckError with up to ten faults."""
    if isinstance(value, str):
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(value)
    try:
        return kind.model_validate(value)
    except ValidationError as cause:
        raise DeckError(*(_explained(each, code, path) for each in cause.errors()[:10])) from None


def _explained(fault: ErrorDetails, code: str, path: str) -> Diagnostic:
    place = ".".join([path, *map(str, fault["loc"])])[:200]
    said = fault["msg"].removeprefix("Value error, ").replace("Input", "it", 1)
    reason = {"model_type": "it should be an object", "missing": "it is missing"}.get(
        fault["type"], said
    )
    message = f"{place} cannot be used: {reason[0].lower()}{reason[1:]}."
    return Diagnostic(code, place, message, "Correct it and send it again.")


@cache
def receipt_schema() -> dict[str, Any]:
    """In one piece, since some clients follow no `$ref`."""
    schema = Receipt.model_json_schema(schema_generator=PlainSchema)
    named = schema.pop("$defs")

    def spelt_out(part: Any) -> Any:
        if not isinstance(part, dict):
            return part
        part = named[part["$ref"].rpartition("/")[2]] if "$ref" in part else part
        noise = ("title", "description") if "properties" in part else ("default",)
        return {name: spelt_out(each) for name, each in part.items() if name not in noise}

    return dict(spelt_out(schema))
