"""A weave's data: the records in its journal, and the matrix of items by gates that is shown.

A weave merges a plan's items into one umbrella commit, and sets aside those that fail.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, ValidationError, model_validator

from deck.model.gates import IN_PROGRESS, GateResult
from deck.model.merge import Assessment
from deck.model.plan import Commit, MergeOrder, Plan, PlanItem, dependencies, merge_order
from deck.model.runs import QueueStatus
from deck.model.stored import StoredModel
from deck.model.text import count, listed

PROCEDURE, MODE = "merge-weave-main", "senior-dev"
_BRANCH_PREFIX = "deck-weave/"

ExclusionKind = Literal[
    "failed",  # a gate failed on the item's own tree
    "blocked",  # a gate could not run
    "conflict",
    "pair",  # it passes alone, and fails with one other
    "breaks",  # it passes alone, and fails with several others
    "held",  # by a blocking gap, a send-back or a pause
    "dropped",  # by a reviewer
    "dependent",  # it depends on an item that is set aside
]

ItemStatus = Literal[
    "pass", "fail", "blocked", "skipped", "merged", "pending", "running", "unchecked"
]
Stage = Literal["items", "umbrella", "interrupted", "stopped", "settled"]
NO_GATES = "Neither the policy nor the plan has a gate for it, so nothing was checked."


def umbrella_branch(run_id: str) -> str:
    return _BRANCH_PREFIX + run_id


class _EventRecord(StoredModel):
    """A model that is stored in journal events."""

    @classmethod
    def read(cls, value: object) -> Self | None:
        """Parse an event's fields. Return None if they are invalid."""
        try:
            return cls.model_validate(value)
        except (ValidationError, RecursionError):
            return None

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)


class Batch(_EventRecord):
    """A plan with every item pinned to a commit. Dependencies include those from git ancestry."""

    plan: Plan
    base: Commit
    commits: dict[str, Commit]
    # Of the items that are local branches.
    branches: dict[str, str] = Field(default_factory=dict)
    only_item: str | None = None
    only_gate: str | None = None
    again: bool = False  # rerun failed gates instead of reusing their results
    # The run, if the items are a reviewer's accepted requests. Those are tested only together.
    accepted_in: str | None = None

    @model_validator(mode="after")
    def _check_items(self) -> Self:
        if not self.order.is_valid or self.items.keys() != self.commits.keys():
            raise ValueError("its items cannot be put in order")
        if self.only_item is not None and self.only_item not in self.items:
            raise ValueError("onlyItem is not an item of the plan")
        return self

    @cached_property
    def order(self) -> MergeOrder:
        return merge_order(self.plan.items)

    @cached_property
    def sequence(self) -> tuple[str, ...]:
        """The items in merge order. Accepted requests keep the order that they were accepted in."""
        names = tuple(self.commits)
        in_order = (set(self.items[n].deps) <= set(names[:at]) for at, n in enumerate(names))
        return names if self.accepted_in and all(in_order) else self.order.sequence

    @cached_property
    def items(self) -> dict[str, PlanItem]:
        return {item.name: item for item in self.plan.items}

    @property
    def chosen(self) -> tuple[str, ...]:
        """The names of the items to check, in merge order."""
        return self.sequence if self.only_item is None else (self.only_item,)

    def with_dependencies(self, names: Iterable[str]) -> tuple[str, ...]:
        """Return the named items and everything that they depend on, in merge order."""
        wanted = set(names) & self.items.keys()
        if any(self.items[name].deps for name in wanted):
            wanted |= dependencies(self.plan.items, wanted)
        return tuple(name for name in self.sequence if name in wanted)


def weave_title(batch: Batch, *, umbrella: bool = True) -> str:
    """Return the title of a run that weaves the batch, or that only runs its gates."""
    if batch.accepted_in:
        return count(len(batch.chosen), "accepted request")
    items = count(len(batch.chosen), "item")
    return f"Weave {items} into {batch.plan.target}" if umbrella else f"Run the gates of {items}"


class Exclusion(_EventRecord):
    """Why an item is not in the umbrella."""

    item: str
    kind: ExclusionKind
    others: tuple[str, ...] = ()  # the items that it clashes with, or depends on
    gate: str | None = None
    tried: tuple[str, ...] = ()  # the items whose merged tree shows the failure
    note: str = ""


class WeaveAttempt(_EventRecord):
    """A set of items that are being tried together. The last attempt is the umbrella."""

    members: tuple[str, ...] = ()
    gate: str | None = None  # while a failure is narrowed down, only this one runs
    aside: tuple[Exclusion, ...] = ()
    head: Commit | None = None
    tree: Commit | None = None


@dataclass
class WeaveState:
    """The progress of one weave in a run. A retry or a dropped item starts a new one."""

    batch: Batch
    number: int  # counted from 1
    state: str
    makes_umbrella: bool
    since: float | None
    dropped: set[str] = field(default_factory=set)
    attempt: WeaveAttempt | None = None  # the latest
    settled: bool = False
    problem: str | None = None  # what last stopped the worker

    @property
    def head(self) -> str | None:
        """The umbrella commit, once the weave has settled."""
        return self.attempt.head if self.settled and self.attempt else None


