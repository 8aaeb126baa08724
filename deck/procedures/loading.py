"""Loads definitions from deck itself, the forge and the working tree, and picks those of a run.

The forge's definitions override any in the workspace. This module also builds a run's first event,
which stores a copy of its definitions.
"""

import contextlib
import re
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from deck.forge.pins import policy_at
from deck.forge.protocol import ForgeSnapshot
from deck.git.mirror import Mirror
from deck.lock.document import MAX_BYTES
from deck.model.diagnostics import DeckError, Diagnostic
from deck.model.events import Run
from deck.model.policy import Policy
from deck.procedures.catalog import (
    KINDS,
    SUFFIXES,
    Catalog,
    DefinitionFile,
    Kind,
    build_catalog,
    catalog_from_journal,
)
from deck.procedures.model import Persona
from deck.procedures.state import Definitions, string_list
from deck.runs.journal import JOURNAL
from deck.storage import files
from deck.storage.paths import BUILTIN

# A journal stores its own copy of a built-in. This file lists the digest of every edition that
# deck has shipped, so that an older copy can be distinguished from a forgery after an upgrade.
EDITIONS = BUILTIN / "editions.txt"


@cache
def builtin_names(kind: Kind) -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in (BUILTIN / kind).glob("*.yaml")))


@cache
def builtin(kind: Kind, name: str) -> Catalog:
    """Load one built-in definition. Loading them all would slow every command."""
    if name not in builtin_names(kind):
        return Catalog()
    data = (BUILTIN / kind / f"{name}.yaml").read_bytes()
    return build_catalog([DefinitionFile(kind, "builtin", f"built-in {name}", data)])


@cache
def builtins(kinds: tuple[Kind, ...] = KINDS) -> Catalog:
    """Load every built-in definition of the given kinds."""
    catalog = Catalog()
    for kind in kinds:
        for name in builtin_names(kind):
            catalog = builtin(kind, name).over(catalog)
    return catalog


@cache
def shipped_editions() -> frozenset[str]:
    """Return the lines of editions.txt, each `kind name edition`."""
    return frozenset(EDITIONS.read_text().splitlines())


def load_drafts(root: Path) -> Catalog:
    """Load the definitions in the working tree's .deck folder."""
    draft_files: list[DefinitionFile] = []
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
                draft_files.append(DefinitionFile(kind, "draft", f".deck/{kind}/{name}", data))
            except DeckError as cause:
                problems += cause.diagnostics
    catalog = build_catalog(draft_files)
    return replace(catalog, problems=(*problems, *catalog.problems))


def is_definition(name: str) -> bool:
    """Return whether a file name is a definition's, and not an editor's backup or lock file."""
    return name.lower().endswith(SUFFIXES) and not name.startswith((".", "#"))


class GoverningDefinitions(NamedTuple):
    """The definitions and the policy that apply to one run."""

    definitions: Definitions
    policy: Policy | None  # as it was when the run started


@lru_cache(maxsize=64)
def forge_catalog(mirror: Mirror, commit: str, root: str) -> Catalog:
    """Load the definitions at a commit of the root branch, whose name is `root`."""
    folders = [f".deck/{kind}/" for kind in KINDS]
    paths = mirror.git("ls-tree", "-z", "--name-only", commit, "--", *folders).text.split("\0")
    return build_catalog(
        DefinitionFile(kind, "forge", f"{root}:{path}", mirror.read_file(commit, path) or b"")
        for kind in KINDS
        for path in paths
        if path.startswith(f".deck/{kind}/") and is_definition(path.rpartition("/")[2])
    )


