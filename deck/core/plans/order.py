"""A plan as a graph. Each edge is visited a fixed number of times, and nothing recurses."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

Edges = Mapping[str, Sequence[str]]


class Dependent(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def deps(self) -> Sequence[str]: ...


class Node(NamedTuple):
    """An item's place in the graph, where there is no whole item."""

    name: str
    deps: Sequence[str]


@dataclass(frozen=True)
class Order:
    levels: tuple[tuple[str, ...], ...]  # each needs only the levels before it; sorted by name
    cycles: tuple[tuple[str, ...], ...]  # one for each knot, as a path that ends where it began
    unknown: tuple[tuple[str, str], ...]  # (item, a dependency that is no item)
    duplicates: tuple[str, ...]
    edges: int

    @property
    def sequence(self) -> tuple[str, ...]:
        """The merge order. It lacks whatever needs a cycle or an unknown item."""
        return tuple(name for level in self.levels for name in level)

    @property
    def parallelism(self) -> int:
        return max(map(len, self.levels), default=0)

    @property
    def sound(self) -> bool:
        return not (self.cycles or self.unknown or self.duplicates)


def order_of(items: Sequence[Dependent]) -> Order:
    needs = needs_of(items)
    needed_by = _reversed(needs)
    waiting = {name: len(deps) for name, deps in needs.items()}
    levels, ready = [], [name for name, count in waiting.items() if not count]
    while ready:
        levels.append(tuple(sorted(ready)))
        ready = []
        for name in levels[-1]:
            del waiting[name]
            for follower in needed_by.get(name, ()):
                waiting[follower] -= 1
                if not waiting[follower]:
                    ready.append(follower)
    stuck = {name: [dep for dep in needs[name] if dep in waiting] for name in waiting}
    return Order(
        levels=tuple(levels),
        cycles=tuple(sorted(filter(None, (_cycle(stuck, knot) for knot in _knots(stuck))))),
        unknown=tuple((name, dep) for name in stuck for dep in needs[name] if dep not in needs),
        duplicates=tuple(name for name, n in Counter(i.name for i in items).items() if n > 1),
        edges=sum(map(len, needs.values())),
    )


def needs_of(items: Iterable[Dependent]) -> dict[str, list[str]]:
    """Each item's dependencies, once each. Items that share a name count as one."""
    needs: dict[str, dict[str, None]] = {}
    for item in items:
        needs.setdefault(item.name, {}).update(dict.fromkeys(item.deps))
    return {name: list(deps) for name, deps in needs.items()}


def dependents(items: Iterable[Dependent], names: Iterable[str]) -> dict[str, str]:
    """Every item that needs one of `names`, however indirectly, with the nearest that it needs."""
    return _reached(_reversed(needs_of(items)), names)


def dependencies(items: Iterable[Dependent], names: Iterable[str]) -> set[str]:
    """Everything that one of `names` needs, however indirectly."""
    return set(_reached(needs_of(items), names))


def _reached(edges: Edges, starts: Iterable[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    queue = [(name, name) for name in dict.fromkeys(starts)]
    for name, start in queue:
        for other in edges.get(name, ()):
            if other not in found:
                found[other] = start
                queue.append((other, start))
    return found


def _reversed(edges: Edges) -> dict[str, list[str]]:
    back: dict[str, list[str]] = {}
    for name, others in edges.items():
        for other in others:
            back.setdefault(other, []).append(name)
    return back


def _knots(edges: Edges) -> list[set[str]]:
    """The strongly connected components, by Kosaraju's two passes."""
    finished, seen = [], set()
    for start in edges:
        stack = [] if start in seen else [(start, iter(edges[start]))]
        seen.add(start)
        while stack:
            name, rest = stack[-1]
            if (fresh := next((dep for dep in rest if dep not in seen), None)) is None:
                finished.append(name)
                stack.pop()
            else:
                seen.add(fresh)
                stack.append((fresh, iter(edges[fresh])))
    back, knots = _reversed(edges), []
    for start in reversed(finished):
        if start in seen:
            seen.remove(start)
            members = [start]
            for name in members:
                more = [other for other in back.get(name, ()) if other in seen]
                seen.difference_update(more)
                members += more
            knots.append(set(members))
    return knots


def _cycle(edges: Edges, knot: set[str]) -> tuple[str, ...]:
    """The shortest way from a knot's first name back to it. Empty if there is none."""
    start = min(knot)
    came_from, queue = {start: start}, [start]
    for name in queue:
        for dep in edges[name]:
            if dep == start:
                path = [start, name]
                while path[-1] != start:
                    path.append(came_from[path[-1]])
                return tuple(reversed(path))
            if dep in knot and dep not in came_from:
                came_from[dep] = name
                queue.append(dep)
    return ()
