"""Puts the lines of LexRunner's logs into words, in order of time."""

from collections.abc import Mapping, Sequence

from deck.core.lexrunner_fields import Fields, gist, mapping, text, when
from deck.core.runs import Moment


def timeline(created_at: float | None, logs: Mapping[str, Sequence[Fields]]) -> tuple[Moment, ...]:
    placed = [(created_at, Moment(created_at, "started", "Run started"))] if created_at else []
    for log, lines in logs.items():
        place = created_at or 0  # A line with no time stays behind the one before it.
        for line in lines:
            at = when(line)
            place = at or place
            placed.append((place, Moment(at, *_words(log, line))))
    return tuple(moment for _, moment in sorted(placed, key=lambda pair: pair[0]))


def _words(log: str, line: Fields) -> tuple[str, str]:
    if line.get("type") == "state_transition":
        return "state", f"{text(line, 'from') or '?'} → {text(line, 'to') or '?'}"
    if log == "decisions" and (action := text(line, "action", "decision")):
        return "decision", _join(action, text(line, "rationale"))
    if violation := text(line, "violation"):
        head = f"{violation} ({text(line, 'severity') or 'no severity'})"
        return "violation", _join(head, text(line, "command", "context"))
    if log == "failures" and (gate := text(line, "gate")):
        error = mapping(line, "error")
        return "failure", _join(gate, text(error, "code"), text(error, "message"))
    if log == "steps" and (gate := text(line, "gateName")):
        name = " ".join(filter(None, (text(line, "nodeId"), gate)))
        return "step", f"{name}: reported {text(line, 'status') or 'nothing'}"
    if log == "receipts" and (reason := text(line, "reason")):
        approver = text(line, "approver")
        return "escalation", f"{reason} (names {approver}, unverified)" if approver else reason
    if log == "attributions" and (statement := text(line, "statement")):
        act = " ".join(filter(None, (text(line, "action"), text(line, "target"))))
        return "constraint", _join(statement, act)
    return "failure" if log == "failures" else "note", gist(line)


def _join(*parts: str | None) -> str:
    return ": ".join(filter(None, parts))
