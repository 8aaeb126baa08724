"""Turns branches or pull requests into a plan's items, and says which cannot be in it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from deck.core.plans.ancestry import Stance
from deck.core.plans.model import Item
from deck.core.plans.order import dependents, order_of

MERGED = "The target holds it already."


@dataclass(frozen=True)
class Offer:
    """A branch or a pull request."""

    ref: str
    commit: str
    says: tuple[str, ...] = ()  # dependencies that are named outside its commits


@dataclass
class Draft:
    items: list[Item] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # by name, the reason
    unknown: list[tuple[str, str]] = field(default_factory=list)  # (item, what it names)


@dataclass(frozen=True)
class Meaning:
    """What a name on a `Depends-on:` line stands for."""

    name: str
    landed: bool = False


def draft_items(
    offers: Mapping[str, Offer],
    stances: Mapping[str, Stance],
    meaning_of: Callable[[str, str], Meaning | None],
) -> Draft:
    """`meaning_of(item, word)` is None for a word that names nothing.

    `stances` lacks what has landed, and may hold more than `offers`: those must not come along.
    """
    draft, items = Draft(), []
    for name in sorted(offers):
        if (stance := stances.get(name)) is None or not stance.related:
            draft.left_out[name] = "It shares no history with the target." if stance else MERGED
            continue
        deps = {on for on in stance.on if on in stances}
        for word in dict.fromkeys((*offers[name].says, *stance.says)):
            if (meant := meaning_of(name, word)) is None:
                draft.unknown.append((name, word))
            elif not meant.landed and meant.name != name:
                has_landed = meant.name in offers and meant.name not in stances
                deps.update([] if has_landed else [meant.name])
        items.append(Item(name=name, deps=tuple(sorted(deps))))
    order = order_of(items)
    stuck = {
        name: f'It depends on "{dep}", which is not in the plan.' for name, dep in order.unknown
    }
    for cycle in order.cycles:
        stuck.update(dict.fromkeys(cycle, f"It is in a cycle: {' -> '.join(cycle[:12])}."))
    for name, cause in dependents(items, stuck).items():
        stuck.setdefault(name, f'It depends on "{cause}", which is left out.')
    draft.items = [item for item in items if item.name not in stuck]
    draft.left_out = dict(sorted({**draft.left_out, **stuck}.items()))
    return draft
