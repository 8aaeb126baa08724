"""What the audit knows of each commit, in words. `deck audit` and the history view share them."""

from deck.assess.survey import Reading
from deck.assess.verdicts import Entry
from deck.core.team.past import BranchPast, Landed
from deck.core.team.shapes import override_words

_SHOWN = 200  # commits of one branch


def facts_of(entry: Entry) -> tuple[tuple[str, str], ...]:
    if not entry.approved:
        seen = f"; acknowledged by {entry.acknowledged_by}" if entry.acknowledged_by else ""
        return (("verdict", f"NOT APPROVED: {entry.reason}{seen}"),)
    company = f", with {', '.join(entry.cosigners)}" if entry.cosigners else ""
    facts = {
        "approved": f"by {entry.reviewer}{company}",
        "override": entry.override and override_words(entry.override),
        "gates": ", ".join(f"{name} {status}" for name, status in entry.gates) or "none",
        "gaps": ", ".join(f"{each.partition(':')[0]} acknowledged" for each in entry.gaps),
        "evidence": entry.evidence,
    }
    return tuple((name, text) for name, text in facts.items() if text)


def past_of(source: str, reading: Reading) -> list[BranchPast]:
    """From what was last read, so it needs no forge. Raises DeckError."""
    audit, found = reading.forge.audit, []
    for branch in reading.forge.policy.protected:
        entries = [e for e in (*audit.earlier, *audit.entries) if e.branch == branch][::-1]
        shown = entries[:_SHOWN]
        titles = _titles(reading, [each.commit for each in shown])
        commits = tuple(Landed(e.commit, *titles[e.commit], e.approved, facts_of(e)) for e in shown)
        found.append(BranchPast(source, branch, commits, len(entries) - len(shown)))
    return found


def _titles(reading: Reading, commits: list[str]) -> dict[str, tuple[str, float | None]]:
    if not commits:
        return {}
    listed = reading.project.mirror.git("log", "--no-walk", "-z", "--format=%H %ct %s", *commits)
    rows = (row.split(" ", 2) for row in listed.text.split("\0") if row)
    # An unapproved commit's date can be anything.
    return {c: (title, int(at) if at.isdigit() and len(at) < 12 else None) for c, at, title in rows}
