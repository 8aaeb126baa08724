"""What the far side says. Both sides use these records, so they cannot drift apart."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from deck.core.diagnostics import Diagnostic
from deck.core.gates import GateResult
from deck.core.merging import Gap
from deck.core.runs import (
    Artifact,
    Decision,
    Feedback,
    Moment,
    Option,
    PendingDecision,
    Step,
    Summary,
)

PIECE_BYTES = 1 << 20  # of file data in one reply
MAX_EVIDENCE_FILES = 5000
MAX_EVIDENCE_BYTES = 10 << 20  # in one file
EVIDENCE_NAME = re.compile(r"[^./\0][^/\0]*\.(json|log|progress)")
# Files under evidence/ whose lock says that a verifier or a weaver is at work.
HELD_NAME = re.compile(r"[0-9a-f]{40,64}\.progress|\.weaver\.[0-9]{1,9}")


@dataclass(frozen=True)
class News:
    runs: tuple[Summary, ...] = ()
    gone: tuple[str, ...] = ()
    problems: tuple[Diagnostic, ...] | None = None  # None: as they were
    loaded: bool = False  # every run has been sent
    is_workspace: bool = False  # and the account that is logged in owns it
    refs_moved: bool = False


@dataclass(frozen=True)
class Repository:
    git_dir: str
    refs: Mapping[str, str]
    origin: str | None = None  # a path on that host, or an address
    origin_problem: Diagnostic | None = None
    draft: bytes | None = None  # the working tree's policy


@dataclass(frozen=True)
class Piece:
    """Part of a file that has `size` bytes in all."""

    offset: int
    data: bytes
    size: int
    version: str = ""  # differs once the file has been replaced or rewritten


@dataclass(frozen=True)
class Copy:
    """How a run differs from the replica. Evidence goes by its name, beside the journal's."""

    names: tuple[str, ...] = ()  # none if the run is gone
    pieces: Mapping[str, Piece] = field(default_factory=dict)
    more: bool = False
    alive: tuple[str, ...] = ()  # the files whose lock is held
    artifacts: tuple[Artifact, ...] = ()


@dataclass(frozen=True)
class Report:
    """The detail of a view-only run."""

    summary: Summary
    track: tuple[Step, ...] = ()
    gates: tuple[GateResult, ...] = ()
    items: Mapping[str, str] = field(default_factory=dict)
    gaps: tuple[Gap, ...] = ()
    decisions: tuple[Decision, ...] = ()
    pending_decision: PendingDecision | None = None
    next_options: tuple[Option, ...] = ()
    risk_flags: tuple[str, ...] = ()
    feedback: tuple[Feedback, ...] = ()
    timeline: tuple[Moment, ...] = ()
    artifacts: tuple[Artifact, ...] = ()


@dataclass(frozen=True)
class Reach:
    """What the agents' account was found to be able to do."""

    reads_canary: bool
    writes_forge: bool
    keys: tuple[str, ...]  # the public halves of those that it holds


@dataclass(frozen=True)
class Done:
    pass
