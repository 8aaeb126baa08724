"""Checks a procedure as a graph: every state can be reached, and can lead to an end."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

from deck.core.diagnostics import Diagnostic, closest
from deck.core.procedures.catalog import Catalog
from deck.core.procedures.graph import routes_of
from deck.core.procedures.lint.sheet import Sheet, doubtful
from deck.core.procedures.model import Persona, Procedure, State
from deck.core.text import listed

Edges = Mapping[str, list[str]]
# Losing one of these from a state changes nothing about where it leads.
_WORDING = {"context", "description", "gates", "mode", "notes"}
_MAX_LOOPS = 20


def faults(procedure: Procedure, catalog: Catalog, sheet: Sheet) -> Iterator[Diagnostic]:
    """Each fault is told where it starts: a state that is at fault counts as an end."""
    edges, unsure = _edges(procedure, sheet)
    yield from _unreachable(procedure, edges, sheet)
    settled = {name for name, state in procedure.states.items() if state.end} | unsure
    for name, state in procedure.states.items():
        if name not in settled and not (state.actions or state.next or state.human):
            advice = "Give it `actions`, `next` or `end`."
            if sheet.lexrunner:
                advice = f"Give it transitions, or write `{name}: {{}}` there if it is a good end."
            yield sheet.fault("dead_end", ("states", name), f"Nothing leaves {name}.", advice)
        if not (state.actions or state.next):
            settled.add(name)
    for loop in _idle_loops(procedure, edges):
        settled.update(loop)
        message = f"This loop stops for nothing: {listed(loop, 8)}."
        advice = "Put a state with actions in it, or a route that counts `visits`."
        yield sheet.fault("dead_end", ("states", loop[0]), message, advice)
    for trap in _traps(edges, settled):
        settled.update(trap)
        message = f"No end can be reached from {listed(trap)}."
        yield sheet.fault("dead_end", ("states", trap[0]), message, "Add a way to an end.")
    yield from _second_merges(procedure, edges, sheet)
    if not unsure:
        yield from _stuck_personas(procedure, catalog, settled, sheet)


def stuck_as(
    mode: str, procedure: Procedure, personas: Mapping[str, Persona], ends: Collection[str] = ()
) -> tuple[str, str] | None:
    """A state that a run in this mode can enter and never finish from, and why."""
    edges: dict[str, list[str]] = {}
    bare = {}
    for name, state in procedure.states.items():
        persona = personas.get(state.mode or mode)
        barred = set(persona.forbidden) if persona and not state.human else set()
        routes = (r for at, r in routes_of(state) if at[0] != "actions" or at[1] not in barred)
        edges[name] = [route.to for route in routes]
        if persona and state.actions and state.actions.keys() <= barred:
            bare[name] = f"{persona.mode} forbids every action of {name}."
    reached = _reach(edges, [procedure.start])
    if name := next((each for each in reached if each in bare), ""):
        return name, bare[name]
    finals = {*ends, *(name for name, state in procedure.states.items() if state.end)}
    for trap in _traps({name: edges[name] for name in reached}, finals):
        return trap[0], f"With what {mode} forbids, no end can be reached from {listed(trap)}."
    return None


def _edges(procedure: Procedure, sheet: Sheet) -> tuple[Edges, set[str]]:
    """With typos read as they were meant; and the states that may lead further than is known."""
    edges: dict[str, list[str]] = {name: [] for name in procedure.states}
    unsure = set()
    for name, state in procedure.states.items():
        for _, route in routes_of(state):
            if route.to not in edges:
                unsure.add(name)
            meant = route.to if route.to in edges else closest(route.to, edges)
            edges[name] += [meant] if meant else []
        if any(not action.next for action in state.actions.values()):
            unsure.add(name)
    for place, value in sheet.lost.items():
        if place[0] == "states" and len(place) > 2 and place[2] not in _WORDING:
            in_action = place[2] == "actions" and place[4:5] not in ((), ("next",))
            if (name := str(place[1])) in edges and not (
                in_action and not _words(value) & set(edges)
            ):
                unsure.add(name)
                edges[name] += sorted(_words(value) & edges.keys())
    return edges, unsure


def _words(value: object) -> set[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return {word for each in items for word in _words(each)}
    return {value} if isinstance(value, str) else set()


def _unreachable(procedure: Procedure, edges: Edges, sheet: Sheet) -> Iterator[Diagnostic]:
    start = procedure.start if procedure.start in edges else closest(procedure.start, edges)
    lost_states = any(place[0] == "states" and len(place) == 2 for place in sheet.lost)
    if start is None or lost_states or sheet.lacks("initial"):
        return
    reached = _reach(edges, [start])
    if procedure.initial is None and _reordered_by_a_tool(procedure):
        message = f"The states look reordered, and a run would begin at {start}."
        found = sheet.fault("missing_key", ("states",), message, "Name the first as `initial`.")
        yield doubtful(found) if len(reached) == len(edges) else found
        return
    for name, state in procedure.states.items():
        if name not in reached:
            message, advice = f"No way leads from {start} to {name}.", "Add one, or remove it."
            found = sheet.fault("unreachable_state", ("states", name), message, advice)
            # A spare end skips no work.
            yield doubtful(found) if state.end else found


def _reordered_by_a_tool(procedure: Procedure) -> bool:
    """People put the ends last."""
    ends = [bool(state.end) for state in procedure.states.values()]
    by_name = list(procedure.states) == sorted(procedure.states)
    return ends != sorted(ends) and (ends[0] or by_name)


def _idle_loops(procedure: Procedure, edges: Edges) -> Iterator[list[str]]:
    idle = {n: s for n, s in procedure.states.items() if not (s.actions or s.merge or s.end)}
    counted = any(route.attempt == "next" for s in idle.values() for _, route in routes_of(s))
    left = {name: None for name, state in idle.items() if not _counts(state, attempts=counted)}
    for _ in range(_MAX_LOOPS):
        try:
            TopologicalSorter({n: [to for to in edges[n] if to in left] for n in left}).prepare()
        except CycleError as found:
            loop = [name for name in left if name in set(found.args[1])]
            yield loop
            left = dict.fromkeys(name for name in left if name not in loop)
        else:
            return


def _counts(state: State, *, attempts: bool) -> bool:
    """Whether its way on can differ from one round of a loop to the next."""
    paths = (path for _, route in routes_of(state) for path in route.when)
    return any(path.startswith("visits.") or (attempts and path == "attempt") for path in paths)


def _traps(edges: Edges, ends: Collection[str]) -> Iterator[list[str]]:
    back: dict[str, list[str]] = {name: [] for name in edges}
    for name, targets in edges.items():
        for target in targets:
            back.setdefault(target, []).append(name)
    free = set(_reach(back, ends))
    for name in edges:
        if name not in free:
            trap = list(_reach(edges, [name]))
            yield trap
            free.update(_reach(back, trap))


def _second_merges(procedure: Procedure, edges: Edges, sheet: Sheet) -> Iterator[Diagnostic]:
    merges = [name for name, state in procedure.states.items() if state.merge]
    for name in _reach(edges, (target for each in merges for target in edges[each])):
        if name in merges:
            message = f"{name} can follow a merge, and a run lands only once."
            advice = "Ask for the second merge in a run of its own."
            yield sheet.fault("second_merge", ("states", name, "merge"), message, advice)


def _stuck_personas(
    procedure: Procedure, catalog: Catalog, ends: Collection[str], sheet: Sheet
) -> Iterator[Diagnostic]:
    """An error if no mode can finish, and a warning about each of the others that lists it."""
    personas = {mode: each.model for mode, each in catalog.personas.items()}
    stuck = {m: stuck_as(m, procedure, personas, ends) for m in catalog.modes_for(procedure.id)}
    hopeless = all(stuck.values())
    for mode, found in stuck.items():
        if found and (hopeless or procedure.id in personas[mode].procedures):
            advice = "Forbid less, or add an action that it may take."
            fault = sheet.fault("dead_end", ("states", found[0]), found[1], advice)
            yield fault if hopeless else doubtful(fault)


def _reach(edges: Edges, starts: Iterable[str]) -> dict[str, None]:
    """Nearest first."""
    found = dict.fromkeys(name for name in starts if name in edges)
    queue = list(found)
    for name in queue:
        for target in edges[name]:
            if target in edges and target not in found:
                found[target] = None
                queue.append(target)
    return found
