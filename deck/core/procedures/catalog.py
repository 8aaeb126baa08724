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
from deck.core.procedures.model import ALL, DEFINITION_VERSION, Persona, Procedure
from deck.lock.document import Document

Origin = Literal["builtin", "forge", "draft"]
Kind = Literal["procedures", "personas"]
KINDS: tuple[Kind, ...] = ("procedures", "personas")
SUFFIXES = (".yaml", ".yml", ".json")
M = TypeVar("M", Procedure, Persona)


@dataclass(frozen=True)
class File:
    kind: Kind
    origin: Origin
    path: str
    data: bytes


@dataclass(frozen=True)
class Defined(Generic[M]):
    model: M
    origin: Origin
    path: str
    document: Document  # as written, for line numbers and for the journal

    @property
    def edition(self) -> str:
        return digest(self.document.value)[:16]


@dataclass(frozen=True)
class Catalog:
    procedures: Mapping[str, Defined[Procedure]] = field(default_factory=dict)
    personas: Mapping[str, Defined[Persona]] = field(default_factory=dict)
    problems: tuple[Diagnostic, ...] = ()  # files that could not be read, and repeated names

    def over(self, other: "Catalog") -> "Catalog":
        """Both, with this one's winning where a name is shared."""
        return Catalog(
            {**other.procedures, **self.procedures},
            {**other.personas, **self.personas},
            (*other.problems, *self.problems),
        )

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
    for file in files:
        try:
            document = read_document(file.data, file.path)
            if file.kind == "procedures":
                procedure = read_procedure(document, file.path)
                _add(procedures, procedure.id, Defined(procedure, file.origin, file.path, document))
            else:
                persona = read_persona(document, file.path)
                _add(personas, persona.mode, Defined(persona, file.origin, file.path, document))
        except DeckError as cause:
            problems += cause.diagnostics
    return Catalog(procedures, personas, tuple(problems))


def is_lexrunner(document: Document) -> bool:
    return isinstance(document.value, dict) and "schemaVersion" in document.value


def read_procedure(document: Document, path: str) -> Procedure:
    if is_lexrunner(document):
        return build(LexRunnerProcedure, document, path).converted()
    check_version(document, path, DEFINITION_VERSION)
    return build(Procedure, document, path)


def read_persona(document: Document, path: str) -> Persona:
    check_version(document, path, DEFINITION_VERSION)
    return build(Persona, document, path)


def catalog_kept(value: object, path: str) -> Catalog:
    """The definitions that a journal keeps. They are drafts until something vouches for them."""
    return _kept(json.dumps(value), path.rpartition("/")[2])


@lru_cache(maxsize=128)
def _kept(text: str, path: str) -> Catalog:
    value = json.loads(text)
    lists = {kind: value.get(kind) if isinstance(value, dict) else None for kind in KINDS}
    return catalog_of(
        File(kind, "draft", path, json.dumps(each, ensure_ascii=False).encode(errors="replace"))
        for kind, items in lists.items()
        for each in (items if isinstance(items, list) else ())
    )


def _add(known: dict[str, Defined[M]], name: str, new: Defined[M]) -> None:
    if first := known.get(name):
        key = "id" if isinstance(new.model, Procedure) else "mode"
        message, line = f'{first.path} also defines "{name}".', new.document.line_of((key,))
        raise DeckError(Diagnostic("duplicate_name", new.path, message, "Rename one.", line=line))
    known[name] = new
