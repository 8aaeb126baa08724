"""What can be known to be wrong with a procedure or a persona before it runs."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice

from deck.core.diagnostics import Diagnostic
from deck.core.procedures.catalog import Catalog, Defined
from deck.core.procedures.lint import flow, gates, grounding, personas, receipts, states, texts
from deck.core.procedures.lint.facts import Known
from deck.core.procedures.lint.reading import Reading, read_broken, read_defined
from deck.core.procedures.model import Persona, Procedure

MAX_FAULTS = 200  # in one file
SHADOWED = "draft_shadowed"


def faults_of(defined: Defined[Procedure], catalog: Catalog) -> list[Diagnostic]:
    """Errors and warnings that do not depend on the policy."""
    return _in_order(_faults(read_defined(defined), catalog, None))


def persona_faults(defined: Defined[Persona], catalog: Catalog) -> list[Diagnostic]:
    """Errors and warnings that do not depend on the policy."""
    return _in_order(_faults(read_defined(defined), catalog, None))


def errors_in_run(defined: Defined[Procedure], mode: str, catalog: Catalog) -> list[Diagnostic]:
    """What stops a run from starting. The other procedures that a persona lists do not."""
    found = faults_of(defined, catalog)
    for name in dict.fromkeys([mode, *(state.mode for state in defined.model.states.values())]):
        if (persona := catalog.personas.get(name or "")) and persona.origin != "builtin":
            found += [e for e in persona_faults(persona, catalog) if e.code != "unknown_procedure"]
    return [each for each in found if each.severity == "error"]


def catalog_faults(
    catalog: Catalog, policy_gates: Collection[str] | None = None
) -> list[Diagnostic]:
    """Everything about a project's own files. Gates are checked only if the policy's are given."""
    found: dict[str, list[Diagnostic]] = {}
    for problem in catalog.problems:
        found.setdefault(problem.path, []).append(problem)
    readings = [read_broken(each) for each in catalog.broken if each.path in found]
    readings += [read_defined(e) for e in catalog.procedures.values() if e.origin != "builtin"]
    readings += [read_defined(e) for e in catalog.personas.values() if e.origin != "builtin"]
    for reading in readings:
        faults = _in_order(_faults(reading, catalog, policy_gates))
        found.setdefault(reading.sheet.path, []).extend(faults)
    return [fault for path in sorted(found) for fault in _in_order(found[path])]


def shadowed_drafts(catalog: Catalog, root: str = "the root branch") -> Iterator[Diagnostic]:
    """Working-tree files that would change something, but that no run uses yet."""
    for draft in (each for each in catalog.shadowed if each.origin == "draft"):
        model = draft.model
        key, name = ("id", model.id) if isinstance(model, Procedure) else ("mode", model.mode)
        used = catalog.procedures[name] if key == "id" else catalog.personas[name]
        if used.edition != draft.edition:
            whose = "deck's built-in" if used.origin == "builtin" else "the forge's copy of"
            message = f"Runs use {whose} {name}. This draft applies once it is on {root}."
            advice = f"To try it before then, use deck.testing or give it another {key}."
            line = draft.document.line_of((key,))
            yield Diagnostic(SHADOWED, draft.path, message, advice, "warning", line)


def _faults(
    reading: Reading, catalog: Catalog, policy_gates: Collection[str] | None
) -> Iterator[Diagnostic]:
    sheet, model = reading.sheet, reading.model
    yield from reading.remarks
    if isinstance(model, Procedure):
        known = Known.of([model], catalog, sheet)
        yield from states.faults(model, catalog, sheet)
        yield from grounding.faults(model, sheet)
        yield from receipts.faults(model, sheet)
        yield from texts.faults(model, known, sheet)
        yield from flow.faults(model, catalog, sheet)
    elif isinstance(model, Persona):
        yield from personas.faults(model, catalog, sheet)
    if model and policy_gates is not None:
        yield from gates.faults(model, policy_gates, sheet)


def _in_order(faults: Iterable[Diagnostic]) -> list[Diagnostic]:
    """By line. What an alias repeats is told once."""
    found = list(islice(faults, MAX_FAULTS + 1))
    if len(found) > MAX_FAULTS:
        message, advice = f"It has over {MAX_FAULTS} faults.", "Mend these, and check it again."
        found[-1] = Diagnostic("too_big", found[0].path, message, advice, line=1)
    return sorted(dict.fromkeys(found), key=lambda each: each.line or 0)
