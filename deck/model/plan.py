"""A weave's `plan.json`, in LexRunner's format and with its defaults, and its merge order."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Protocol

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer

from deck.lock.rules import is_branch_name
from deck.model.digests import contract_hash
from deck.model.validation import AuthoredModel, Text, Whole, matching

SCHEMA_VERSION = "1.0.0"
MAX_BYTES = 16 << 20


Name = Annotated[
    Text, matching(r"(?=.*\S)[^\x00-\x1f\x7f\ud800-\udfff]{1,1000}", "Give a name on one line")
]
Commit = Annotated[
    str, matching(r"[0-9a-f]{40}|[0-9a-f]{64}", "Give the commit's full hash, in lower case")
]
Version = Annotated[Text, matching(r"1\.\d+\.\d+", 'deck reads versions 1.x.y. Write "1.0.0"')]
Rank = Literal["senior", "mid", "junior"]

Edges = Mapping[str, Sequence[str]]


def _branch(name: str) -> str:
    if not is_branch_name(name):
        raise ValueError("Give a branch's short name, such as main")
    return name


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("This should be a number")
    return value


Branch = Annotated[Text, AfterValidator(_branch)]
# JavaScript prints 2.0 as 2.
Number = Annotated[
    float,
    Field(ge=0, allow_inf_nan=False),
    BeforeValidator(_not_boolean),
    PlainSerializer(lambda value: int(value) if value == int(value) else value),
]


class Mount(AuthoredModel):
    """A mount of a gate's container."""

    source: Text
    target: Text
    type: Literal["bind", "volume"] = "bind"


class Container(AuthoredModel):
    """The container that a gate asks to run in."""

    image: Text
    entrypoint: Any = None
    mounts: tuple[Mount, ...] | None = None


class PlanGate(AuthoredModel):
    """A command that must pass for one item."""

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


class Tier(AuthoredModel):
    """LexRunner's rating of how senior an agent an item needs."""

    suggested: Rank
    actual: Rank | None = None
    escalated: bool = False
    escalation_reason: Text | None = None
    mismatch: bool | None = None


class PlanItem(AuthoredModel):
    """A branch to merge, with the items that it depends on and its own gates."""

    name: Name
    deps: tuple[Name, ...] = ()
    gates: tuple[PlanGate, ...] = ()
    tier: Tier | None = None


class Retries(AuthoredModel):
    """How often a failing gate is tried, and the delay between attempts."""

    max_attempts: Whole = Field(default=1, ge=1)
    backoff_seconds: Number = 0


class MergeRule(AuthoredModel):
    """LexRunner's merge rule, which has only one type."""

    type: Literal["strict-required"] = "strict-required"


class AdminGreen(AuthoredModel):
    """LexRunner's setting for who may override a failed gate."""

    allowed_users: tuple[Text, ...] | None = None
    require_reason: bool = False


class PlanOverrides(AuthoredModel):
    """The `overrides` section of a plan's policy."""

    admin_green: AdminGreen | None = None


class Performance(AuthoredModel):
    """LexRunner's memory and cache settings."""

    max_memory_mb: Number | None = Field(default=None, alias="maxMemoryMB")
    batch_size: Number = 50
    cache_ttl_seconds: Number = Field(default=3600, alias="cacheTTLSeconds")
    enable_caching: bool = True
    throttle_on_memory: bool = True
    memory_threshold_percent: Number = 80


class Security(AuthoredModel):
    """LexRunner's limits on vulnerabilities, by severity."""

    block_critical: bool = True
    block_high: bool = True
    max_medium: Number = 5
    max_low: Number = 10


class PlanPolicy(AuthoredModel):
    """A plan's own rules for its gates."""

    required_gates: tuple[Name, ...] = ()
    optional_gates: tuple[Name, ...] = ()
    max_workers: Whole = Field(default=1, ge=1)
    block_on: tuple[Text, ...] = ()  # parts of gate names
    merge_rule: MergeRule = Field(default_factory=MergeRule)
    retries: dict[str, Retries] = Field(default_factory=dict)
    overrides: PlanOverrides = Field(default_factory=PlanOverrides)
    performance: Performance | None = None
    security: Security | None = None


class PinnedRef(AuthoredModel):
    """A ref, and the commit that it pointed to when the plan was made."""

    ref: Name
    commit: Commit


class PinnedItem(PinnedRef):
    """The ref and commit of one item."""

    item: Name


class GitInputs(AuthoredModel):
    """The repository and the commits that a plan was made from."""

    schema_version: Text = SCHEMA_VERSION
    repository: Text
    checkout_remote: Text = "origin"
    acquisition: Literal["local-only", "fetch"] = "local-only"
    target: PinnedRef
    sources: tuple[PinnedItem, ...] = ()


