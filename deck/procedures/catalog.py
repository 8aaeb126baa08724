"""Parses procedure and persona files into a `Catalog`, which records where each came from."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from deck.lock.document import MAX_DEPTH, MAX_VALUES, Document
from deck.model.diagnostics import DeckError, Diagnostic
from deck.model.digests import digest
from deck.model.validation import build, check_version, read_document
from deck.procedures.lexrunner_format import LexRunnerProcedure
from deck.procedures.model import ALL, DEFINITION_VERSION, Persona, Procedure

_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_NUMBER = re.compile(r"[-+]?(\d{1,18}\.?\d{0,30}|\.\d{1,30})([eE][-+]?\d{1,3})?")

Origin = Literal["builtin", "forge", "draft"]
Kind = Literal["procedures", "personas"]
KINDS: tuple[Kind, ...] = ("procedures", "personas")
NAME_KEYS: Mapping[Kind, str] = {"procedures": "id", "personas": "mode"}
SUFFIXES = (".yaml", ".yml", ".json")
M = TypeVar("M", Procedure, Persona)


def restore_schema_types(value: Any, *, in_schema: bool = False) -> Any:
    """Copy a definition, restoring the numbers and `null` types in its JSON Schemas.

    deck's YAML reader leaves a decimal as text, and reads the type name `null` as None.
    """
    if isinstance(value, list):
        return [restore_schema_types(each, in_schema=in_schema) for each in value]
    if not isinstance(value, dict):
        return value
    copy = {
        k: restore_schema_types(v, in_schema=in_schema or k == "schema") for k, v in value.items()
    }
    if in_schema and "type" in copy:
        types = copy["type"]
        if isinstance(types, list):
            copy["type"] = ["null" if each is None else each for each in types]
    # A parameter's default is next to its schema, not inside it.
    schema = copy if in_schema else copy.get("schema")
    keys: tuple[str, ...] = _BOUNDS if in_schema else ()
    if isinstance(schema, dict) and schema.get("type") == "number":
        keys += ("default", "const", "enum")
    return copy | {key: _number(copy[key]) for key in keys if key in copy}


def _number(value: object) -> object:
    if isinstance(value, list):
        return [_number(each) for each in value]
    if isinstance(value, str) and _NUMBER.fullmatch(value) and math.isfinite(float(value)):
        return float(value)
    return value


class DefinitionFile(NamedTuple):
    """A procedure or persona file that has not been validated yet."""

    kind: Kind
    origin: Origin
    path: str
    data: bytes | Document


@dataclass(frozen=True)
class Definition(Generic[M]):
    """A valid procedure or persona, with its source."""

    model: M
    origin: Origin
    path: str
    document: Document  # as written, for line numbers and for the journal

    @cached_property
    def edition(self) -> str:
        """A digest of the content. Key order counts, because a run begins at the first state."""
        return digest(json.dumps(self.document.value).encode())[:16]


class BrokenDefinition(NamedTuple):
    """A file that failed to load, stored so that lint can report its other faults."""

    kind: Kind
    origin: Origin
    path: str
    document: Document

    @property
    def name(self) -> str:
        """The name that the file most likely meant to define."""
        value = self.document.value
        declared = value.get(NAME_KEYS[self.kind]) if isinstance(value, dict) else None
        return (
            declared
            if isinstance(declared, str)
            else self.path.rpartition("/")[2].rpartition(".")[0]
        )


@dataclass(frozen=True)
class Catalog:
    """Procedures by id and personas by mode, with the files that failed or were overridden."""

    procedures: Mapping[str, Definition[Procedure]] = field(default_factory=dict)
    personas: Mapping[str, Definition[Persona]] = field(default_factory=dict)
    problems: tuple[Diagnostic, ...] = ()  # files that could not be read, and repeated names
    broken: tuple[BrokenDefinition, ...] = ()
    shadowed: tuple[Definition[Procedure] | Definition[Persona], ...] = ()

    def over(self, other: "Catalog") -> "Catalog":
        """Merge two catalogs. Where both define a name, this one's definition is used."""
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
        """Return the defined names, and those of broken files: using one is no second fault."""
        return [*getattr(self, kind), *(each.name for each in self.broken if each.kind == kind)]

    def modes_for(self, procedure: str) -> list[str]:
        """Return the personas that list a procedure, or all built-in ones if none does.

        Built-in personas cannot list a project's own procedures.
        """
        listing = [m for m, each in self.personas.items() if procedure in each.model.procedures]
        return listing or [m for m, each in self.personas.items() if each.origin == "builtin"]

    def gates_named(self, procedure: Procedure, mode: str | None = None) -> list[str]:
        """Return the gates that the policy must define for the procedure to run."""
        states = procedure.states.values()
        modes = filter(None, [mode, *(state.mode for state in states)])
        lists = [procedure.completion_gates, *(state.gates for state in states)]
        lists += [self.personas[m].model.completion_gates for m in modes if m in self.personas]
        return list(dict.fromkeys(gate for gates in lists for gate in gates if gate != ALL))


