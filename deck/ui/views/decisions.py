"""The decision that a run faces, and those that it has made."""

import json
import time
from collections.abc import Sequence

from textual.content import Content

from deck.core.forms import Field, fields_of
from deck.core.runs import Decision, Detail, Option, PendingDecision
from deck.core.text import listed
from deck.core.times import age
from deck.ui.views.history import clock, feedback
from deck.ui.views.ink import (
    ACCENT,
    BLANK,
    MUTED,
    STRONG,
    WARN,
    cell,
    dotted,
    heading,
    ink,
    label,
    line,
    paragraphs,
    prose,
)

_INDENT = Content("  ")
_MOST_LINES = 12  # of one past response


def pending_in_brief(decision: PendingDecision | None, width: int) -> list[Content]:
    if decision is None:
        return []
    rows = _question(decision, width)
    names = min(max((len(option.action) for option in decision.options), default=0), 28) + 4
    for option in decision.options:
        risk = f" ({option.risk_level} risk)" if option.risk_level not in (None, "low") else ""
        lead = cell(ink(f"› {option.action}", ACCENT), names)
        rows += prose(option.description + risk, width, MUTED, lead=lead)
        if takes := [each.title for each in fields_of(option.response_schema)]:
            rows += prose(f"Takes {listed(takes, 8)}.", width, MUTED, lead=label("", names))
    return rows


def page(detail: Detail, width: int) -> list[Content]:
    pending, made = detail.pending_decision, detail.decisions
    past = paragraphs(*(_decision(each, width) for each in reversed(made)))
    return paragraphs(
        _question(pending, width) if pending else [],
        *(
            _option(each, pending.prompt, width)
            for each in (pending.options if pending else ())
            if pending
        ),
        [heading("Decided"), *past] if past else [],
        feedback(detail, width),
    ) or [ink("This run has faced no decision.", MUTED)]


def terms(option: Option, asked: str, width: int, indent: Content = BLANK) -> list[Content]:
    """What an option asks for, beyond the question `asked`."""
    facts = [
        ("prompt", "", option.prompt if option.prompt != asked else None),
        ("objective", "", option.objective),
        *(("" if at else "constraints", "- ", each) for at, each in enumerate(option.constraints)),
    ]
    return [
        row
        for name, dash, text in facts
        if text
        for row in prose(text, width, MUTED, lead=line(indent, label(name, 13), ink(dash, MUTED)))
    ]


def response_rows(response: object, width: int, style: str = "") -> list[Content]:
    if not isinstance(response, dict):
        return [] if response in (None, "") else prose(_worded(response), width, style)
    names = min(max([8, *(len(str(name)) for name in response)]), 20) + 2
    return [
        row
        for name, value in response.items()
        for row in prose(_worded(value), width, style, lead=_name(str(name), names))
    ]


def _name(name: str, width: int, style: str = MUTED) -> Content:
    return cell(cell(ink(name, style), width - 2), width)


def _worded(value: object) -> str:
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return "\n".join(f"- {each}" for each in value) or "none"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _question(decision: PendingDecision, width: int) -> list[Content]:
    waited = age(time.time() - decision.since) if decision.since else None
    head = dotted(
        heading("Question for you" if decision.for_human else "Pending decision"),
        ink("just now" if waited == "now" else f"for {waited}", MUTED) if waited else BLANK,
        ink("inferred from the state", MUTED) if decision.inferred else BLANK,
    )
    return [head, *prose(decision.prompt, width)]


def _option(option: Option, asked: str, width: int) -> list[Content]:
    risk = option.risk_level
    head = dotted(
        ink(f"› {option.action}", ACCENT),
        ink(f"{risk} risk", WARN) if risk not in (None, "low") else BLANK,
    )
    said = prose(option.description, width, lead=_INDENT) if option.description else []
    return paragraphs(
        [head, *said, *_schema(fields_of(option.response_schema), width)],
        terms(option, asked, width, _INDENT),
    )


def _schema(fields: Sequence[Field], width: int) -> list[Content]:
    names = min(max([11, *(len(each.title) for each in fields)]), 20) + 2
    rows = []
    for each in fields:
        shape = each.shape if each.required else f"{each.shape}, optional"
        lead = line(_INDENT, _name(each.title, names, STRONG))
        whole = line(lead, ink(shape), ink(f"  {each.description}", MUTED))
        if whole.cell_length <= width:
            rows.append(whole)
            continue
        rows += prose(shape, width, lead=lead)
        if each.description:
            rows += prose(each.description, width, MUTED, lead=label("", lead.cell_length))
    return rows


def _decision(decision: Decision, width: int) -> list[Content]:
    move = " → ".join(filter(None, (decision.state_before, decision.state_after)))
    sure = decision.confidence
    by = dotted(
        ink(f"signed by {decision.reviewer}", ACCENT)
        if decision.reviewer
        else ink("by the agent", MUTED),
        ink(f"confidence {sure:.0%}", MUTED) if sure is not None else BLANK,
    )
    lead = clock(decision.at)
    room, rest = width - lead.cell_length, decision.response
    if isinstance(rest, dict):
        told = (("rationale", decision.rationale), ("confidence", sure))
        rest = {name: value for name, value in rest.items() if (name, value) not in told}
    said = response_rows(rest, room, MUTED)
    if len(said) > _MOST_LINES + 1:
        more = f"and {len(said) - _MOST_LINES} more lines, in decisions.ndjson"
        said[_MOST_LINES:] = [ink(more, MUTED)]
    below = [by, *(prose(decision.rationale, room) if decision.rationale else ()), *said]
    return [
        line(lead, ink(decision.action, STRONG), ink(f"  {move}", MUTED)),
        *(line(label("", lead.cell_length), row) for row in below),
    ]
