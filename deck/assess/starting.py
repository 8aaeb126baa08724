"""A run's first event. An agent starts runs, and a reviewer starts weaves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from deck.assess.project import ForgeState
from deck.core.journal import Event
from deck.core.procedures.catalog import Catalog
from deck.store.journal import RunDir
from deck.store.workspace import RUNS, Workspace


@dataclass(frozen=True)
class Order:
    mode: str
    procedure: str
    repo: str
    task: str | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    agent: str | None = None  # the client's own name for itself
    related: Sequence[str] = ()  # earlier runs


def run_dir_in(workspace: Workspace) -> RunDir:
    from ulid import ULID

    return RunDir(workspace.common_dir, (*RUNS, str(ULID())))


def started(
    catalog: Catalog, order: Order, run_id: str, forge: ForgeState | None, base: str | None
) -> Event:
    """Holds the definitions, so that the run keeps them."""
    defined = catalog.procedures[order.procedure]
    states = defined.model.states.values()
    modes = dict.fromkeys([order.mode, *filter(None, (state.mode for state in states))])
    fields = {
        "runId": run_id,
        "mode": order.mode,
        "procedure": order.procedure,
        "repo": order.repo,
        "task": order.task,
        "params": dict(order.params),
        "agent": order.agent,
        "related": list(order.related),
        "base": base,
        "policy": forge.policy_commit if forge else None,
        "gates": list(forge.policy.gates) if forge else [],
        "definitions": {
            "procedures": [defined.document.value],
            "personas": [catalog.personas[mode].document.value for mode in modes],
        },
    }
    return Event("run_started", fields)