def build_catalog(files: Iterable[DefinitionFile]) -> Catalog:
    """Parse files into a catalog. A bad file becomes a problem, and the others still load."""
    procedures: dict[str, Definition[Procedure]] = {}
    personas: dict[str, Definition[Persona]] = {}
    problems: list[Diagnostic] = []
    broken: list[BrokenDefinition] = []
    for file in files:
        document = Document()
        try:
            data = file.data
            document = read_document(data, file.path) if isinstance(data, bytes) else data
            document = Document(restore_schema_types(document.value), document.lines)
            if file.kind == "procedures":
                procedure = read_procedure(document, file.path)
                _add(
                    procedures,
                    procedure.id,
                    Definition(procedure, file.origin, file.path, document),
                )
            else:
                persona = read_persona(document, file.path)
                _add(personas, persona.mode, Definition(persona, file.origin, file.path, document))
        except DeckError as cause:
            problems += cause.diagnostics
            broken.append(BrokenDefinition(file.kind, file.origin, file.path, document))
    return Catalog(procedures, personas, tuple(problems), tuple(broken))


def is_lexrunner(document: Document) -> bool:
    """Detect LexRunner's format by two of its four signs, so that one typo cannot change it."""
    if not isinstance(value := document.value, dict):
        return False
    keys = sum(key in value for key in ("schemaVersion", "initialState", "transitions"))
    return keys + isinstance(value.get("states"), list) >= 2


def read_procedure(document: Document, path: str) -> Procedure:
    """Validate a procedure in deck's or LexRunner's format. Raise DeckError if it is invalid."""
    if is_lexrunner(document):
        document = build(LexRunnerProcedure, document, path).converted(document)
    check_version(document, path, DEFINITION_VERSION)
    return build(Procedure, document, path)


def read_persona(document: Document, path: str) -> Persona:
    """Validate a persona. Raise DeckError if it is invalid."""
    check_version(document, path, DEFINITION_VERSION)
    return build(Persona, document, path)


def catalog_from_journal(value: object, path: str) -> Catalog:
    """Parse the definitions stored in a journal. They are untrusted, so they count as drafts."""
    lists = {kind: value.get(kind) if isinstance(value, dict) else None for kind in KINDS}
    stored = [
        (kind, json.dumps(each))
        for kind, items in lists.items()
        for each in (items if isinstance(items, list) else ())
        if _within_limits(each)
    ]
    return _parse_stored(tuple(stored), path.rpartition("/")[2])


@lru_cache(maxsize=128)
def _parse_stored(texts: tuple[tuple[Kind, str], ...], path: str) -> Catalog:
    """Parse as JSON, because YAML reads some of JSON's numbers and characters differently."""
    return build_catalog(
        DefinitionFile(kind, "draft", path, Document(json.loads(text))) for kind, text in texts
    )


def _within_limits(value: object) -> bool:
    """Return whether a stored definition is within a file's limits on depth and size."""
    level, size = [value], 0
    for _ in range(MAX_DEPTH + 1):
        containers = (each for each in level if isinstance(each, dict | list))
        level = [item for c in containers for item in (c.values() if isinstance(c, dict) else c)]
        size += len(level)
        if not level or size > 2 * MAX_VALUES:
            break
    return not level


def _add(known: dict[str, Definition[M]], name: str, new: Definition[M]) -> None:
    if first := known.get(name):
        key = "id" if isinstance(new.model, Procedure) else "mode"
        message, line = f'{first.path} also defines "{name}".', new.document.line_of((key,))
        raise DeckError(Diagnostic("duplicate_name", new.path, message, "Rename one.", line=line))
    known[name] = new
