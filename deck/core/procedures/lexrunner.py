"""LexRunner's procedure files, read as deck's own. Each event becomes an action."""

import re
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field

from deck.core.authored import Authored, Place, Text, as_written
from deck.core.procedures.model import Gates, Name, Names, Risk
from deck.lock.document import Document

_GOOD_END = re.compile(
    "completed?|done|finished|succeeded|success|merged|approved|released|shipped|published"
    "|deployed|closed|resolved",
    re.IGNORECASE,
)
_BAD_END = re.compile(
    "fail|abort|cancel|reject|error|time.{0,2}out|block|abandon|denied|declin|roll.{0,3}back",
    re.IGNORECASE,
)
_NEGATIONS = {"no", "not", "dont", "never", "cannot", "without"}
_REASONED = {
    "type": "object",
    "properties": {
        "rationale": {"type": "string"},
        "confidence": {"type": "number", "minimum": 0, "maximum": 1},
    },
}


def _as_items(value: object) -> object:
    return [] if value is None else value


class _Foreign(Authored):
    model_config = ConfigDict(extra="ignore")


class Choice(_Foreign):
    action: Name
    description: Text = ""
    risk_level: Risk = "low"


class DecisionPoint(_Foreign):
    state: Name
    requires_llm_decision: bool = Field(default=True, alias="requiresLLMDecision")
    prompt: Text = ""
    options: Annotated[tuple[Choice, ...], BeforeValidator(_as_items)] = ()


class LexRunnerProcedure(_Foreign):
    schema_version: Text = Field(pattern=r"^1(\.\d+){0,2}$")
    id: Name
    name: Text = ""
    description: Text = ""
    states: Names = Field(min_length=1)
    initial_state: Name
    transitions: dict[Name, dict[Name, Name] | None]
    completion_gates: Gates = ()
    decision_points: Annotated[tuple[DecisionPoint, ...], BeforeValidator(_as_items)] = ()

    def events_for(self, state: str) -> dict[str, str]:
        """The event that each of a state's options stands for, where there is just one."""
        events = list(self.transitions.get(state) or {})
        points = (each for each in self.decision_points if each.state == state)
        options = [choice.action for point in points for choice in point.options]
        found: dict[str, str] = {}
        for fits in (_same, _alike, _akin):
            free = [event for event in events if event not in found.values()]
            for option in (each for each in options if each not in found):
                if len(fitting := [event for event in free if fits(option, event)]) == 1:
                    found[option] = fitting[0]
        return found

    def converted(self, written: Document) -> Document:
        """In deck's own shape, with each part at the line where it was written."""
        made = Document()

        def at(place: Place, *source: str | int) -> None:
            made.lines.setdefault(place, written.line_of(as_written(written, source)))

        at(("id",), "id")
        at(("initial",), "initialState")
        at(("states",), "states")
        for number, _ in enumerate(self.completion_gates):
            at(("completionGates", number), "completionGates", number)
        states: dict[str, object] = {}
        for number, name in enumerate(self.states):
            at(("states", name), "states", number)
            actions = {}
            for action, event, fields, asked_at in self._actions(name):
                if action not in actions:
                    actions[action] = fields
                    at(("states", name, "actions", action), "transitions", name, event)
                    at(("states", name, "actions", action, "prompt"), *asked_at)
            states[name] = {"actions": actions} if actions else self._end(name)
        made.value = {
            "version": 1,
            "id": self.id,
            "description": (self.description or self.name).strip(),
            "initial": self.initial_state,
            "completionGates": list(self.completion_gates),
            "states": states,
        }
        return made

    def _actions(self, state: str) -> Iterable[tuple[str, str, dict[str, Any], Place]]:
        """An event that no option stands for is offered too, under its own name."""
        events, matched = self.transitions.get(state) or {}, self.events_for(state)
        asks: dict[str, Any] = {}
        asked_at: Place = ()
        for number, point in enumerate(self.decision_points):
            if point.state != state:
                continue
            prompt = point.prompt or "Choose the next step."
            asks = {"prompt": prompt, "schema": _REASONED} if point.requires_llm_decision else {}
            asked_at = ("decisionPoints", number, "prompt")
            for choice in point.options:
                if event := matched.get(choice.action):
                    about = {"description": choice.description, "risk": choice.risk_level}
                    yield choice.action, event, {"next": events[event], **about, **asks}, asked_at
        for event, to in events.items():
            if event not in matched.values():
                fields = {"next": to, "description": f"Go on to {to}.", **asks}
                yield event.lower() if event.isascii() else event, event, fields, asked_at

    def _end(self, name: str) -> dict[str, str]:
        """LexRunner marks no ends. A state whose transitions were forgotten must not complete."""
        if _BAD_END.search(name):
            return {"end": "failed"}
        usual = (s for s in self.states if _GOOD_END.fullmatch(s) and not self.transitions.get(s))
        meant = name in self.transitions or _GOOD_END.fullmatch(name) or not any(usual)
        return {"end": "completed"} if meant else {}


def _same(option: str, event: str) -> bool:
    return option.lower().replace("-", "_") == event.lower().replace("-", "_")


def _alike(option: str, event: str) -> bool:
    """`request_changes` and CHANGES_REQUESTED."""
    return _stems(option) == _stems(event)


def _akin(option: str, event: str) -> bool:
    """`retry` and RETRY_GATES, but neither `approve` and NOT_APPROVED nor APPROVE_FAILED."""
    ours, theirs = _stems(option), _stems(event)
    turned = (ours ^ theirs) & _NEGATIONS or (
        _BAD_END.search(" ".join(ours ^ theirs)) and not (ours & theirs) <= {"skip", "retry"}
    )
    return bool(ours and theirs) and (ours <= theirs or theirs <= ours) and not turned


def _stems(name: str) -> set[str]:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
    bare = (re.sub(r"(?<=...)(ed|es|e|s)$", "", re.sub("ied$", "y", word)) for word in words)
    return {re.sub(r"(.)\1$", r"\1", word) for word in bare}
