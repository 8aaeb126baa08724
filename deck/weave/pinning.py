"""Fixes a plan at commits, with the dependencies that those commits show."""

from collections.abc import Mapping

from deck.assess.plan_commits import ItemCommit
from deck.assess.project import ForgeState, Project
from deck.core.diagnostics import DeckError, error, unknown_name
from deck.core.plans.ancestry import stances
from deck.core.plans.model import Plan
from deck.core.plans.order import order_of
from deck.core.weaving.gates import duties_of
from deck.core.weaving.records import Batch
from deck.git.batches import commits_beyond
from deck.git.remote import HEADS


def check_target(forge: ForgeState, target: str, path: str) -> None:
    if target not in (known := forge.policy.protected):
        raise DeckError(
            unknown_name("target_not_protected", path, "protected branch", target, known)
        )


def pinned(
    project: Project,
    plan: Plan,
    base: str,
    found: Mapping[str, ItemCommit],
    path: str,
    *,
    heed_messages: bool = False,
) -> Batch:
    """An item that stands on another brings it along, so it must go wherever that one goes.

    `heed_messages` adds what `Depends-on:` lines say of the plan's items. Raises DeckError.
    """
    if not plan.items:
        raise error("plan_empty", path, "The plan has no items.", "Create it again.")
    heads = {name: each.commit for name, each in found.items()}
    ahead = stances(commits_beyond(project.mirror.git, base, heads.values()), base, heads)
    items = []
    for item in plan.items:
        more: list[str] = []
        if stance := ahead.get(item.name):
            said = (word.removeprefix(HEADS) for word in stance.says if heed_messages)
            more = [name for name in (*stance.on, *said) if name in heads and name != item.name]
        items.append(item.model_copy(update={"deps": tuple(dict.fromkeys([*item.deps, *more]))}))
    if cycles := order_of(items).cycles:
        message = f"With what their commits show, these need each other: {' -> '.join(cycles[0])}."
        raise error("dependency_cycle", path, message, "Remove one of the dependencies.")
    local = {n: each.ref.removeprefix(HEADS) for n, each in found.items() if not each.on_forge}
    plan = plan.model_copy(update={"items": tuple(items), "git_inputs": None})
    return Batch(plan=plan, base=base, commits=heads, branches=local)


def narrowed(batch: Batch, forge: ForgeState, item: str | None, gate: str | None) -> Batch:
    """Raises DeckError for a name that would select nothing."""
    if item and item not in batch.items:
        raise DeckError(unknown_name("unknown_item", "onlyItem", "item", item[:200], batch.items))
    batch = Batch(**{**dict(batch), "only_item": item or None})
    duties = [each for name in batch.chosen for each in duties_of(batch, name, forge.policy)]
    if gate and all(gate not in (each.name, each.called) for each in duties):
        known = dict.fromkeys(each.called for each in duties)
        raise DeckError(unknown_name("unknown_gate", "onlyGate", "gate", gate[:200], known))
    return batch.model_copy(update={"only_gate": gate or None})
