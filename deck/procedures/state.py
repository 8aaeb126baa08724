"""`ProcedureState`: where a run is in its procedure. machine.py computes it from the journal."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from deck.model.digests import canonical
from deck.model.grounding import Grounding
from deck.model.runs import Decision, WaitingOn
from deck.model.tasks import CHECK_GATE, TaskReceipt, TaskSnapshot
from deck.model.weave import WeaveState
from deck.procedures.conditions import Facts, fill
from deck.procedures.model import ALL, Persona, Procedure, State

ANSWER_NAMESPACE = "deck-answer"

# Where a run is within its current state; machine.py has the sequence. In a `_due` phase, the
# agent's side starts the work on its next call.
Phase = Literal[
    "params",
    "gates_due",
    "gates",
    "gates_failed",
    "skip_asked",
    "weave_due",
    "weave",
    "choice",
    "human",
    "merge_due",
    "merge",
    "ended",
]
Ending = Literal["completed", "failed", "aborted"]


class Definitions(NamedTuple):
    """The procedure, personas and gates that a run started with. They never change for it."""

    procedure: Procedure
    personas: Mapping[str, Persona]
    gates: tuple[str, ...]  # the names of the policy's gates
    draft: bool = False  # one of them is neither built in nor from the forge


@dataclass(frozen=True)
class GateRound:
    """One attempt at a state's gates, on one commit."""

    head: str
    tree: str
    gates: tuple[str, ...]
    outdated: Mapping[str, Any] = field(default_factory=dict)  # gate -> evidence before a retry


class SignOff(NamedTuple):
    """A reviewer's answer that covers one commit, and the state that asked for it."""

    state: str
    head: str


@dataclass(frozen=True)
class CommitPin:
    """The commit that a run with `pinsCommit` is about."""

    head: str
    visit: int  # the index of the `StateVisit` at which the work on this commit begins


class StateVisit(NamedTuple):
    """A state that the run entered, and when."""

    state: str
    at: float | None


class WorkerResult(NamedTuple):
    """What a worker reported about its change, and the commit to check the report against."""

    response: Mapping[str, Any]
    head: str | None
    root: str | None  # the root branch's tip at that moment
    paths: tuple[str, ...]  # the scope at that moment


