"""What `deck doctor` adds where the forge is GitHub."""

import contextlib
from collections.abc import Iterator
from typing import Any

from deck.assess.github.unruled import POLICY_ADDS
from deck.assess.project import ForgeState
from deck.core.diagnostics import DeckError, Diagnostic
from deck.core.github.lock import keep_out_ruleset


def findings(forge: ForgeState | None) -> Iterator[Diagnostic]:
    if forge is None or forge.github is None:
        return
    if (problem := forge.github.problem) and problem != forge.problem:
        yield problem
    if not forge.has_policy:
        message = f"{forge.root} has no policy, so GitHub's own rules apply. {POLICY_ADDS}"
        advice = "Run `deck init` in a clone, and merge what it writes."
        yield Diagnostic("policy_missing", forge.address, message, advice, "warning")


def ruleset_for(forge: ForgeState | None) -> dict[str, Any] | None:
    """The one that keeps agents from merging."""
    if forge is None or forge.github is None:
        return None
    viewer = None
    with contextlib.suppress(DeckError):
        viewer = forge.github.client().viewer()
    return keep_out_ruleset(forge.policy.protected, [viewer.id] if viewer and viewer.id else [])