@dataclass(frozen=True)
class WeaveRow:
    """One item of a weave: its gate results, and whether it is in the umbrella."""

    name: str
    level: int  # from 1
    deps: tuple[str, ...]
    commit: str
    status: ItemStatus  # of its own tree
    gates: tuple[GateResult, ...] = ()
    change: Assessment | None = None  # what it adds to the base and its dependencies
    woven: bool = False  # the mirror shows its commit in the umbrella
    aside: Exclusion | None = None
    reason: str = ""
    proof: GateResult | None = None  # the result for which it was set aside
    is_confirmed: bool = False  # deck's own merge or evidence shows why it was set aside


class WeaveMatrix(NamedTuple):
    """A weave as the TUI, the CLI and MCP show it: a row for each item, a column for each gate."""

    target: str
    base: str
    stage: Stage
    makes_umbrella: bool
    rows: tuple[WeaveRow, ...]
    trying: tuple[str, ...] = ()  # the items of the tree that `gates` are for
    gates: tuple[GateResult, ...] = ()
    head: str | None = None
    tree: str | None = None
    problem: str | None = None
    partial: bool = False  # only one item or gate was asked for
    together: bool = False  # the items are tested only together

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(gate.name for row in self.rows for gate in row.gates))

    @property
    def cells(self) -> tuple[GateResult, ...]:
        """Every gate result: first those of the combined tree, then those of each item."""
        return (*self.gates, *(gate for row in self.rows for gate in row.gates))

    @property
    def all_green(self) -> bool:
        statuses = {row.status for row in self.rows} - {"skipped", "merged"}
        return statuses == {"pass"}

    @property
    def tally(self) -> str:
        """A summary such as "3 of 4 items woven, 1 set aside"."""
        aside = sum(row.aside is not None and not row.woven for row in self.rows)
        good = sum(row.woven if self.head else row.status == "pass" for row in self.rows)
        text = f"{good} of {count(len(self.rows), 'item')} {'woven' if self.head else 'passed'}"
        return f"{text}, {aside} set aside" if aside and self.makes_umbrella else text

    def place(self, place: QueueStatus) -> QueueStatus:
        """Return the run's queue status, updated with the weave's progress."""
        if self.stage == "interrupted":
            return QueueStatus(place.state, "human", "verify", "weave interrupted")
        if self.together and self.stage in ("items", "umbrella"):
            is_searching = 0 < len(self.trying) < sum(not row.aside for row in self.rows)
            return place._replace(note="finding a failure" if is_searching else "")
        if self.stage == "umbrella":
            return place._replace(note=f"trying {count(len(self.trying), 'item')}")
        return place if place.need in ("paused", "question") else place._replace(note=self.tally)


def item_status(gates: Sequence[GateResult]) -> ItemStatus:
    """Combine an item's gate results into one status."""
    statuses = {gate.status for gate in gates}
    if statuses & set(IN_PROGRESS):
        return "running" if "running" in statuses else "pending"
    if statuses & {"fail", "timeout"}:
        return "fail"
    if "blocked" in statuses:
        return "blocked"
    return "pass" if statuses <= {"pass"} else "unchecked"


def exclusion_from_gates(item: str, gates: Sequence[GateResult]) -> Exclusion | None:
    """Return the exclusion for an item whose own gates did not all pass, or None if they did."""
    if failed := next((each for each in gates if each.status in ("fail", "timeout")), None):
        return Exclusion(item=item, kind="failed", gate=failed.name, note=failed.reason or "")
    if unmet := next((each for each in gates if each.status != "pass"), None):
        return Exclusion(item=item, kind="blocked", gate=unmet.name, note=unmet.reason or "")
    return None


def exclusion_reason(exclusion: Exclusion, target: str, files: Sequence[str] = ()) -> str:
    """Explain why an item was set aside. `files` are the conflicting paths, if any."""
    others, gate = listed(exclusion.others), exclusion.gate
    match exclusion.kind:
        case "failed":
            text = f"{gate} fails on its own tree."
        case "blocked":
            text = f"{gate} could not run." if gate else ""
        case "conflict" if files:
            text = f"It conflicts with {others or target} in {listed(files, 10)}."
        case "conflict":
            text = f"It cannot be merged with {others or target}."
        case "pair":
            text = f"{gate} fails when it is merged with {others}. Each passes without the other."
        case "breaks" if len(exclusion.tried) == 1:
            text = f"{gate} fails on its own tree."
        case "breaks":
            before = count(max(len(exclusion.tried) - 1, 0), "item")
            text = f"{gate} fails once it joins the {before} before it."
        case "dependent":
            text = f"It depends on {others}, which is set aside."
        case "dropped":
            text = "A reviewer dropped it."
        case "held":
            text = ""
    return f"{text} {exclusion.note[:1000]}".strip()