def governing_definitions(
    run: Run, mirror: Mirror | None, forge: ForgeSnapshot | None
) -> GoverningDefinitions | None:
    """Return the definitions that apply to a run, or None if its procedure is unknown.

    The journal's own copy is used only for a draft, or if it is a shipped edition of a built-in.
    """
    start = run.events[0]
    stored = catalog_from_journal(start.fields.get("definitions"), JOURNAL)
    from_forge, policy, gates = Catalog(), None, tuple(string_list(start.fields.get("gates")))
    if mirror and forge:
        commit = start.text("policy")
        rules_commit = (
            commit if commit and was_root_tip(mirror, forge, commit) else forge.policy_commit
        )
        from_forge = forge_catalog(
            mirror, _last_rules_change(mirror, forge, rules_commit), forge.root
        )
        # A run from before the first policy has no gates, and says so in its risk flags.
        policy = _policy_or_current(mirror, rules_commit, forge) if commit else None
        gates = tuple(policy.gates) if policy else ()
    name = run.procedure or ""
    catalog, draft = _pick_catalog("procedures", name, from_forge, stored)
    if name not in catalog.procedures:
        return None
    procedure, personas = catalog.procedures[name].model, {}
    # No such run can start without a policy, whatever its journal says.
    needs_policy = any(s.merge or s.human or s.weave for s in procedure.states.values())
    if forge and policy is None and needs_policy:
        policy, gates = forge.policy, tuple(forge.policy.gates)
    for mode in {
        run.mode or "",
        *filter(None, (state.mode for state in procedure.states.values())),
    }:
        catalog, persona_is_draft = _pick_catalog("personas", mode, from_forge, stored)
        persona = catalog.personas.get(mode)
        personas[mode] = persona.model if persona else Persona.model_construct(version=1, mode=mode)
        draft |= persona_is_draft
    return GoverningDefinitions(Definitions(procedure, personas, gates, draft), policy)


def was_root_tip(mirror: Mirror, forge: ForgeSnapshot, commit: str) -> bool:
    """Return whether `commit` is in the root branch's first-parent history on the forge."""
    return commit == forge.policy_commit or (
        re.fullmatch(r"[0-9a-f]{40,64}", commit) is not None
        and commit in _root_history(mirror, forge.policy_commit)
    )


@lru_cache(maxsize=4)
def _root_history(mirror: Mirror, tip: str) -> dict[str, None]:
    """Return the first-parent commits of `tip` as keys, newest first."""
    return dict.fromkeys(mirror.first_parents(tip))


def _last_rules_change(mirror: Mirror, forge: ForgeSnapshot, commit: str) -> str:
    """Return the root commit that gave `commit` its `.deck` folder, so that it is read once."""
    if commit == forge.policy_commit:
        return commit
    return _rules_changes(mirror, forge.policy_commit).get(commit, commit)


@lru_cache(maxsize=4)
def _rules_changes(mirror: Mirror, tip: str) -> dict[str, str]:
    """Map each first-parent commit of `tip` to the latest one up to it that changed `.deck`."""
    changing, latest, found = set(mirror.first_parents(tip, "--", ".deck")), None, {}
    for commit in reversed(_root_history(mirror, tip)):
        found[commit] = latest = commit if commit in changing or latest is None else latest
    return found


def _policy_or_current(mirror: Mirror, commit: str, forge: ForgeSnapshot) -> Policy:
    """Return the policy at `commit`, or the current one if that cannot be read."""
    with contextlib.suppress(DeckError):
        if commit != forge.policy_commit:
            return _policy_at(mirror, _last_rules_change(mirror, forge, commit))
    return forge.policy


@lru_cache(maxsize=256)
def _policy_at(mirror: Mirror, commit: str) -> Policy:
    return policy_at(mirror, commit, commit[:7])


def _pick_catalog(
    kind: Kind, name: str, from_forge: Catalog, stored: Catalog
) -> tuple[Catalog, bool]:
    """Return the catalog to take a definition from, and whether that makes it a draft."""
    if name in getattr(from_forge, kind):
        return from_forge, False
    if name not in builtin_names(kind):
        return stored, True
    copy = getattr(stored, kind).get(name)
    shipped = copy and f"{kind} {name} {copy.edition}" in shipped_editions()
    return (stored if shipped else builtin(kind, name)), False
