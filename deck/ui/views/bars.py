"""The header, the alarm banner, the tab bar and the footer."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from textual.content import Content

from deck.core.board import Alarm, Lock, LockLevel, Snapshot
from deck.core.queue import Counts
from deck.core.text import count
from deck.ui.rebinding import keymap, rebound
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
        ink(f"{counts.rework} in rework", MUTED) if counts.rework else BLANK,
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
    level = line(ink(f"{name}: ", MUTED), ink(lock.level, _WEAKEST_FIRST[lock.level]))
    return dotted(ink(next((each.note for each in locks if each.note), ""), WARN), level)


def banner(alarms: Sequence[Alarm], width: int) -> Content:
    title = "▲ ALARM" if len(alarms) == 1 else f"▲ {len(alarms)} ALARMS"
    left = line(ink(title, STRONG), ink(alarms[0].message), gap="  ")
    return spread(left, line(ink(f" {keymap().shown('!')} ", STRONG), ink("to review")), width)


class TabBar(NamedTuple):
    badges: Mapping[str, str]  # by the tab's name
    current: str
    focused: bool
    framed: bool  # it is the top edge of a frame

    @property
    def rule(self) -> str:
        return ACCENT if self.focused and self.framed else RULE


def tab_bar(bar: TabBar, width: int) -> Content:
    labels, corner = line(*tab_labels(bar, width)), "╮" * bar.framed
    return line(labels, ink(corner.rjust(width - labels.cell_length, "─"), bar.rule))


def tab_labels(bar: TabBar, width: int) -> list[Content]:
    """One label a tab, with the rule before it. Dashes, then badges, give way to a narrow pane."""
    for lead, badged in (("─ ", True), (" ", True), ("", True), ("", False)):
        labels: list[Content] = []
        for name, badge in bar.badges.items():
            style = f"bold underline {ACCENT if bar.focused else ''}"
            title = ink(name.title(), style.strip() if name == bar.current else MUTED)
            text = line(title, ink(badge if badged else "", WARN), gap=" ")
            before = lead if labels else "╭" * bar.framed + (lead or " ")
            labels.append(line(ink(before, bar.rule), text, ink(" ")))
        if sum(label.cell_length for label in labels) + bar.framed <= width:
            break
    return labels


def footer(pairs: Sequence[tuple[str, str]], width: int, *, typing: bool) -> Content:
    """The last of `pairs` give way; help and quit never do."""
    always = BLANK if typing else hints(rebound([("?", "help"), ("q", "quit")]))
    kept = rebound(pairs)
    while kept and hints(kept).cell_length + always.cell_length + 3 > width:
        kept.pop()
    return spread(hints(kept), always, width)