class Plan(AuthoredModel):
    """The items to merge into a target branch, with their dependencies and gates."""

    schema_version: Version
    target: Branch = "main"
    policy: PlanPolicy | None = None
    items: tuple[PlanItem, ...] = ()
    git_inputs: GitInputs | None = None

    @property
    def rules(self) -> PlanPolicy:
        """The plan's policy, or the defaults. It only ever adds to the project's policy."""
        return self.policy or PlanPolicy()

    @property
    def pins(self) -> dict[str, PinnedItem]:
        return {pin.item: pin for pin in self.git_inputs.sources} if self.git_inputs else {}

    @property
    def digest(self) -> str:
        """The plan's hash, as in LexRunner's gate manifests."""
        return contract_hash(self.to_json())

    def to_json(self) -> dict[str, Any]:
        """Return the plan as JSON, with every default filled in."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)

    def to_bytes(self) -> bytes:
        """Serialize the plan. Equal plans give equal bytes."""
        text = json.dumps(self.to_json(), indent=2, sort_keys=True, ensure_ascii=False)
        return text.encode(errors="backslashreplace") + b"\n"


class Dependent(Protocol):
    """A node of the dependency graph: anything with a name and dependencies."""

    @property
    def name(self) -> str: ...
    @property
    def deps(self) -> Sequence[str]: ...


class OrderNode(NamedTuple):
    """A name and its dependencies, for ordering when there is no full `PlanItem`."""

    name: str
    deps: Sequence[str]


class MergeOrder(NamedTuple):
    """Items sorted into dependency levels, with whatever prevents a complete order."""

    levels: tuple[tuple[str, ...], ...]  # each needs only the levels before it; sorted by name
    cycles: tuple[tuple[str, ...], ...]  # one for each cyclic group, as a closed path
    unknown: tuple[tuple[str, str], ...]  # (item, a dependency that is not an item)
    duplicates: tuple[str, ...]
    edges: int

    @property
    def sequence(self) -> tuple[str, ...]:
        """The merge order, without the items that depend on a cycle or an unknown item."""
        return tuple(name for level in self.levels for name in level)

    @property
    def parallelism(self) -> int:
        return max(map(len, self.levels), default=0)

    @property
    def is_valid(self) -> bool:
        """Whether every item could be ordered."""
        return not (self.cycles or self.unknown or self.duplicates)


def merge_order(items: Sequence[Dependent]) -> MergeOrder:
    """Sort items topologically, and find cycles, unknown dependencies and duplicate names."""
    needs = _dependency_edges(items)
    needed_by = _reversed(needs)
    waiting = {name: len(deps) for name, deps in needs.items()}
    levels, ready = [], [name for name, count in waiting.items() if not count]
    while ready:
        levels.append(tuple(sorted(ready)))
        ready = []
        for name in levels[-1]:
            del waiting[name]
            for dependent in needed_by.get(name, ()):
                waiting[dependent] -= 1
                if not waiting[dependent]:
                    ready.append(dependent)
    stuck = {name: [dep for dep in needs[name] if dep in waiting] for name in waiting}
    return MergeOrder(
        levels=tuple(levels),
        cycles=tuple(
            sorted(filter(None, (_cycle(stuck, component) for component in _components(stuck))))
        ),
        unknown=tuple((name, dep) for name in stuck for dep in needs[name] if dep not in needs),
        duplicates=tuple(name for name, n in Counter(i.name for i in items).items() if n > 1),
        edges=sum(map(len, needs.values())),
    )


def _dependency_edges(items: Iterable[Dependent]) -> dict[str, list[str]]:
    """Map each item to its distinct dependencies. Items that share a name count as one."""
    needs: dict[str, dict[str, None]] = {}
    for item in items:
        needs.setdefault(item.name, {}).update(dict.fromkeys(item.deps))
    return {name: list(deps) for name, deps in needs.items()}


def dependents(items: Iterable[Dependent], names: Iterable[str]) -> dict[str, str]:
    """Map each item that depends on any of `names`, even indirectly, to the nearest of them."""
    return _reached(_reversed(_dependency_edges(items)), names)


def dependencies(items: Iterable[Dependent], names: Iterable[str]) -> set[str]:
    """Return everything that any of `names` depends on, even indirectly."""
    return set(_reached(_dependency_edges(items), names))


def _reached(edges: Edges, starts: Iterable[str]) -> dict[str, str]:
    """Map each node that is reachable from `starts` to the nearest start."""
    reached: dict[str, str] = {}
    queue = [(name, name) for name in dict.fromkeys(starts)]
    for name, start in queue:
        for other in edges.get(name, ()):
            if other not in reached:
                reached[other] = start
                queue.append((other, start))
    return reached


def _reversed(edges: Edges) -> dict[str, list[str]]:
    back: dict[str, list[str]] = {}
    for name, others in edges.items():
        for other in others:
            back.setdefault(other, []).append(name)
    return back


def _components(edges: Edges) -> list[set[str]]:
    """Return the strongly connected components, using Kosaraju's algorithm."""
    finished, seen = [], set()
    for start in edges:
        stack = [] if start in seen else [(start, iter(edges[start]))]
        seen.add(start)
        while stack:
            name, rest = stack[-1]
            if (unvisited := next((dep for dep in rest if dep not in seen), None)) is None:
                finished.append(name)
                stack.pop()
            else:
                seen.add(unvisited)
                stack.append((unvisited, iter(edges[unvisited])))
    back, components = _reversed(edges), []
    for start in reversed(finished):
        if start in seen:
            seen.remove(start)
            members = [start]
            for name in members:
                more = [other for other in back.get(name, ()) if other in seen]
                seen.difference_update(more)
                members += more
            components.append(set(members))
    return components


def _cycle(edges: Edges, component: set[str]) -> tuple[str, ...]:
    """Return the shortest cycle through a component's first name, or () if there is none."""
    start = min(component)
    came_from, queue = {start: start}, [start]
    for name in queue:
        for dep in edges[name]:
            if dep == start:
                path = [start, name]
                while path[-1] != start:
                    path.append(came_from[path[-1]])
                return tuple(reversed(path))
            if dep in component and dep not in came_from:
                came_from[dep] = name
                queue.append(dep)
    return ()
