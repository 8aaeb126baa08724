"""A procedure as a graph of states."""

from collections.abc import Iterator

from deck.core.authored import Place
from deck.core.procedures.model import Procedure, Route, State


def routes_of(state: State) -> Iterator[tuple[Place, Route]]:
    """Each with its place within the state."""
    for name, action in state.actions.items():
        yield from ((("actions", name, "next", at), each) for at, each in enumerate(action.next))
    yield from ((("next", at), each) for at, each in enumerate(state.next))
    yield from ((("onFail", at), each) for at, each in enumerate(state.on_fail))


def ways_from(procedure: Procedure, start: str) -> dict[str, list[str]]:
    """The shortest way to each state that can be reached, nearest first."""
    ways: dict[str, list[str]] = {start: []} if start in procedure.states else {}
    queue = list(ways)
    for name in queue:
        for _, route in routes_of(procedure.states[name]):
            if route.to in procedure.states and route.to not in ways:
                ways[route.to] = [*ways[name], route.to]
                queue.append(route.to)
    return ways


def way_ahead(procedure: Procedure, start: str) -> list[str]:
    """The states between here and the nearest good end."""
    ways = ways_from(procedure, start).items()
    return next((way for name, way in ways if procedure.states[name].end == "completed"), [])