@dataclass
class ProcedureState:
    """A run's position in its procedure, and everything that its accepted events recorded."""

    run_id: str
    definitions: Definitions
    start_mode: str
    task: str | None = None
    base: str | None = None  # where the run's change begins
    params: dict[str, Any] = field(default_factory=dict)

    # Position
    state: str = ""  # the current state's name; empty until every parameter is given
    phase: Phase = "params"
    since: float | None = None  # the time of the latest accepted event
    step: int = 0  # the number of accepted events
    history_digest: str = ""  # of those events; a reviewer's signature is bound to it
    ending: Ending | None = None
    paused: bool = False
    attempt: int = 1
    state_visits: list[StateVisit] = field(default_factory=list)  # oldest first
    rejected_events: list[str] = field(default_factory=list)  # their types

    # Decisions
    decisions: list[Decision] = field(default_factory=list)
    answers: dict[str, Any] = field(default_factory=dict)  # the latest response to each action
    response: Any = None  # the latest response to any action
    artifacts: dict[str, Any] = field(default_factory=dict)  # artifact name -> response
    artifact_commits: dict[str, str | None] = field(default_factory=dict)  # by artifact name
    response_commit: str | None = None  # the commit that the latest response is about

    # Commits
    answered_commit: str | None = None  # the one shown at the latest human step, until a merge
    signed_off: SignOff | None = None
    pin: CommitPin | None = None
    pin_may_move: bool = False  # the next event that names a commit moves the pin there

    # Worker results, grounding, tasks and weaves
    result: WorkerResult | None = None
    faults: list[str] = field(default_factory=list)  # of the latest result or receipt
    grounding: Grounding | None = None
    snapshot: TaskSnapshot | None = None
    receipt: TaskReceipt | None = None  # the latest
    received_at: float | None = None  # when that receipt arrived
    weaving: WeaveState | None = None  # the latest

    # Gates
    round: GateRound | None = None  # the latest
    retrying: bool = False  # the state's gates are being run again after a failure
    results: dict[str, str] = field(default_factory=dict)  # gate -> status in the latest round
    skipped: set[tuple[str, str]] = field(default_factory=set)  # granted skips, as (gate, tree)

    @property
    def procedure(self) -> Procedure:
        return self.definitions.procedure

    @property
    def current_state(self) -> State:
        """The current state's definition. It is empty before the first state is entered."""
        return self.procedure.states.get(self.state) or State()

    @property
    def mode(self) -> str:
        return self.current_state.mode or self.start_mode

    @property
    def persona(self) -> Persona:
        return self.definitions.personas[self.mode]

    @property
    def display_state(self) -> str:
        """The state's name as it is shown. An end state's name appears only once the run ends."""
        if self.ending == "aborted":
            return "aborted"
        if self.paused:
            return "paused"
        if self.phase == "params":
            return "parameters"
        return "completion_gates" if self.current_state.end and not self.ending else self.state

    @property
    def waiting_on(self) -> WaitingOn | None:
        if self.ending:
            return None
        if self.paused or self.phase in ("human", "skip_asked"):
            return "human"
        return "gates" if self.phase in ("gates", "weave") else "agent"

    @property
    def commit(self) -> str | None:
        """The commit that the run is about: the pinned one, or else the last that was gated."""
        if self.pin:
            return self.pin.head
        return self.round.head if self.round else None

    @property
    def required_commit(self) -> str | None:
        """The commit that this step must work on. None if it takes the branch's tip."""
        agent_commits = self.current_state.moves_commit and self.phase == "choice"
        follows_tip = (
            agent_commits or self.pin_may_move or self.phase in ("params", "merge_due", "merge")
        )
        return self.pin.head if self.pin and not follows_tip else None

    @property
    def missing_params(self) -> list[str]:
        """The names of the required parameters that have no value yet."""
        declared = self.procedure.params.items()
        return [name for name, param in declared if not param.optional and name not in self.params]

    @property
    def current_gates(self) -> tuple[str, ...]:
        """The current state's gates, plus the completion gates in an `end: completed` state."""
        names = list(self.current_state.gates)
        if self.current_state.end == "completed":
            names += self.procedure.completion_gates
            # A weave has run the gates on its own trees, and the working tree is not its work.
            for mode in () if self.weaving else (self.start_mode, self.mode):
                names += self.definitions.personas[mode].completion_gates
        expanded = (each for n in names for each in (self.definitions.gates if n == ALL else (n,)))
        return tuple(dict.fromkeys(expanded))

    @property
    def commands(self) -> dict[str, str]:
        """The commands that the caller supplied, by the gate name that each runs under."""
        sources = dict.fromkeys(filter(None, (s.commands for s in self.procedure.states.values())))
        check = {CHECK_GATE: self.snapshot.verification.cmd} if self.snapshot else {}
        return check | {
            f"{name}:{number}": command
            for name in sources
            for number, command in enumerate(string_list(self.params.get(name)), start=1)
        }

    @property
    def current_commands(self) -> tuple[str, ...]:
        """The gate names of the caller's commands that run in the current state."""
        names = [
            name for name in self.commands if name.split(":")[0] == self.current_state.commands
        ]
        return (*names, CHECK_GATE) if self.current_state.verify_receipt else tuple(names)

    @property
    def failed_gates(self) -> list[str]:
        return [gate for gate, status in self.results.items() if status not in ("pass", "skipped")]

    @property
    def facts(self) -> Facts:
        """The values that conditions and placeholders can refer to."""
        visits = dict.fromkeys(self.procedure.states, 0)
        for visit in self.state_visits:
            visits[visit.state] = visits.get(visit.state, 0) + 1
        return {
            "task": self.task,
            "params": self.params,
            "response": self.response,
            "answers": self.answers,
            "attempt": self.attempt,
            "visits": visits,
            "gates": self.results,
            "faults": self.faults,
            "grounding": self.grounding and self.grounding.facts,
        }

    def return_to(self, state: str, phase: Phase) -> None:
        """Go back to an earlier state, in the given phase, without running its gates."""
        self.state, self.phase = state, phase
        self.state_visits.append(StateVisit(state, self.since))

    def fill_placeholders(self, text: str) -> str:
        """Return `text` with its placeholders filled from this run's facts."""
        return fill(text, self.facts)

    def statement(self, action: str, response: object) -> bytes:
        """Return the bytes that a reviewer signs to give this answer.

        They name the run, its state and all of its accepted events, so a signature cannot be reused
        elsewhere. Journals store these signatures, so the format must not change.
        """
        position = {
            "run": self.run_id,
            "step": self.step,
            "state": self.state,
            "mark": self.history_digest,
        }
        return canonical({"version": 1, **position, "action": action, "response": response})


def string_list(value: object) -> list[str]:
    """Return the non-blank strings in a journal value, which may be of any type."""
    items = value if isinstance(value, list | tuple) else [value]
    return [each for each in items if isinstance(each, str) and each.strip()]
