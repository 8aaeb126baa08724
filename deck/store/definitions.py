"""Procedures and personas on disk: the built-in ones, and the working tree's drafts."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from deck.core.diagnostics import DeckError, Diagnostic
from deck.core.procedures.catalog import KINDS, SUFFIXES, Catalog, File, Kind, catalog_of
from deck.lock.document import MAX_BYTES
from deck.paths import BUILTIN
from deck.store import files

# A journal keeps its own copy of a built-in. This lists every edition that deck has shipped, so
# that the copy can be told from a forgery after an upgrade.
EDITIONS = BUILTIN / "editions.txt"


@cache
def builtin_names(kind: Kind) -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in (BUILTIN / kind).glob("*.yaml")))


@cache
def builtin(kind: Kind, name: str) -> Catalog:
    """One at a time, since reading them all would slow every command."""
    if name not in builtin_names(kind):
        return Catalog()
    data = (BUILTIN / kind / f"{name}.yaml").read_bytes()
    return catalog_of([File(kind, "builtin", f"built-in {name}", data)])


@cache
def builtins(kinds: tuple[Kind, ...] = KINDS) -> Catalog:
    whole = Catalog()
    for kind in kinds:
        for name in builtin_names(kind):
            whole = builtin(kind, name).over(whole)
    return whole


@cache
def shipped_editions() -> frozenset[str]:
    """Lines of `kind name edition`."""
    return frozenset(EDITIONS.read_text().splitlines())


def drafts(root: Path) -> Catalog:
    found: list[File] = []
    problems: list[Diagnostic] = []
    for kind in KINDS:
        try:
            names = [n for n in sorted(files.names(root, ".deck", kind)) if is_definition(n)]
        except DeckError as cause:
            problems += cause.diagnostics
            continue
        for name in names:
            try:
                data = files.read(root, ".deck", kind, name, limit=MAX_BYTES) or b""
                found.append(File(kind, "draft", f".deck/{kind}/{name}", data))
            except DeckError as cause:
                problems += cause.diagnostics
    catalog = catalog_of(found)
    return replace(catalog, problems=(*problems, *catalog.problems))


def is_definition(name: str) -> bool:
    """Not an editor's backup or lock file."""
    return name.lower().endswith(SUFFIXES) and not name.startswith((".", "#"))
