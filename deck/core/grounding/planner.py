"""Turns a keyword and a problem into steps, guardrails and phases. It enforces nothing.

The ids, their order and the JSON are those of grounding-wrapper 0.6.0.
"""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from deck.core.diagnostics import DeckError, Diagnostic, unknown_name
from deck.core.times import parse_time, to_iso

MAX_KEYWORD = 64  # in UTF-16 units, as JavaScript counts
PhaseStatus = Literal["pending", "active", "done", "skipped"]

SCOPE, DOCS, PLAYBOOK = "scope-resolution", "doc-reading", "playbook-loading"
RUNTIME, EVIDENCE, CLAIMS = "runtime-inspection", "evidence-collection", "claim-evaluation"
COMPLETE = "complete"
PHASES = (SCOPE, DOCS, PLAYBOOK, RUNTIME, EVIDENCE, CLAIMS, COMPLETE)

NO_ROOT_CAUSE = "no-root-cause-before-readme"
NO_SKIPPING = "no-step-skipping"
NO_TOKEN = "no-token-claim-before-config-check"
NO_ARCHITECTURE = "no-architecture-claim-before-docs"
NO_NETWORK = "no-network-claim-before-process-check"
GUARDRAILS = {
    NO_ROOT_CAUSE: "Read the README before you name a cause.",
    NO_SKIPPING: "Take every mandatory step, in order.",
    NO_TOKEN: "Find where a token or setting comes from before you blame it.",
    NO_ARCHITECTURE: "Read the docs before you judge the design.",
    NO_NETWORK: "See which processes run before you blame the network.",
}

_RUNS = re.compile("monitor|agent|service|server|gateway")
_WATCHES = re.compile("monitor|dashboard|agent")
_CONFIGURED = re.compile("token|auth|config")


class Step(NamedTuple):
    tool: str
    description: str
    phase: str
    mandatory: bool = True


_STEPS = (
    Step("domain-router", "Find the code that the problem belongs to.", SCOPE),
    Step("readme-first-resolver", "Read how it is meant to work.", DOCS),
    Step("debug-playbook-engine", "Choose the checks to make, and their order.", PLAYBOOK),
    Step("runtime-reality-checker", "See what is really running.", RUNTIME),
    Step("evidence-ledger", "Write down each observation with its source.", EVIDENCE),
    Step("claim-gate", "Claim only what the evidence bears out.", CLAIMS),
    Step("hypothesis-tracker", "Keep guesses apart from findings.", EVIDENCE, mandatory=False),
)


@dataclass(frozen=True)
class Plan:
    keyword: str
    problem: str
    started_at: float
    phase: str = SCOPE
    scope_changed: bool = False

    @property
    def id(self) -> str:
        slug = re.sub("[^a-z0-9]+", "-", self.keyword.lower())[:16]
        # By way of the text, so that a time read back from a journal gives the same id.
        return f"gs-{slug}-{_base36(round((parse_time(to_iso(self.started_at)) or 0) * 1000))}"

    @property
    def scope(self) -> str:
        return re.sub("[^a-z0-9-]+", "-", self.keyword.lower())

    @property
    def steps(self) -> tuple[Step, ...]:
        runs = _RUNS.search(self.keyword.lower())
        return tuple(step for step in _STEPS if runs or step.phase != RUNTIME)

    @property
    def guardrails(self) -> tuple[str, ...]:
        word, first = self.keyword.lower(), (NO_ROOT_CAUSE, NO_SKIPPING)
        if _WATCHES.search(word):
            return (*first, NO_TOKEN, NO_NETWORK, NO_ARCHITECTURE)
        token = [NO_TOKEN] if _CONFIGURED.search(word) else []
        return (*first, *token, NO_ARCHITECTURE, NO_NETWORK)

    @property
    def complete(self) -> bool:
        return self.phase == COMPLETE

    @property
    def ahead(self) -> list[str]:
        """The phases after this one that have steps."""
        return [phase for phase in PHASES[PHASES.index(self.phase) + 1 :] if self.steps_in(phase)]

    def steps_in(self, phase: str) -> tuple[Step, ...]:
        return tuple(step for step in self.steps if step.phase == phase)

    def status_of(self, phase: str) -> PhaseStatus:
        if phase == self.phase:
            return "done" if self.complete else "active"
        if PHASES.index(phase) > PHASES.index(self.phase):
            return "pending"
        return "done" if self.steps_in(phase) else "skipped"

    def has_guardrail(self, name: str) -> bool:
        """Raises DeckError for an unknown id, since a typo must not read as "no"."""
        if name not in GUARDRAILS:
            found = unknown_name("unknown_guardrail", "guardrail", "guardrail", name, GUARDRAILS)
            raise DeckError(found)
        return name in self.guardrails

    def advanced(self) -> "Plan":
        return replace(self, phase=next(iter(self.ahead), COMPLETE))

    def rescoped(self, keyword: object, now: float, path: str = "keyword") -> "Plan":
        """A new plan for the same problem. Raises DeckError."""
        return Plan(valid_keyword(keyword, path), self.problem, now, scope_changed=True)

    def to_json(self) -> dict[str, Any]:
        """A GroundingSession."""
        return {
            "id": self.id,
            "keyword": self.keyword,
            "problem": self.problem,
            "resolved_scope": self.scope,
            "mandatory_sequence": [step.tool for step in self.steps],
            "active_guardrails": list(self.guardrails),
            "phases": list(PHASES),
            "current_phase": self.phase,
            "steps": [step._asdict() for step in self.steps],
            "phase_status": {phase: self.status_of(phase) for phase in PHASES},
            "started_at": to_iso(self.started_at),
            "scope_changed": self.scope_changed,
        }


def plan_for(keyword: object, problem: str, now: float) -> Plan:
    """Raises DeckError."""
    return Plan(valid_keyword(keyword), problem, now)


def valid_keyword(keyword: object, path: str = "keyword") -> str:
    """Raises DeckError."""
    if not isinstance(keyword, str):
        fault = "is not text"
    elif not keyword:
        fault = "is empty"
    elif len(keyword.encode("utf-16-le", "surrogatepass")) > 2 * MAX_KEYWORD:
        fault = f"is over {MAX_KEYWORD} characters long"
    elif not re.search("[a-z0-9]", keyword.lower()):
        fault = "has no ASCII letter or digit"
    else:
        return keyword
    message, advice = f"The keyword {fault}.", "Name the part at fault, such as auth-service."
    raise DeckError(Diagnostic("invalid_keyword", path, message, advice, actual=str(keyword)[:200]))


def _base36(number: int) -> str:
    rest, digit = divmod(number, 36)
    return (_base36(rest) if rest else "") + "0123456789abcdefghijklmnopqrstuvwxyz"[digit]
