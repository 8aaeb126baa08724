"""The history of the protected branches: who approved each commit, and on what."""

from collections.abc import Sequence

from textual.content import Content

from deck.core.team.past import BranchPast, Landed
from deck.core.text import count
from deck.ui.views.history import clock
from deck.ui.views.ink import (
    BAD,
    GOOD,
    MUTED,
    STRONG,
    WARN,
    cell,
    homely,
    ink,
    label,
    line,
    paragraphs,
    prose,
    short,
    spread,
)

_STYLES = {"override": WARN, "gaps": WARN, "verdict": BAD}


def page(branches: Sequence[BranchPast], width: int) -> list[Content]:
    if not branches:
        return prose("deck has read no forge yet, so there is no history to show.", width, MUTED)
    several = len({each.source for each in branches}) > 1
    blocks = []
    for each in branches:
        where = ink(f"  {homely(each.source)}" if several else "", MUTED)
        blocks.append([cell(line(ink(each.branch, f"bold {MUTED}"), where), width)])
        blocks += [_commit(commit, width) for commit in each.commits]
        if not each.commits:
            blocks.append([ink("Nothing has landed since the anchor.", MUTED)])
        if each.older:
            more = f"`deck audit` also lists {count(each.older, 'older commit')}."
            blocks.append(prose(more, width, MUTED))
    return paragraphs(*blocks)


def _commit(landed: Landed, width: int) -> list[Content]:
    mark = ink("✓", GOOD) if landed.approved else ink("✗", BAD)
    if any(name == "override" for name, _ in landed.facts):
        mark = ink("▲", WARN)
    title = line(mark, ink(short(landed.commit), MUTED), ink(landed.title, STRONG), gap=" ")
    rows = [spread(title, clock(landed.at).rstrip(), width)]
    for name, text in landed.facts:
        lead = line(ink("  "), label(name))
        if name == "evidence":
            rows.append(cell(line(lead, ink(text, MUTED)), width))
        else:
            rows += prose(text, width, _STYLES.get(name, ""), lead)
    return rows
