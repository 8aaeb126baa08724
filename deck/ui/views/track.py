"""A run's way through its procedure, on one line."""

from collections.abc import Sequence
from itertools import groupby

from textual.content import Content

from deck.core.runs import Detail, Step
from deck.ui.views.ink import ACCENT, BAD, BLANK, GOOD, MUTED, RULE, ink, line

_LONGEST_NAME = 28


def track(detail: Detail, width: int, *, merged: bool) -> list[Content]:
    """What does not fit is folded: the far steps first, human steps last, the present never."""
    if not (steps := detail.track):
        return []
    here = max((at for at, step in enumerate(steps) if step.status != "ahead"), default=0)
    drawn = [_step(step, detail, merged) for step in steps]
    others = (at for at in range(len(steps)) if at != here)
    foldable = sorted(others, key=lambda at: (steps[at].human, -abs(at - here)))
    # No line holds more steps than this, so a long track need not be tried step by step.
    for folded in range(max(len(steps) - width // 4, 0), len(steps)):
        whole = _joined(drawn, set(foldable[:folded]))
        if whole.cell_length <= width:
            return [whole]
    return _joined(drawn, set(foldable)).wrap(width)


def _joined(drawn: Sequence[Content], folded: set[int]) -> Content:
    parts: list[Content] = []
    for hidden, run in groupby(range(len(drawn)), folded.__contains__):
        steps = [drawn[at] for at in run]
        parts += [ink(f"+{len(steps)}", MUTED)] if hidden else steps
    return ink(" ─ ", RULE).join(parts)


def _step(step: Step, detail: Detail, merged: bool) -> Content:
    if (step.name, step.status) == ("gates", "done") and detail.merge and not detail.gates:
        return ink("no gates", MUTED)  # A tick would say that something ran.
    if step.name.casefold() == "merged" and step.status != "ahead" and not merged:
        return ink(f"{step.name} (reported)", MUTED)
    style, mark = {
        "done": ("", ink("✓", MUTED if detail.summary.view_only else GOOD)),
        "failed": (BAD, ink("✗", BAD)),
        "current": (f"bold {ACCENT}", ink("●", f"bold {ACCENT}")),
        "ahead": (MUTED, BLANK),
    }[step.status]
    name = ink(step.name, style).truncate(_LONGEST_NAME, ellipsis=True)
    return line(name, ink("(human)", style) if step.human else BLANK, mark, gap=" ")
