"""`deck init`: a list of small steps, each of which says what it did."""

from collections.abc import Callable

from deck.core.diagnostics import DeckError
from deck.setup.init.agents import clients_asked, tell_agents
from deck.setup.init.base import find_base
from deck.setup.init.context import Context, Options, Talk
from deck.setup.init.policy import settle_policy
from deck.setup.init.remaining import list_remaining
from deck.setup.init.reviewer import choose_reviewer
from deck.setup.init.tool_hook import hooks_asked, install_hooks
from deck.setup.init.trial import try_gates
from deck.store.workspace import Workspace

__all__ = ["Options", "Talk", "initialise"]

STEPS: tuple[Callable[[Context], None], ...] = (
    choose_reviewer,
    settle_policy,
    try_gates,
    tell_agents,
    install_hooks,
    list_remaining,
)


def initialise(workspace: Workspace, options: Options, talk: Talk) -> None:
    """Raises DeckError."""
    asked: dict[object, object] = {
        tell_agents: clients_asked(options),
        install_hooks: hooks_asked(options),
    }
    for_agents = any(asked.values()) and options.reviewer is None and options.key is None
    context = Context(workspace, options, talk, find_base(workspace))
    # Registering needs no key, so it must not stop to ask for one.
    alone = for_agents and (context.base.policy is not None or not talk.interactive)
    for step in filter(asked.get, STEPS) if alone else STEPS:
        step(context)
    if context.failed:
        raise DeckError(*context.failed)
