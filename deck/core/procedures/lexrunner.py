"""LexRunner's procedure files, read as deck's own."""

from typing import Literal

from pydantic import ConfigDict, Field

from deck.core.authored import Authored, Text
from deck.core.procedures.model import Gates, Name, Names, Procedure, Risk

_FAILED_ENDS = ("failed", "aborted", "cancelled", "rejected")
_REASONED = {
    "type": "object",
    "properties": {
        "rationale": {"type": "string"},
        "confidence": {"type": "number", "minimum": 0, "maximum": 1},
    },
}


class _Foreign(Authored):
    model_config = ConfigDict(extra="ignore")


class _Choice(_Foreign):
    action: Name
    description: Text = ""
    risk_level: Risk = "low"


class _Point(_Foreign):
    state: Name
    requires_llm_decision: Literal[True, False] = Field(default=True, alias="requiresLLMDecision")
    prompt: Text = ""
    options: tuple[_Choice, ...] = ()


class LexRunnerProcedure(_Foreign):
    schema_version: Text = Field(pattern=r"^1(\.\d+){0,2}$")
    id: Name
    name: Text = ""
    description: Text = ""
    states: Names = Field(min_length=1)
    initial_state: Name
    transitions: dict[Name, dict[Name, Name] | None]
    completion_gates: Gates = ()
    decision_points: tuple[_Point, ...] = ()

    def converted(self) -> Procedure:
        """Each event becomes an action. A state that no event leaves is an end."""
        fields = {
            "version": 1,
            "id": self.id,
            "description": self.description or self.name,
            "initial": self.initial_state,
            "completionGates": self.completion_gates,
            "states": {name: self._state(name) for name in self.states},
        }
        return Procedure.model_validate(fields)

    def event_for(self, state: str, action: str) -> str | None:
        """The event that an option stands for: `retry` is RETRY, or else RETRY_GATES."""
        events = list(self.transitions.get(state) or {})
        wanted = _word(action)
        same = [event for event in events if _word(event) == wanted]
        close = [event for event in events if f"_{wanted}" in f"_{_word(event)}"]
        return next(iter(same or (close if len(close) == 1 else [])), None)

    def _state(self, name: str) -> dict[str, object]:
        events = dict(self.transitions.get(name) or {})
        if not events:
            return {"end": "failed" if name in _FAILED_ENDS else "completed"}
        actions: dict[str, object] = {}
        taken = set()
        for point in (each for each in self.decision_points if each.state == name):
            asks = {"prompt": point.prompt, "schema": _REASONED}
            for choice in point.options:
                if event := self.event_for(name, choice.action):
                    taken.add(event)
                    actions[choice.action] = {
                        "next": events[event],
                        "description": choice.description,
                        "risk": choice.risk_level,
                        **(asks if point.requires_llm_decision else {}),
                    }
        for event, to in events.items():
            if event not in taken:
                actions.setdefault(event.lower(), {"next": to, "description": f"Go on to {to}."})
        return {"actions": actions}


def _word(name: str) -> str:
    return name.lower().replace("-", "_")
