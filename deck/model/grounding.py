"""Grounding: a debugging plan of phases and guardrails, and the evidence and claims under it.

A plan is derived from a keyword. Its ids, their order and its JSON are those of grounding-wrapper
0.6.0. The rules are enforced in procedures/grounding_steps.py, not here.
"""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from deck.model.diagnostics import DeckError, Diagnostic, unknown_name
from deck.model.times import parse_time, to_iso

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

_RUNTIME_WORDS = re.compile("monitor|agent|service|server|gateway")
_MONITORING_WORDS = re.compile("monitor|dashboard|agent")
_CONFIG_WORDS = re.compile("token|auth|config")

Move = Literal["advance", "record", "rescope"]
# What supports an entry. Only checking its quote against git makes it `checked` or `refuted`.
Basis = Literal["checked", "agent_word", "reviewer_word", "refuted"]

EVIDENCE_KINDS = {
    "scope": "where the problem lives",
    "doc": "what a README or manual says",
    "playbook": "the checks that you will make",
    "runtime": "what is running",
    "code": "what the source says",
    "log": "what a log or a command printed",
    "test": "a reproduction or a test's result",
    "token": "where a token or setting comes from",
    "network": "which processes listen or connect",
}
# Leaving a phase requires an entry of one of these kinds, recorded during that phase.
REQUIRED_EVIDENCE = {
    SCOPE: ("scope",),
    DOCS: ("doc",),
    PLAYBOOK: ("playbook",),
    RUNTIME: ("runtime", "network"),
    EVIDENCE: ("code", "log", "test", "runtime", "token", "network"),
}
# Each kind of claim, and the guardrail that must clear before it is made.
CLAIM_KINDS = {
    "root_cause": NO_ROOT_CAUSE,
    "architecture": NO_ARCHITECTURE,
    "token": NO_TOKEN,
    "network": NO_NETWORK,
    "other": None,
}
CLEARED_BY = {
    NO_ROOT_CAUSE: DOCS,
    NO_ARCHITECTURE: DOCS,
    NO_TOKEN: "token evidence",
    NO_NETWORK: "network evidence",
    NO_SKIPPING: "the last phase",
}
_CLEARING_EVIDENCE = {NO_TOKEN: "token", NO_NETWORK: "network"}


class GroundingStep(NamedTuple):
    """One step of a plan. `tool` is grounding-wrapper's name for it."""

    tool: str
    description: str
    phase: str
    mandatory: bool = True


_STEPS = (
    GroundingStep("domain-router", "Find the code that the problem belongs to.", SCOPE),
    GroundingStep("readme-first-resolver", "Read how it is meant to work.", DOCS),
    GroundingStep("debug-playbook-engine", "Choose the checks to make, and their order.", PLAYBOOK),
    GroundingStep("runtime-reality-checker", "See what is really running.", RUNTIME),
    GroundingStep("evidence-ledger", "Write down each observation with its source.", EVIDENCE),
    GroundingStep("claim-gate", "Claim only what the evidence supports.", CLAIMS),
    GroundingStep(
        "hypothesis-tracker", "Keep guesses apart from findings.", EVIDENCE, mandatory=False
    ),
)


@dataclass(frozen=True)
class GroundingPlan:
    """The steps and guardrails for one keyword, and the phase that has been reached."""

    keyword: str
    problem: str
    started_at: float
    phase: str = SCOPE
    scope_changed: bool = False

    @property
    def id(self) -> str:
        slug = re.sub("[^a-z0-9]+", "-", self.keyword.lower())[:16]
        # Round through ISO text, so that a time read back from a journal gives the same id.
        return f"gs-{slug}-{_base36(round((parse_time(to_iso(self.started_at)) or 0) * 1000))}"

    @property
    def scope(self) -> str:
        return re.sub("[^a-z0-9-]+", "-", self.keyword.lower())

    @property
    def steps(self) -> tuple[GroundingStep, ...]:
        has_runtime = _RUNTIME_WORDS.search(self.keyword.lower())
        return tuple(step for step in _STEPS if has_runtime or step.phase != RUNTIME)

    @property
    def guardrails(self) -> tuple[str, ...]:
        word, first = self.keyword.lower(), (NO_ROOT_CAUSE, NO_SKIPPING)
        if _MONITORING_WORDS.search(word):
            return (*first, NO_TOKEN, NO_NETWORK, NO_ARCHITECTURE)
        token = [NO_TOKEN] if _CONFIG_WORDS.search(word) else []
        return (*first, *token, NO_ARCHITECTURE, NO_NETWORK)

    @property
    def complete(self) -> bool:
        return self.phase == COMPLETE

    @property
    def ahead(self) -> list[str]:
        """The phases after this one that have steps."""
        return [phase for phase in PHASES[PHASES.index(self.phase) + 1 :] if self.steps_in(phase)]

    def steps_in(self, phase: str) -> tuple[GroundingStep, ...]:
        return tuple(step for step in self.steps if step.phase == phase)

    def status_of(self, phase: str) -> PhaseStatus:
        if phase == self.phase:
            return "done" if self.complete else "active"
        if PHASES.index(phase) > PHASES.index(self.phase):
            return "pending"
        return "done" if self.steps_in(phase) else "skipped"

    def has_guardrail(self, name: str) -> bool:
        """Return whether the plan has a guardrail. Raise DeckError for an unknown id (a typo)."""
        if name not in GUARDRAILS:
            diagnostic = unknown_name(
                "unknown_guardrail", "guardrail", "guardrail", name, GUARDRAILS
            )
            raise DeckError(diagnostic)
        return name in self.guardrails

    def advanced(self) -> "GroundingPlan":
        """Return this plan at its next phase that has steps."""
        return replace(self, phase=next(iter(self.ahead), COMPLETE))

    def rescoped(self, keyword: object, now: float, path: str = "keyword") -> "GroundingPlan":
        """Return a new plan for the same problem. Raise DeckError for an invalid keyword."""
        return GroundingPlan(valid_keyword(keyword, path), self.problem, now, scope_changed=True)

    def to_json(self) -> dict[str, Any]:
        """Return the plan as grounding-wrapper's GroundingSession."""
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


