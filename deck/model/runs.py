"""The records that describe a run. Their text is untrusted, so clean it before showing it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from deck.model.comments import Comment
from deck.model.gates import ContentRef, GateActivity
from deck.model.sessions import AgentSession
from deck.model.stacks import Collision, Parent
from deck.model.text import count

WaitingOn = Literal["human", "agent", "gates"]
FINISHED_STATES = frozenset({"completed", "merged", "failed", "aborted", "cancelled", "done"})
_GENERATED_ID_LENGTH = 26
_MIN_ID_PART = 4
MERGE_REQUEST = "merge-request"  # the procedure that `deck request` starts
SESSION_ROW = "session/"  # begins the id of a row that is only a session. No run id has a slash.

# Why a run is in the queue, in one word.
Need = Literal[
    "merge",  # ready for the button
    "gap",
    "question",
    "verify",  # evidence is stale, missing, interrupted or only reported
    "blocked",  # something else that a human must fix
    "waiting",  # for another reviewer's signature
    "decision",
    "paused",
    "failed",
    "conflict",
    "returned",  # sent back
    "gates",
    "working",
    "checking",  # deck has not assessed it yet
    "merged",  # read from the forge, never from a run directory
    "done",
    "stopped",
]


class RunKey(NamedTuple):
    """Identifies a run among all sources."""

    source: str
    run_id: str


def ids_matching(part: str, ids: Iterable[str]) -> list[str]:
    """Return the ids that begin or end with `part`, in any case. It needs four characters."""
    part = part.upper() if len(part) >= _MIN_ID_PART else "\0"
    return [each for each in ids if each.upper().startswith(part) or each.upper().endswith(part)]


@dataclass(frozen=True, slots=True)
class Summary:
    """One run's row in the queue."""

    source: str
    run_id: str
    state: str
    waiting_on: WaitingOn | None
    need: Need
    repo: str | None = None
    task: str | None = None
    mode: str | None = None
    procedure: str | None = None
    note: str = ""  # a few words for the queue
    created_at: float | None = None
    updated_at: float | None = None
    archived: bool = False
    view_only: bool = False
    is_request: bool = False  # if so, its state is only a claim until it has been assessed
    needs_check: bool = False  # a request, or a run whose procedure must be replayed
    draft: bool = False  # it follows definitions that are not on the forge
    tags: tuple[str, ...] = ()  # KIND:VALUE, for the filter
    stale: bool = False  # its host is not answering
    # Only a checked run that is still open has these, so the index never has to store them.
    agent: str | None = None  # the name that the agent gave
    branch: str | None = None
    worktree: str | None = None
    session: AgentSession | None = None  # set only for display, by `with_sessions`
    added: int | None = None  # lines; None without a change
    removed: int | None = None
    open_gaps: int = 0  # blocking, or not yet acknowledged
    unasked: bool = False  # its branch has new commits, and the agent has not asked again
    accepted: bool = False  # by this user, for their batch
    is_batch: bool = False  # it weaves the requests that this user accepted
    parents: tuple[Parent, ...] = ()  # the open requests that it is built on, nearest last
    collisions: tuple[Collision, ...] = ()  # set only by `with_collisions`
    activity: GateActivity | None = None  # of its gates; the note ends with its label
    earlier_base: bool = False  # it passed on an earlier base, and keeps its place in the queue

    @property
    def key(self) -> RunKey:
        return RunKey(self.source, self.run_id)

    @property
    def has_own_procedure(self) -> bool:
        """Whether the run follows a procedure that does more than ask for a merge."""
        return self.procedure not in (None, MERGE_REQUEST)

    @property
    def is_session(self) -> bool:
        """Whether the row is an agent's session, and no run."""
        return self.session is not None and self.run_id.startswith(SESSION_ROW)

    @property
    def prompt(self) -> AgentSession | None:
        """The waiting session that puts this row under "Needs you", if the run itself does not."""
        waits = self.session and self.session.needs_person
        return self.session if waits and (self.is_session or self.waiting_on != "human") else None

    @property
    def title(self) -> str:
        """The task. Without one, the run's id, or its procedure if the id is a generated one."""
        if self.task or not (len(self.run_id) == _GENERATED_ID_LENGTH and self.run_id.isalnum()):
            return self.task or self.run_id
        return f"{self.procedure or 'run'} {self.run_id[-4:]}"  # `deck show` takes those four.


@dataclass(frozen=True)
class Option:
    """An action that a run can take next."""

    action: str
    description: str = ""
    requires_llm_decision: bool = False
    risk_level: str | None = None
    prompt: str | None = None
    response_schema: dict[str, Any] | None = None
    objective: str | None = None
    constraints: tuple[str, ...] = ()
    envelope: str | None = None  # the tag of a text form that the response may take


@dataclass(frozen=True)
class Decision:
    """An action that an agent or a reviewer took in a run."""

    action: str
    at: float | None = None
    rationale: str | None = None
    response: object = None
    state_before: str | None = None
    state_after: str | None = None
    confidence: float | None = None  # as stated, from 0 to 1
    reviewer: str | None = None  # who signed it; None for an agent's


@dataclass(frozen=True)
class PendingDecision:
    """A question that a run is waiting on, and the options for answering it."""

    prompt: str
    options: tuple[Option, ...]
    since: float | None = None
    inferred: bool = False  # the source does not record it; deck concluded it from the state
    for_human: bool = False
    about: tuple[tuple[str, str], ...] = ()  # title and text of what an answer would approve
    mark: str | None = None  # the step that an answer is bound to; None if it cannot be answered


@dataclass(frozen=True)
class Feedback:
    """What a reviewer said when sending a run back, or in notes on a merged change."""

    message: str
    at: float | None = None
    head: str | None = None
    by: str | None = None
    gaps: Sequence[str] = ()  # the messages of the gaps that were open
    comments: tuple[Comment, ...] = ()
    is_note: bool = False  # sent after the merge, so it asks for nothing

    @property
    def gist(self) -> str:
        """The message, which may be empty, and how many comments came with it."""
        comments = f"{count(len(self.comments), 'comment')} on the diff"
        if self.message and self.comments:
            return f"{self.message} ({comments})"
        return comments if self.comments else self.message


@dataclass(frozen=True)
class TimelineEntry:
    """One line of the timeline."""

    at: float | None
    kind: str
    text: str


@dataclass(frozen=True)
class Artifact:
    """A file that a run produced."""

    name: str
    size: int
    content: ContentRef


@dataclass(frozen=True)
class TrackStep:
    """One step of the progress track that shows how far a run has come."""

    name: str
    status: Literal["done", "current", "failed", "ahead"]
    human: bool = False


class QueueStatus(NamedTuple):
    """A run's state, who it waits on, and why."""

    state: str
    waiting_on: WaitingOn | None
    need: Need
    note: str

    def apply_to(self, summary: Summary) -> Summary:
        """Return the row with this status."""
        return replace(
            summary, state=self.state, waiting_on=self.waiting_on, need=self.need, note=self.note
        )
