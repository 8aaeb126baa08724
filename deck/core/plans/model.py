"""`plan.json`, in LexRunner's format and with its defaults."""

import json
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer

from deck.core.authored import Authored, Text, Whole, matching
from deck.core.contract_hash import contract_hash
from deck.core.diagnostics import DeckError
from deck.core.plans.reading import read_model
from deck.lock.rules import is_branch_name

SCHEMA_VERSION = "1.0.0"
MAX_BYTES = 16 << 20


def _branch(name: str) -> str:
    if not is_branch_name(name):
        raise ValueError("Give a branch's short name, such as main")
    return name


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("This should be a number")
    return value


Name = Annotated[
    Text, matching(r"(?=.*\S)[^\x00-\x1f\x7f\ud800-\udfff]{1,1000}", "Give a name on one line")
]
Branch = Annotated[Text, AfterValidator(_branch)]
Commit = Annotated[
    str, matching(r"[0-9a-f]{40}|[0-9a-f]{64}", "Give the commit's full hash, in lower case")
]
Version = Annotated[Text, matching(r"1\.\d+\.\d+", 'deck reads versions 1.x.y. Write "1.0.0"')]
# JavaScript prints 2.0 as 2.
Number = Annotated[
    float,
    Field(ge=0, allow_inf_nan=False),
    BeforeValidator(_not_boolean),
    PlainSerializer(lambda value: int(value) if value == int(value) else value),
]
Rank = Literal["senior", "mid", "junior"]


class Mount(Authored):
    source: Text
    target: Text
    type: Literal["bind", "volume"] = "bind"


class Container(Authored):
    image: Text
    entrypoint: Any = None
    mounts: tuple[Mount, ...] | None = None


class PlanGate(Authored):
    name: Name
    run: Annotated[Text, matching(r"(?s).*\S.*", "Give a command")]
    cwd: Text | None = None
    env: dict[Annotated[str, matching(r"[^=\x00]+", "This is not a variable's name")], Text] = (
        Field(default_factory=dict)
    )
    runtime: Literal["local", "container", "ci-service"] = "local"
    artifacts: tuple[Text, ...] = ()
    input: Any = None
    timeout_ms: Whole | None = Field(default=None, gt=0, le=86_400_000)
    container: Container | None = None


class Tier(Authored):
    suggested: Rank
    actual: Rank | None = None
    escalated: bool = False
    escalation_reason: Text | None = None
    mismatch: bool | None = None


class Item(Authored):
    name: Name
    deps: tuple[Name, ...] = ()
    gates: tuple[PlanGate, ...] = ()
    tier: Tier | None = None


class Retries(Authored):
    max_attempts: Whole = Field(default=1, ge=1)
    backoff_seconds: Number = 0


class MergeRule(Authored):
    type: Literal["strict-required"] = "strict-required"


class AdminGreen(Authored):
    allowed_users: tuple[Text, ...] | None = None
    require_reason: bool = False


class Overrides(Authored):
    admin_green: AdminGreen | None = None


class Performance(Authored):
    max_memory_mb: Number | None = Field(default=None, alias="maxMemoryMB")
    batch_size: Number = 50
    cache_ttl_seconds: Number = Field(default=3600, alias="cacheTTLSeconds")
    enable_caching: bool = True
    throttle_on_memory: bool = True
    memory_threshold_percent: Number = 80


class Security(Authored):
    block_critical: bool = True
    block_high: bool = True
    max_medium: Number = 5
    max_low: Number = 10


class PlanPolicy(Authored):
    required_gates: tuple[Name, ...] = ()
    optional_gates: tuple[Name, ...] = ()
    max_workers: Whole = Field(default=1, ge=1)
    block_on: tuple[Text, ...] = ()  # parts of gate names
    merge_rule: MergeRule = Field(default_factory=MergeRule)
    retries: dict[str, Retries] = Field(default_factory=dict)
    overrides: Overrides = Field(default_factory=Overrides)
    performance: Performance | None = None
    security: Security | None = None


class Pinned(Authored):
    ref: Name
    commit: Commit


class PinnedItem(Pinned):
    item: Name


class GitInputs(Authored):
    schema_version: Text = SCHEMA_VERSION
    repository: Text
    checkout_remote: Text = "origin"
    acquisition: Literal["local-only", "fetch"] = "local-only"
    target: Pinned
    sources: tuple[PinnedItem, ...] = ()


class Plan(Authored):
    schema_version: Version
    target: Branch = "main"
    policy: PlanPolicy | None = None
    items: tuple[Item, ...] = ()
    git_inputs: GitInputs | None = None

    @property
    def rules(self) -> PlanPolicy:
        """Its policy, or the defaults. It adds to the project's policy and never replaces it."""
        return self.policy or PlanPolicy()

    @property
    def pins(self) -> dict[str, PinnedItem]:
        return {pin.item: pin for pin in self.git_inputs.sources} if self.git_inputs else {}

    @property
    def digest(self) -> str:
        """The one in LexRunner's gate manifests."""
        return contract_hash(self.to_json())

    def to_json(self) -> dict[str, Any]:
        """With every default filled in."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)

    def to_bytes(self) -> bytes:
        """Equal plans give equal bytes."""
        text = json.dumps(self.to_json(), indent=2, sort_keys=True, ensure_ascii=False)
        return text.encode(errors="backslashreplace") + b"\n"


def parse_plan(data: bytes, path: str = "plan.json") -> Plan:
    """A plan that can be put in order. Raises DeckError with every fault found."""
    plan, faults = read_model(Plan, data, path)
    if plan is None or faults:
        raise DeckError(*(fault for _, fault in faults))
    return plan
