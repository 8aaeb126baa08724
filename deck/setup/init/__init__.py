"""`deck init`: a list of small steps, each of which says what it did."""

from collections.abc import Callable

from deck.setup.init.base import find_base
from deck.setup.init.context import Context, Options, Talk
from deck.setup.init.policy import settle_policy
from deck.setup.init.remaining import list_remaining
from deck.setup.init.reviewer import choose_reviewer
from deck.setup.init.trial import try_gates
from deck.store.workspace import Workspace

__all__ = ["Options", "Talk", "initialise"]

STEPS: tuple[Callable[[Context], None], ...] = (
    choose_reviewer,
    settle_policy,
    try_gates,
    list_remaining,
)


def initialise(workspace: Workspace, options: Options, talk: Talk) -> None:
    """Raises DeckError."""
    context = Context(workspace, options, talk, find_base(workspace))
    for step in STEPS:
        step(context)
