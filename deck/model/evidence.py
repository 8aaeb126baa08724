"""Records for evidence: what a verifier signs, and what a reader finds on disk."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from deck.model.gates import ContentRef, GateActivity, TestFailure
from deck.model.stored import StoredModel

EVIDENCE_VERSION = 1
NO_ISOLATION = "none"

TestOutcome = Literal["pass", "fail", "skipped"]
EvidenceStatus = Literal["pass", "fail", "timeout", "blocked"]  # blocked: the gate gave no result
FailureKind = Literal[
    "nonzero_exit",
    "timeout",
    "no_report",
    "bad_report",
    "no_tests",
    "failed_tests",
    "not_as_expected",
    "setup_failed",
    "checkout_failed",
    "no_sandbox",
    "disk_full",
    "hidden_path",
    "over_limit",
]


class Evidence(StoredModel):
    """A gate's result on one tree and base. This is a signed, stored format."""

    version: Literal[1] = 1
    gate: str
    definition: str  # Policy.definition(gate)
    tree: str
    base: str | None = None  # None in legacy evidence, whose checkout had no history
    attempt: int  # counted from 1 for each verifier, tree and definition
    status: EvidenceStatus
    failure_kind: FailureKind | None = None
    reason: str | None = None  # one sentence for people
    exit_code: int | None = None
    isolation: str  # bubblewrap, command or NO_ISOLATION
    started_at: str
    seconds: float
    tests: dict[str, TestOutcome] | None = None  # by test id, when the gate wrote a report
    flaky_tests: tuple[str, ...] = ()  # they failed, and passed when the runner ran them again
    uncertain_skips: tuple[str, ...] = ()  # `skipped`, since they look the same as a todo
    failures: tuple[TestFailure, ...] = ()  # the details of the first tests that failed
    log_digest: str

    def ran_on(self, base: str | None) -> bool:
        """Whether it ran with the target at `base`, or at any base if that is None."""
        return self.base is not None and base in (None, self.base)


def runner_ids(tests: Iterable[str], *attempts: Evidence | None) -> list[str]:
    """Replace each test's id with the one that its runner accepts, if an attempt records that."""
    names = {failure.test: failure.name for each in attempts if each for failure in each.failures}
    return [names.get(test, test) for test in tests]


@dataclass(frozen=True)
class SignedAttempt:
    """Evidence as read from disk, with its verified signer and its log."""

    evidence: Evidence
    signer: str | None  # the public key that signed it; None if the signature is not valid
    digest: str
    log: ContentRef | None


class NewerAttempt(NamedTuple):
    """Evidence that a newer deck wrote. Its gate and tree come from its file's name."""

    gate: str
    tree: str  # the first digits
    signer: str | None


@dataclass(frozen=True)
class VerifierProgress:
    """The state of a verifier that has started on a tree and has not finished."""

    tree: str
    waiting: tuple[str, ...]  # gates with no result yet, the current one included
    current: str | None
    alive: bool
    own: bool  # started by this user, so not read from a workspace
    started_at: float
    log: ContentRef | None = None  # the current gate's, as it grows
    activity: GateActivity | None = None
    stalled: bool = False  # it is queued, and no process is alive to start it


@dataclass(frozen=True)
class StoredEvidence:
    """All the evidence and progress that verifiers have written for one run."""

    attempts: tuple[SignedAttempt, ...] = ()  # oldest first
    progress: tuple[VerifierProgress, ...] = ()
    unreadable: tuple[str, ...] = ()  # gates that have an evidence file which cannot be read
    newer: tuple[NewerAttempt, ...] = ()
    outside_verifier: str | None = None  # a key that the reading user's own config trusts
