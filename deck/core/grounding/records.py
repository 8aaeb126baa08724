"""What an agent has recorded under a plan. All of its text is foreign."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from deck.core.grounding import planner
from deck.core.grounding.planner import Plan

Move = Literal["advance", "record", "rescope"]
# What something rests on. Only `assess` can make it `checked` or `refuted`.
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
# To leave a phase takes an entry of one of these kinds, made during it.
NEEDS = {
    planner.SCOPE: ("scope",),
    planner.DOCS: ("doc",),
    planner.PLAYBOOK: ("playbook",),
    planner.RUNTIME: ("runtime", "network"),
    planner.EVIDENCE: ("code", "log", "test", "runtime", "token", "network"),
}
# Each kind of claim, and the guardrail that holds it back.
CLAIM_KINDS = {
    "root_cause": planner.NO_ROOT_CAUSE,
    "architecture": planner.NO_ARCHITECTURE,
    "token": planner.NO_TOKEN,
    "network": planner.NO_NETWORK,
    "other": None,
}
CLEARED_BY = {
    planner.NO_ROOT_CAUSE: planner.DOCS,
    planner.NO_ARCHITECTURE: planner.DOCS,
    planner.NO_TOKEN: "token evidence",
    planner.NO_NETWORK: "network evidence",
    planner.NO_SKIPPING: "the last phase",
}
_ENTRY_FOR = {planner.NO_TOKEN: "token", planner.NO_NETWORK: "network"}


@dataclass(frozen=True)
class Entry:
    number: int  # from 1, through the whole run
    plan: int  # from 1; a change of scope begins the next
    phase: str
    kind: str
    source: str
    finding: str
    file: str | None = None
    quote: str | None = None
    commit: str | None = None  # in which the quote is said to stand
    line: int | None = None  # where deck found it
    basis: Basis = "agent_word"


@dataclass(frozen=True)
class Conclusion:
    """A typed claim."""

    plan: int
    phase: str
    kind: str
    statement: str
    cites: tuple[int, ...]
    before: str | None = None  # the guardrail that had not cleared


class Stage(NamedTuple):
    """A phase or a guardrail, as it stands."""

    name: str
    status: str
    basis: Basis | None  # None until it is done, or cleared


@dataclass(frozen=True)
class Grounding:
    run_id: str
    plans: tuple[Plan, ...]  # each as far as it came; the last is in force
    entries: tuple[Entry, ...] = ()
    claims: tuple[Conclusion, ...] = ()
    hypotheses: tuple[str, ...] = ()

    @property
    def plan(self) -> Plan:
        return self.plans[-1]

    @property
    def phases(self) -> tuple[Stage, ...]:
        return tuple(
            Stage(phase, status, self._phase_basis(phase) if status == "done" else None)
            for phase in planner.PHASES[:-1]
            for status in [self.plan.status_of(phase)]
        )

    @property
    def guardrails(self) -> tuple[Stage, ...]:
        bases = {name: self._clearing(name) for name in self.plan.guardrails}
        return tuple(
            Stage(n, "cleared" if basis else "active", basis) for n, basis in bases.items()
        )

    @property
    def uncleared(self) -> list[str]:
        return [each.name for each in self.guardrails if each.status == "active"]

    @property
    def facts(self) -> dict[str, object]:
        """For a procedure's conditions and placeholders."""
        plan = self.plan
        return {
            "keyword": plan.keyword,
            "problem": plan.problem,
            "phase": plan.phase,
            "complete": plan.complete,
            "uncleared": self.uncleared,
            "scopeChanged": plan.scope_changed,
        }

    def meets(self, phase: str) -> bool:
        """Whether what was recorded during a phase is enough to leave it."""
        if phase != planner.CLAIMS:
            return bool(self._fitting(phase))
        return any(c.cites for c in self.claims if (c.plan, c.phase) == (len(self.plans), phase))

    def _present(self) -> list[Entry]:
        return [each for each in self.entries if each.plan == len(self.plans)]

    def _fitting(self, phase: str) -> list[Entry]:
        return [e for e in self._present() if e.phase == phase and e.kind in NEEDS.get(phase, ())]

    def _phase_basis(self, phase: str) -> Basis:
        # A claim is a judgement, however good the evidence that it cites.
        return _best(self._fitting(phase)) or "agent_word"

    def _clearing(self, guardrail: str) -> Basis | None:
        if guardrail == planner.NO_SKIPPING:
            return "checked" if self.plan.complete else None  # deck keeps the order itself
        if kind := _ENTRY_FOR.get(guardrail):
            return _best([each for each in self._present() if each.kind == kind])
        read = self.plan.status_of(planner.DOCS) == "done"
        return self._phase_basis(planner.DOCS) if read else None


def _best(entries: list[Entry]) -> Basis | None:
    order: tuple[Basis, ...] = ("refuted", "checked", "reviewer_word", "agent_word")
    return next((basis for basis in order if any(each.basis == basis for each in entries)), None)
