"""Which keys apply to what is on screen, and why the others do not. The table is in core/keys."""

from __future__ import annotations

from typing import TYPE_CHECKING

from deck.core.keys import Key
from deck.core.risks import holds_only_denials
from deck.core.runs import Detail
from deck.core.text import count

if TYPE_CHECKING:
    from deck.core.merging import Gap

TABS = ("overview", "diff", "gates", "gaps", "decisions", "timeline", "artifacts", "weave")
TAB_KEYS = tuple(
    Key(str(number), str(number), f"tab('{name}')", f"Tab: {name.title()}", "Move")
    for number, name in enumerate(TABS, 1)
)
_AT_A_GLANCE = ("queue", "overview")
_SEARCH = [("/", "search")]
_VIEWER_KEYS = {
    "diff": [("c", "comment"), ("J K", "file"), ("f", "list"), *_SEARCH, ("space", "viewed")]
}
_LIST_KEYS = {
    "gates": [("enter", "log")],
    "artifacts": [("enter", "read")],
    "weave": [("enter", "log")],
}


def why_off(action: str, detail: Detail | None, *, read_only: bool) -> str | None:
    """Why `action` does not apply to the run on screen. The desk checks again when it acts."""
    if read_only and action != "diff":
        return "This deck is read-only. Start it without --read-only to act."
    if detail is None:
        return "Select a run first."
    if detail.summary.view_only:
        return "This run is view-only: deck shows what it reports, and cannot act on it."
    if detail.summary.stale and action != "diff":
        return "This run's host is not answering, so it may be out of date. deck keeps trying."
    pull = detail.merge.pull if detail.merge else None
    if action == "ready":
        is_draft = pull and pull.record.draft and pull.record.state == "open"
        return None if is_draft else "This is not a draft pull request."
    if action in ("pause", "abort") and pull and not pull.joined:
        return "This pull request has no run to steer. Send it back with x."
    if action in ("answer", "pause", "abort", "archive"):
        return _why_not_steer(action, detail)
    if action == "verify" and detail.weave and detail.weave.stage == "interrupted":
        return None
    merge = detail.change if action == "diff" else detail.merge
    if action == "send_back" and not detail.summary.is_request:
        return _why_not_steer(action, detail)
    if merge is None:
        if detail.summary.is_request:
            return "deck has not assessed this request yet."
        return "This run has not asked for a merge."
    if action == "diff":
        return None if merge.changes else "There is no change to show."
    if merge.merged_as:
        return "This run has already landed."
    if action == "verify" and merge.candidate.tree is None:
        return "There is no merged tree to run the gates on. The overview says why."

    from deck.core.team.blocking import in_the_way

    blockers = in_the_way(merge, overriding=action == "override")
    if action in ("merge", "override") and blockers:
        shown = [blocker.message for blocker in blockers[:3]]
        rest = len(blockers) - len(shown)
        return "\n".join(
            shown + ([f"The overview has {count(rest, 'more blocker')}."] * (rest > 0))
        )
    return None


def unacknowledged(detail: Detail) -> list[Gap]:
    return [gap for gap in detail.gaps if gap.severity == "review" and not gap.acknowledged]


def a_acknowledges(detail: Detail, tab: str) -> bool:
    """On a run with both a question and gaps, `a` is for the gaps only in their own tab."""
    asked = detail.pending_decision
    return bool(unacknowledged(detail)) and (tab == "gaps" or not (asked and asked.mark))


def _why_not_steer(action: str, detail: Detail) -> str | None:
    run, asked = detail.summary, detail.pending_decision
    if action == "answer":
        if unacknowledged(detail) or (asked and asked.mark):
            return None
        return "This run has no question to answer and no gap to acknowledge."
    if action == "archive":
        if run.archived:
            return "This run is already archived."
        is_open = run.waiting_on and not holds_only_denials(run)
        return "This run is still open. Abort it first, with X." if is_open else None
    if holds_only_denials(run):
        return "This row only lists denied calls, so there is no run to steer. Archive it with e."
    return None if run.waiting_on else f"This run has already ended, as {run.state}."


def footer_keys(
    place: str,
    detail: Detail | None,
    tab: str,
    gap: Gap | None,
    *,
    read_only: bool,
    in_viewer: bool,
) -> list[tuple[str, str]]:
    """The keys that apply in `place` (the queue, the filter or `tab`), most useful first."""
    if place == "filter":
        return [("enter", "keep"), ("esc", "clear")]
    acts = _acts(place, detail, tab) if detail else {}
    pairs = [pair for act, pair in acts.items() if not why_off(act, detail, read_only=read_only)]
    if place == "queue":
        pairs += [("/", "filter"), ("enter", "open"), ("[ ]", "tabs"), ("T", "trust")]
        return pairs + ([("space", "mark")] if _can_mark(detail) and not read_only else [])
    if place == "gaps":
        from deck.ui.views.gaps import jumps

        return [("esc", "back"), *jumps(gap), *pairs, ("[ ]", "tabs")]
    local = _VIEWER_KEYS.get(place, _SEARCH) if in_viewer else _LIST_KEYS.get(place, [])
    if place in _LIST_KEYS and not (detail and getattr(detail, place)):
        local = []
    return [("esc", "back"), *pairs, *local, ("[ ]", "tabs")]


def _acts(place: str, detail: Detail, tab: str) -> dict[str, tuple[str, str]]:
    from deck.core.team.blocking import cosigns

    asked, paused = detail.pending_decision, detail.summary.need == "paused"
    verb = "co-sign" if detail.merge and cosigns(detail.merge) else "merge"
    acts = {"merge": ("m", verb), "override": ("O", "override")}
    acts["ready"] = ("R", "mark ready")
    if paused:
        acts["pause"] = ("p", "resume")
    if a_acknowledges(detail, tab):
        acts["answer"] = ("a", "acknowledge")
    elif asked and not paused:
        acts["answer"] = ("a", "answer" if asked.for_human else "take over")
    acts["send_back"] = ("x", "send back" if detail.summary.is_request else "message")
    if place in _AT_A_GLANCE:
        acts |= {"diff": ("d", "diff"), "verify": ("v", "verify"), "archive": ("e", "archive")}
        if not detail.summary.is_request:
            acts |= {"pause": acts.get("pause", ("p", "pause")), "abort": ("X", "abort")}
    return acts | ({"verify": ("v", "verify")} if place in ("gates", "weave") else {})


def _can_mark(detail: Detail | None) -> bool:
    return bool(detail and detail.merge and not detail.merge.merged_as and not detail.weave)
