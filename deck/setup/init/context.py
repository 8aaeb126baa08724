"""What the steps of `deck init` share."""

from dataclasses import dataclass, field
from typing import Protocol

from deck.core.diagnostics import Diagnostic
from deck.core.policy import Policy
from deck.setup.init.base import Base
from deck.store.workspace import Workspace


class Talk(Protocol):
    """The person at the terminal. Ask nothing unless `interactive`."""

    @property
    def interactive(self) -> bool: ...

    def say(self, line: str = "") -> None: ...

    def ask(self, question: str, default: str = "") -> str: ...

    def confirm(self, question: str, *, default: bool) -> bool: ...


@dataclass(frozen=True)
class Options:
    reviewer: str | None = None
    key: str | None = None
    trial: bool = True
    register: tuple[str, ...] = ()  # clients, as typed
    agents_md: bool = False
    hook: tuple[str, ...] = ()  # clients, as typed


@dataclass
class Context:
    workspace: Workspace
    options: Options
    talk: Talk
    base: Base
    reviewer: str = ""
    public_key: str = ""
    draft: Policy | None = None  # a policy that the forge has yet to get
    # What to do before all else: a sentence, then any lines to copy.
    first: list[tuple[str, ...]] = field(default_factory=list)
    failed: list[Diagnostic] = field(default_factory=list)  # asked for, and not done
