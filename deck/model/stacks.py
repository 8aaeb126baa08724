"""The records of requests that are built on one another, or that conflict with one another."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from deck.model.text import listed

if TYPE_CHECKING:
    from deck.model.changes import FileChange

# How a parent's head relates to the request: contained in it, equal to its head, ahead of the
# commits that they share, or replaced by a head that lacks some of those.
ParentState = Literal["current", "same_head", "ahead", "rewritten"]

_PARENT_STATES: dict[ParentState, str] = {
    "current": "",
    "same_head": ", which is at the same commit",
    "ahead": ", without its newer commits",
    "rewritten": ", as it was before it was rewritten",
}


@dataclass(frozen=True)
class Parent:
    """An open request whose commits another request contains."""

    run_id: str
    branch: str
    state: ParentState = "current"

    @property
    def description(self) -> str:
        """The branch, and which version of it the child contains."""
        return self.branch + _PARENT_STATES[self.state]


class Layer(NamedTuple):
    """One request's part of what a stack would land."""

    base: str  # a commit in the mirror: the target with the earlier layers merged into it
    changes: "tuple[FileChange, ...]"


@dataclass(frozen=True)
class Stack:
    """A request's open parents, and its change divided among them and itself."""

    parents: tuple[Parent, ...]  # nearest last
    # One for each parent, then the request's own. Empty if one of them conflicts with the target.
    layers: tuple[Layer, ...] = ()

    @property
    def own(self) -> Layer | None:
        """The request's own change, if there is one to show apart from its parents'."""
        return self.layers[-1] if self.layers and self.layers[-1].changes else None


@dataclass(frozen=True)
class Collision:
    """Another open request that conflicts with this one. It blocks nothing."""

    run_id: str
    branch: str
    files: tuple[str, ...]

    @property
    def message(self) -> str:
        return (
            f"It conflicts with the open request for {self.branch} in {listed(self.files, 5)}. "
            "Whichever lands second must resolve that."
        )
