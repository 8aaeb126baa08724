"""The procedures and personas that a workspace can use, and where each came from."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Generic, Literal, TypeVar

from deck.core.authored import build, check_version, read_document
from deck.core.diagnostics import DeckError, Diagnostic
from deck.core.digests import digest
from deck.core.procedures.lexrunner import LexRunnerProcedure
from deck.core.procedures.literals import as_meant
from deck.core.procedures.model import ALL, DEFINITION_VERSION, Persona, Procedure
from deck.lock.document import MAX_DEPTH, MAX_VALUES, Document

Origin = Literal["builtin", "forge", "draft"]
Kind = Literal["procedures", "personas"]
KINDS: tuple[Kind, ...] = ("procedures", "personas")
NAME_KEYS: Mapping[Kind, str] = {"procedures": "id", "personas": "mode"}
SUFFIXES = (".yaml", ".yml", ".json")
M = TypeVar("M", Procedure, Persona)


@dataclass(frozen=True)
class File:
    kind: Kind
    origin: Origin
    path: str
    data: bytes | Document


@dataclass(frozen=True)
class Defined(Generic[M]):
    model: M
    origin: Origin
    path: str
    document: Document  # as written, for line numbers and for the journal

    @property
    def edition(self) -> str:
        """The order of keys counts: a run begins at the first state."""
        return digest(json.dumps(self.document.value).encode())[:16]


@dataclass(frozen=True)
class Broken:
    """A file that defines nothing, until it is mended."""

    kind: Kind
    origin: Origin
    path: str
    document: Document

    @property
    def name(self) -> str:
        """What it was most likely meant to define."""
        value = self.document.value
        said = value.get(NAME_KEYS[self.kind]) if isinstance(value, dict) else None
        return said if isinstance(said, str) else self.path.rpartition("/")[2].rpartition(".")[0]


@dataclass(frozen=True)
class Catalog:
    procedures: Mapping[str, Defined[Procedure]] = field(default_factory=dict)
    personas: Mapping[str, Defined[Persona]] = field(default_factory=dict)
    problems: tuple[Diagnostic, ...] = ()  # files that could not be read, and repeated names
    broken: tuple[Broken, ...] = ()
    shadowed: tuple[Defined[Procedure] | Defined[Persona], ...] = ()

    def over(self, other: "Catalog") -> "Catalog":
        """Both, with this one's winning where a name is shared."""
        return Catalog(
            {**other.procedures, **self.procedures},
            {**other.personas, **self.personas},
            (*other.problems, *self.problems),
            (*other.broken, *self.broken),
            (
                *other.shadowed,
                *self.shadowed,
                *(each for name, each in other.procedures.items() if name in self.procedures),
                *(each for name, each in other.personas.items() if name in self.personas),
            ),
        )

    def names(self, kind: Kind) -> list[str]:
        """With those of broken files, since to name one of them is no second fault."""
        return [*getattr(self, kind), *(each.name for each in self.broken if each.kind == kind)]

    def modes_for(self, procedure: str) -> list[str]:
        """Built-in personas cannot know a project's procedures, so they take unlisted ones."""
        listing = [m for m, each in self.personas.items() if procedure in each.model.procedures]
        return listing or [m for m, each in self.personas.items() if each.origin == "builtin"]

    def gates_named(self, procedure: Procedure, mode: str | None = None) -> list[str]:
        """Those that the policy must have for the procedure to run."""
        states = procedure.states.values()
        modes = filter(None, [mode, *(state.mode for state in states)])
        lists = [procedure.completion_gates, *(state.gates for state in states)]
        lists += [self.personas[m].model.completion_gates for m in modes if m in self.personas]
        return list(dict.fromkeys(gate for gates in lists for gate in gates if gate != ALL))


def catalog_of(files: Iterable[File]) -> Catalog:
    """One bad file costs one definition."""
    procedures: dict[str, Defined[Procedure]] = {}
    personas: dict[str, Defined[Persona]] = {}
    problems: list[Diagnostic] = []
    broken: list[Broken] = []
    for file in files:
        document = Document()
        try:
            data = file.data
            document = read_document(data, file.path) if isinstance(data, bytes) else data
            document = Document(as_meant(document.value), document.lines)
            if file.kind == "procedures":
                procedure = read_procedure(document, file.path)
                _add(procedures, procedure.id, Defined(procedure, file.origin, file.path, document))
            else:
                persona = read_persona(document, file.path)
                _add(personas, persona.mode, Defined(persona, file.origin, file.path, document))
        except DeckError as cause:
            problems += cause.diagnostics
            broken.append(Broken(file.kind, file.origin, file.path, document))
    return Catalog(procedures, personas, tuple(problems), tuple(broken))


def is_lexrunner(document: Document) -> bool:
    """By most of its signs, so that one slip does not get it read in the other shape."""
    if not isinstance(value := document.value, dict):
        return False
    keys = sum(key in value for key in ("schemaVersion", "initialState", "transitions"))
    return keys + isinstance(value.get("states"), list) >= 2


def read_procedure(document: Document, path: str) -> Procedure:
    if is_lexrunner(document):
        document = build(LexRunnerProcedure, document, path).converted(document)
    check_version(document, path, DEFINITION_VERSION)
    return build(Procedure, document, path)


def read_persona(document: Document, path: str) -> Persona:
    check_version(document, path, DEFINITION_VERSION)
    return build(Persona, document, path)


def catalog_kept(value: object, path: str) -> Catalog:
    """The definitions that a journal keeps. They are drafts until something vouches for them."""
    lists = {kind: value.get(kind) if isinstance(value, dict) else None for kind in KINDS}
    kept = [
        (kind, json.dumps(each))
        for kind, items in lists.items()
        for each in (items if isinstance(items, list) else ())
        if _within_limits(each)
    ]
    return _kept(tuple(kept), path.rpartition("/")[2])


@lru_cache(maxsize=128)
def _kept(texts: tuple[tuple[Kind, str], ...], path: str) -> Catalog:
    """Not through YAML, which reads some of JSON's numbers and characters differently."""
    return catalog_of(File(kind, "draft", path, Document(json.loads(text))) for kind, text in texts)


def _within_limits(value: object) -> bool:
    """Those of a file."""
    level, size = [value], 0
    for _ in range(MAX_DEPTH + 1):
        holders = (each for each in level if isinstance(each, dict | list))
        level = [item for h in holders for item in (h.values() if isinstance(h, dict) else h)]
        size += len(level)
        if not level or size > 2 * MAX_VALUES:
            break
    return not level


def _add(known: dict[str, Defined[M]], name: str, new: Defined[M]) -> None:
    if first := known.get(name):
        key = "id" if isinstance(new.model, Procedure) else "mode"
        message, line = f'{first.path} also defines "{name}".', new.document.line_of((key,))
        raise DeckError(Diagnostic("duplicate_name", new.path, message, "Rename one.", line=line))
    known[name] = new
