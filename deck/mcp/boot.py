"""What is checked before the server answers anybody. Only an error stops it."""

from collections.abc import Iterable
from dataclasses import replace

from deck.assess.anchors import policy_at
from deck.core.diagnostics import DeckError, Diagnostic
from deck.core.policy import parse_policy
from deck.core.procedures.lint import catalog_faults, shadowed_drafts
from deck.engine.engine import Engine
from deck.engine.workbench import NO_POLICY, Workbench
from deck.lock.rules import POLICY_PATH
from deck.store import files


def check(engine: Engine) -> list[Diagnostic]:
    found = _policy_faults(engine.bench)
    try:
        catalog = engine.catalog()
    except DeckError:  # Without the forge's word no definition is loaded, and `found` says why.
        return found
    return [*found, *catalog_faults(catalog), *shadowed_drafts(catalog)]


def _policy_faults(bench: Workbench) -> list[Diagnostic]:
    try:
        forge = bench.read().forge
        # `forge.policy` may be an older one, which stands in for a broken or unapproved one.
        policy_at(bench.project.mirror, forge.policy_commit, forge.root)
    except DeckError as cause:
        if cause.diagnostic.code in NO_POLICY:
            return [*_draft_faults(bench)] or _warnings(cause.diagnostics)
        in_policy = cause.diagnostic.path.endswith(f":{POLICY_PATH}")
        return [*cause.diagnostics] if in_policy else _warnings(cause.diagnostics)
    return _warnings([forge.problem] if forge.problem else [])


def _draft_faults(bench: Workbench) -> tuple[Diagnostic, ...]:
    try:
        if (draft := files.read(bench.workspace.root, *POLICY_PATH.split("/"))) is not None:
            parse_policy(draft)
    except DeckError as cause:
        return cause.diagnostics
    return ()


def _warnings(found: Iterable[Diagnostic]) -> list[Diagnostic]:
    return [replace(each, severity="warning") for each in found]
