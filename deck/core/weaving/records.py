"""A weave as its journal tells it. None of this is a result: `assess` checks each part."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from deck.core.plans.model import Commit, Item, Plan
from deck.core.plans.order import Order, dependencies, order_of
from deck.core.text import count

PROCEDURE, MODE = "merge-weave-main", "senior-dev"
_BRANCHES = "deck-weave/"

AsideKind = Literal[
    "failed",  # a gate, on its own tree
    "blocked",  # a gate could not run
    "conflict",
    "pair",  # it passes alone, and fails with one other
    "breaks",  # it passes alone, and fails with several others
    "held",  # by a blocking gap, a send-back or a pause
    "dropped",
    "dependent",
]


def umbrella_branch(run_id: str) -> str:
    return _BRANCHES + run_id


class _Record(BaseModel):
    model_config = ConfigDict(
        frozen=True, alias_generator=to_camel, populate_by_name=True, defer_build=True
    )

    @classmethod
    def read(cls, value: object) -> Self | None:
        try:
            return cls.model_validate(value)
        except (ValidationError, RecursionError):
            return None

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)


class Batch(_Record):
    """A plan, fixed at commits. Its dependencies include those that ancestry shows."""

    plan: Plan
    base: Commit
    commits: dict[str, Commit]
    branches: dict[str, str] = {}  # of the items that are local branches
    only_item: str | None = None
    only_gate: str | None = None
    again: bool = False  # an earlier failure is not taken as the answer

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if not self.order.sound or self.items.keys() != self.commits.keys():
            raise ValueError("its items cannot be put in order")
        if self.only_item is not None and self.only_item not in self.items:
            raise ValueError("onlyItem is no item")
        return self

    @cached_property
    def order(self) -> Order:
        return order_of(self.plan.items)

    @cached_property
    def items(self) -> dict[str, Item]:
        return {item.name: item for item in self.plan.items}

    @property
    def chosen(self) -> tuple[str, ...]:
        """In merge order."""
        return self.order.sequence if self.only_item is None else (self.only_item,)

    def with_dependencies(self, names: Iterable[str]) -> tuple[str, ...]:
        """In merge order."""
        wanted = set(names) & self.items.keys()
        if any(self.items[name].deps for name in wanted):
            wanted |= dependencies(self.plan.items, wanted)
        return tuple(name for name in self.order.sequence if name in wanted)


def title_for(batch: Batch, *, umbrella: bool = True) -> str:
    items = count(len(batch.chosen), "item")
    return f"Weave {items} into {batch.plan.target}" if umbrella else f"Run the gates of {items}"


class Aside(_Record):
    """Why an item is not in the umbrella."""

    item: str
    kind: AsideKind
    others: tuple[str, ...] = ()  # whom it clashes with, or depends on
    gate: str | None = None
    tried: tuple[str, ...] = ()  # the items whose tree shows it
    note: str = ""


class Attempt(_Record):
    """The items that are being tried together, or in the end those of the umbrella."""

    members: tuple[str, ...] = ()
    gate: str | None = None  # while a failure is narrowed down, only this one runs
    aside: tuple[Aside, ...] = ()
    head: Commit | None = None
    tree: Commit | None = None


@dataclass
class Weaving:
    """One go at a weave state."""

    batch: Batch
    number: int  # counted from 1
    state: str
    makes_umbrella: bool
    since: float | None
    dropped: set[str] = field(default_factory=set)
    attempt: Attempt | None = None  # the latest
    settled: bool = False
    problem: str | None = None  # what last stopped the weaver

    @property
    def head(self) -> str | None:
        return self.attempt.head if self.settled and self.attempt else None
