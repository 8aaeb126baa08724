"""Which procedure, personas and gates govern a run. The forge decides, never the workspace."""

import contextlib
import re
from dataclasses import dataclass
from functools import lru_cache

from deck.assess.anchors import policy_at
from deck.assess.project import ForgeState
from deck.core.diagnostics import DeckError
from deck.core.journal import Run
from deck.core.policy import Policy
from deck.core.procedures.catalog import KINDS, Catalog, File, Kind, catalog_kept, catalog_of
from deck.core.procedures.course import Definitions, strings
from deck.core.procedures.model import Persona
from deck.git.mirror import Mirror
from deck.store.definitions import builtin, builtin_names, is_definition, shipped_editions
from deck.store.journal import JOURNAL


@dataclass(frozen=True)
class Governing:
    definitions: Definitions
    policy: Policy | None  # as it was when the run started


@lru_cache(maxsize=64)
def forge_catalog(mirror: Mirror, commit: str, root: str) -> Catalog:
    folders = [f".deck/{kind}/" for kind in KINDS]
    paths = mirror.git("ls-tree", "-z", "--name-only", commit, "--", *folders).text.split("\0")
    return catalog_of(
        File(kind, "forge", f"{root}:{path}", mirror.read_file(commit, path) or b"")
        for kind in KINDS
        for path in paths
        if path.startswith(f".deck/{kind}/") and is_definition(path.rpartition("/")[2])
    )


def governing(run: Run, mirror: Mirror | None, forge: ForgeState | None) -> Governing | None:
    """None for a run that follows no procedure that deck knows.

    The journal's own copy counts only for a draft, or as a shipped edition of a built-in.
    """
    start = run.events[0]
    kept = catalog_kept(start.fields.get("definitions"), JOURNAL)
    forged, policy, gates = Catalog(), None, tuple(strings(start.fields.get("gates")))
    if mirror and forge:
        commit = start.text("policy")
        rules = commit if commit and was_root(mirror, forge, commit) else forge.policy_commit
        forged = forge_catalog(mirror, rules, forge.root)
        # A run from before the first policy has no gates, and says so in its risk flags.
        policy = _policy(mirror, rules, forge) if commit else None
        gates = tuple(policy.gates) if policy else ()
    name = run.procedure or ""
    found, draft = _source("procedures", name, forged, kept)
    if name not in found.procedures:
        return None
    procedure, personas = found.procedures[name].model, {}
    # No such run can start without a policy, whatever its journal says.
    needs_policy = any(s.merge or s.human or s.weave for s in procedure.states.values())
    if forge and policy is None and needs_policy:
        policy, gates = forge.policy, tuple(forge.policy.gates)
    for mode in {
        run.mode or "",
        *filter(None, (state.mode for state in procedure.states.values())),
    }:
        found, unvouched = _source("personas", mode, forged, kept)
        known = found.personas.get(mode)
        personas[mode] = known.model if known else Persona.model_construct(version=1, mode=mode)
        draft |= unvouched
    return Governing(Definitions(procedure, personas, gates, draft), policy)


def was_root(mirror: Mirror, forge: ForgeState, commit: str) -> bool:
    """Whether the root branch once stood at `commit`. An agent's own commit does not count."""
    return commit == forge.policy_commit or (
        re.fullmatch(r"[0-9a-f]{40,64}", commit) is not None
        and commit in _root_history(mirror, forge.policy_commit)
    )


@lru_cache(maxsize=4)
def _root_history(mirror: Mirror, tip: str) -> frozenset[str]:
    return frozenset(mirror.first_parents(tip))


def _policy(mirror: Mirror, commit: str, forge: ForgeState) -> Policy:
    with contextlib.suppress(DeckError):
        return forge.policy if commit == forge.policy_commit else _policy_at(mirror, commit)
    return forge.policy


@lru_cache(maxsize=256)
def _policy_at(mirror: Mirror, commit: str) -> Policy:
    return policy_at(mirror, commit, commit[:7])


def _source(kind: Kind, name: str, forged: Catalog, kept: Catalog) -> tuple[Catalog, bool]:
    """The catalog to take a name from, and whether that makes it a draft."""
    if name in getattr(forged, kind):
        return forged, False
    if name not in builtin_names(kind):
        return kept, True
    copy = getattr(kept, kind).get(name)
    shipped = copy and f"{kind} {name} {copy.edition}" in shipped_editions()
    return (kept if shipped else builtin(kind, name)), False
