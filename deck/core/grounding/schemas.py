"""The shape of a decision that moves a plan. deck supplies it, so no procedure repeats it."""

from typing import Any

from deck.core.grounding.fold import needed
from deck.core.grounding.planner import CLAIMS, MAX_KEYWORD, PHASES
from deck.core.grounding.records import CLAIM_KINDS, EVIDENCE_KINDS, NEEDS, Grounding, Move

Schema = dict[str, Any]
SHORTEST_QUOTE = 8  # a letter or two stands in any file

FACT_SCHEMA: Schema = {
    "type": "object",
    "properties": {
        "keyword": {"type": "string"},
        "problem": {"type": "string"},
        "phase": {"enum": list(PHASES)},
        "complete": {"type": "boolean"},
        "uncleared": {"type": "array"},
        "scopeChanged": {"type": "boolean"},
    },
    "required": ["keyword", "problem", "phase", "complete", "uncleared", "scopeChanged"],
}


def schema_for(move: Move, grounding: Grounding | None = None) -> Schema:
    """With a plan, it requires what the present phase still lacks."""
    if move == "rescope":
        keyword = _text("The part that now looks at fault.", MAX_KEYWORD)
        fields = {"keyword": keyword, "reason": _text("What pointed there.")}
        return {"type": "object", "properties": fields, "required": list(fields)}
    phase = grounding.plan.phase if grounding else ""
    first = len(grounding.entries) + 1 if grounding else 1
    fields = {
        "evidence": _list(_entry(phase), f"What you saw. deck numbers these from {first}."),
        "claims": _list(_claim(), "What you conclude. One made before its guardrail is a gap."),
        "hypotheses": _list(_text("A guess."), "What you only suspect. This raises no gap."),
    }
    required = []
    if move == "advance" and grounding and not (grounding.plan.complete or grounding.meets(phase)):
        required = ["claims" if phase == CLAIMS else "evidence"]
        wanted = fields[required[0]]
        wanted |= {"minItems": 1, "description": f"{wanted['description']} Give {needed(phase)}."}
        if phase == CLAIMS:
            wanted["items"]["required"].append("evidence")
            wanted["items"]["properties"]["evidence"]["minItems"] = 1
    return {"type": "object", "properties": fields, "required": required}


def _entry(phase: str) -> Schema:
    kinds = dict.fromkeys([*NEEDS.get(phase, ()), *EVIDENCE_KINDS])
    meanings = "; ".join(f"{kind}: {EVIDENCE_KINDS[kind]}" for kind in kinds)
    quote = _text("Its exact words. With file, deck checks them against the commit.")
    fields = {
        "kind": {"type": "string", "enum": list(kinds), "description": f"{meanings}."},
        "source": _text("The file, command or address that you looked at.", 500),
        "finding": _text("What it showed."),
        "file": _text("A committed file, by its path from the repository's root.", 500),
        "quote": quote | {"minLength": SHORTEST_QUOTE},
    }
    return _record(fields, "kind", "source", "finding")


def _claim() -> Schema:
    fields = {
        "kind": {"type": "string", "enum": list(CLAIM_KINDS)},
        "statement": _text("The claim, in a sentence."),
        "evidence": _list({"type": "integer", "minimum": 1}, "Numbers of the entries behind it."),
    }
    return _record(fields, "kind", "statement")


def _record(fields: dict[str, Schema], *required: str) -> Schema:
    closed = {"required": list(required), "additionalProperties": False}
    return {"type": "object", "properties": fields, **closed}


def _list(items: Schema, description: str) -> Schema:
    return {"type": "array", "description": description, "maxItems": 20, "items": items}


def _text(description: str, longest: int = 2_000) -> Schema:
    return {"type": "string", "minLength": 1, "maxLength": longest, "description": description}
