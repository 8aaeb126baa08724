"""Signatures and overrides, in JSON and in words."""

from deck.core.team.signatures import Signatures
from deck.lock.overrides import Override


def signatures_json(signatures: Signatures | None) -> dict[str, object] | None:
    if signatures is None:
        return None
    rules = [
        {
            "paths": list(each.rule.paths),
            "changed": list(each.paths),
            "count": each.rule.count,
            "signed": list(each.signed),
            "missing": each.missing,
            "maySign": list(each.may_sign) if each.missing else [],
        }
        for each in signatures.tallies
    ]
    return {"signed": list(signatures.signed), "rules": rules}


def override_json(override: Override | None) -> dict[str, object] | None:
    """Only one that somebody has signed."""
    if override is None or not override.reason:
        return None
    return {"gates": list(override.gates), "gaps": list(override.gaps), "reason": override.reason}


def override_words(override: Override) -> str:
    what = ", ".join(override.subjects)
    return f'{what}: "{override.reason}"' if override.reason else what


def signature_facts(signatures: Signatures | None) -> list[tuple[str, str]]:
    """What has been signed so far, as labels and text."""
    if signatures is None or not signatures.signed:
        return []
    override = signatures.override
    said = [("override", override_words(override))] if override else []
    return [("signed", ", ".join(signatures.signed)), *said]
