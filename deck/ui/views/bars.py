"""The header, the alarm banner, the tab bar and the footer."""

from collections.abc import Mapping, Sequence

from textual.content import Content

from deck.core.board import Alarm, Lock, LockLevel, Snapshot
from deck.core.queue import Counts
from deck.core.text import count
from deck.ui.views.ink import (
    ACCENT,
    BAD,
    BLANK,
    GOOD,
    MUTED,
    RULE,
    STRONG,
    WARN,
    dotted,
    hints,
    ink,
    line,
    spread,
)

_WEAKEST_FIRST: dict[LockLevel, str] = {
    "unknown": WARN,
    "advisory": WARN,
    "restricted": ACCENT,
    "enforced": GOOD,
}


def header(snapshot: Snapshot, counts: Counts, read_only: bool, width: int) -> Content:
    if counts.need_you:
        verb = "needs" if counts.need_you == 1 else "need"
        lead = ink(f"{counts.need_you} {verb} you", STRONG)
    else:
        lead = BLANK if snapshot.loading else ink("nothing needs you", MUTED)
    tally = dotted(
        lead,
        ink(count(counts.gaps, "gap"), WARN) if counts.gaps else BLANK,
        ink(count(len(snapshot.problems), "problem"), BAD) if snapshot.problems else BLANK,
        ink(f"{counts.running} running", MUTED) if counts.running else BLANK,
        ink(f"{counts.done} done", MUTED) if counts.done else BLANK,
        ink("loading…", MUTED) if snapshot.loading else BLANK,
    )
    right = dotted(ink("read-only", WARN) if read_only else BLANK, _lock(snapshot.locks))
    return spread(line(ink("deck", f"bold {ACCENT}"), tally, gap="   "), right, width)


def _lock(locks: Sequence[Lock]) -> Content:
    """Of several locks the weakest is named, so the header never claims more than holds."""
    if not locks:
        return BLANK
    lock = min(locks, key=lambda each: list(_WEAKEST_FIRST).index(each.level))
    name = f"weakest of {len(locks)}" if len(locks) > 1 else (lock.branch or "no policy")[:24]
    return line(ink(f"{name}: ", MUTED), ink(lock.level, _WEAKEST_FIRST[lock.level]))


def banner(alarms: Sequence[Alarm], width: int) -> Content:
    title = "▲ ALARM" if len(alarms) == 1 else f"▲ {len(alarms)} ALARMS"
    left = line(ink(title, STRONG), ink(alarms[0].message), gap="  ")
    return spread(left, line(ink(" ! ", STRONG), ink("to review")), width)


def tab_labels(badges: Mapping[str, str], current: str, focused: bool, width: int) -> list[Content]:
    """One label a tab, with the rule before it. Badges, then dashes, give way to a narrow pane."""
    for lead, badged in (("─ ", True), (" ", True), (" ", False)):
        labels = []
        for name, badge in badges.items():
            style = MUTED if name != current else f"bold {ACCENT}" if focused else STRONG
            title = ink(name.title(), f"{style} underline" if name == current else style)
            text = line(title, ink(badge if badged else "", MUTED), gap=" ")
            labels.append(line(ink(lead, RULE), text, ink(" ")))
        if sum(label.cell_length for label in labels) <= width:
            break
    return labels


def footer(pairs: Sequence[tuple[str, str]], width: int, *, typing: bool) -> Content:
    """The last of `pairs` give way; help and quit never do."""
    always = BLANK if typing else hints([("?", "help"), ("q", "quit")])
    kept = list(pairs)
    while kept and hints(kept).cell_length + always.cell_length + 3 > width:
        kept.pop()
    return spread(hints(kept), always, width)