def plan_for(keyword: object, problem: str, now: float) -> GroundingPlan:
    """Build the plan for a keyword and a problem. Raise DeckError for an invalid keyword."""
    return GroundingPlan(valid_keyword(keyword), problem, now)


def valid_keyword(keyword: object, path: str = "keyword") -> str:
    """Return the keyword if it is usable. Otherwise raise DeckError with the reason."""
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
    message, advice = f"The keyword {fault}.", "Name the suspect component, such as auth-service."
    raise DeckError(Diagnostic("invalid_keyword", path, message, advice, actual=str(keyword)[:200]))


def _base36(number: int) -> str:
    rest, digit = divmod(number, 36)
    return (_base36(rest) if rest else "") + "0123456789abcdefghijklmnopqrstuvwxyz"[digit]


@dataclass(frozen=True)
class EvidenceEntry:
    """One observation that the agent or a reviewer recorded."""

    number: int  # from 1, through the whole run
    plan: int  # from 1; a change of scope begins the next
    phase: str
    kind: str
    source: str
    finding: str
    file: str | None = None
    quote: str | None = None
    commit: str | None = None  # the commit that is reported to contain the quote
    line: int | None = None  # where deck found it
    basis: Basis = "agent_word"


class Conclusion(NamedTuple):
    """A claim about the problem, with the numbers of the evidence entries that it cites."""

    plan: int
    phase: str
    kind: str
    statement: str
    cites: tuple[int, ...]
    before: str | None = None  # the guardrail that had not cleared


class StageStatus(NamedTuple):
    """The current status of a phase or a guardrail."""

    name: str
    status: str
    basis: Basis | None  # None until it is done, or cleared


@dataclass(frozen=True)
class Grounding:
    """A run's plans, with the evidence, claims and hypotheses recorded under them."""

    run_id: str
    plans: tuple[GroundingPlan, ...]  # one for each scope; the last is the current one
    entries: tuple[EvidenceEntry, ...] = ()
    claims: tuple[Conclusion, ...] = ()
    hypotheses: tuple[str, ...] = ()

    @property
    def plan(self) -> GroundingPlan:
        return self.plans[-1]

    @property
    def phases(self) -> tuple[StageStatus, ...]:
        return tuple(
            StageStatus(phase, status, self._phase_basis(phase) if status == "done" else None)
            for phase in PHASES[:-1]
            for status in [self.plan.status_of(phase)]
        )

    @property
    def guardrails(self) -> tuple[StageStatus, ...]:
        bases = {name: self._guardrail_basis(name) for name in self.plan.guardrails}
        return tuple(
            StageStatus(n, "cleared" if basis else "active", basis) for n, basis in bases.items()
        )

    @property
    def uncleared(self) -> list[str]:
        """The names of the guardrails that are still active."""
        return [each.name for each in self.guardrails if each.status == "active"]

    @property
    def facts(self) -> dict[str, object]:
        """The values that conditions and placeholders see under `grounding`."""
        plan = self.plan
        return {
            "keyword": plan.keyword,
            "problem": plan.problem,
            "phase": plan.phase,
            "complete": plan.complete,
            "uncleared": self.uncleared,
            "scopeChanged": plan.scope_changed,
        }

    def can_leave(self, phase: str) -> bool:
        """Return whether enough was recorded during a phase to leave it."""
        if phase != CLAIMS:
            return bool(self._required_entries(phase))
        return any(c.cites for c in self.claims if (c.plan, c.phase) == (len(self.plans), phase))

    def _current_entries(self) -> list[EvidenceEntry]:
        return [each for each in self.entries if each.plan == len(self.plans)]

    def _required_entries(self, phase: str) -> list[EvidenceEntry]:
        return [
            e
            for e in self._current_entries()
            if e.phase == phase and e.kind in REQUIRED_EVIDENCE.get(phase, ())
        ]

    def _phase_basis(self, phase: str) -> Basis:
        # A claim is a judgement, however good the evidence that it cites.
        return _combined_basis(self._required_entries(phase)) or "agent_word"

    def _guardrail_basis(self, guardrail: str) -> Basis | None:
        """Return the basis on which a guardrail cleared, or None if it is still active."""
        if guardrail == NO_SKIPPING:
            return "checked" if self.plan.complete else None  # deck enforces the order itself
        if kind := _CLEARING_EVIDENCE.get(guardrail):
            return _combined_basis([each for each in self._current_entries() if each.kind == kind])
        docs_read = self.plan.status_of(DOCS) == "done"
        return self._phase_basis(DOCS) if docs_read else None


def _combined_basis(entries: list[EvidenceEntry]) -> Basis | None:
    """Return the basis of a group of entries. One refuted quote outranks everything else."""
    order: tuple[Basis, ...] = ("refuted", "checked", "reviewer_word", "agent_word")
    return next((basis for basis in order if any(each.basis == basis for each in entries)), None)
