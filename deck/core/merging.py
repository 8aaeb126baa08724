"""The records around one merge."""

from dataclasses import dataclass
from typing import Literal

from deck.core.changes import FileChange
from deck.core.digests import digest
from deck.core.gates import GateResult

Method = Literal["merge", "squash"]
GapSeverity = Literal["blocking", "review", "hint"]


@dataclass(frozen=True)
class Candidate:
    """What would land."""

    target: str
    branch: str
    base: str | None  # None when the forge has no such target
    head: str | None  # None when the branch is gone
    tree: str | None  # None when the two cannot be merged
    conflicts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Gap:
    code: str
    severity: GapSeverity
    message: str
    claim: str | None = None
    evidence: str | None = None
    gate: str | None = None
    path: str | None = None
    line: int | None = None
    subject: str = ""  # what else must stay the same for an acknowledgement to hold
    acknowledged: bool = False

    @property
    def id(self) -> str:
        return f"{self.code}:{digest([self.message, self.subject])[:16]}"


@dataclass(frozen=True)
class Blocker:
    code: str
    message: str  # the reason, then the next step


@dataclass(frozen=True)
class Assessment:
    """A request as the calling user's deck judges it, from its own mirror."""

    forge: str
    candidate: Candidate
    policy_commit: str | None = None
    gates: tuple[GateResult, ...] = ()
    gaps: tuple[Gap, ...] = ()
    blockers: tuple[Blocker, ...] = ()
    changes: tuple[FileChange, ...] = ()  # base against the merged tree, in reading order
    merged_as: str | None = None  # the approval, read from the forge
    merged_by: str | None = None

    @property
    def evidence_digest(self) -> str:
        return digest([[gate.name, gate.status, gate.evidence] for gate in self.gates])
