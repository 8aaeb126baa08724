"""Who has signed a candidate, and who is missing."""

from textual.content import Content

from deck.core.team.shapes import signature_facts
from deck.core.team.signatures import Signatures
from deck.core.text import count, listed
from deck.ui.views.ink import ACCENT, GOOD, WARN, cell, ink, label, prose

_LEADS = {"signed": ("✓ signed", GOOD), "override": ("▲ override", WARN)}


def signed_so_far(signatures: Signatures | None, width: int, indent: int) -> list[Content]:
    return [
        row
        for name, text in signature_facts(signatures)
        for row in prose(text, width, lead=cell(ink(*_LEADS[name]), indent))
    ]


def signature_rules(signatures: Signatures | None, width: int) -> list[Content]:
    """For the merge dialog, which must say whether this signature lands anything."""
    if signatures is None:
        return []
    rows = []
    for each in signatures.tallies:
        signed = f", signed by {listed(each.signed)}" if each.signed else ""
        rule, who = each.rule, count(each.rule.count, "reviewer")
        if names := listed(rule.reviewers):
            who = names if rule.count == len(rule.reviewers) else f"{rule.count} of {names}"
        text = f"{who} for {listed(each.paths, 1)}{signed}"
        rows += prose(text, width, lead=label("needs"))
    if signatures.turn == "cosign":
        effect = "nothing lands yet: another reviewer signs after you"
        rows += prose(effect, width, ACCENT, label("then"))
    elif rows:
        rows += prose("it lands: yours is the last signature", width, ACCENT, label("then"))
    return rows
