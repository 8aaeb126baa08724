"""The records of a merge: its candidate, its verdict, its signatures and its outcome."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from deck.lock.overrides import Override
from deck.lock.quorum import Tally
from deck.model.changes import FileChange
from deck.model.commit_message import Squash
from deck.model.decision_notes import DecisionNote
from deck.model.digests import digest
from deck.model.forge import Method
from deck.model.gaps import HINT_ONLY, Gap
from deck.model.gates import GateResult
from deck.model.grounding import Grounding
from deck.model.runs import RunKey
from deck.model.stacks import Layer, Stack

Turn = Literal["land", "cosign", "wait"]


class Cosignature(NamedTuple):
    """A verified co-signature of this exact candidate, by a key that the policy lists."""

    key: str
    line: str  # the signature on one line, as in a trailer
    override: Override | None = None


@dataclass(frozen=True)
class Signatures:
    """Who has signed a candidate, who must still sign, and what the caller's signature would do."""

    turn: Turn = "land"
    signed: tuple[str, ...] = ()  # once it has landed, the signer of the commit comes first
    tallies: tuple[Tally, ...] = ()
    missing: tuple[str, ...] = ()  # who else must sign, in a sentence for each rule
    others: tuple[Cosignature, ...] = ()  # the co-signatures that the caller's approval includes
    override: Override | None = None  # its reason is empty until someone has signed one
    no_override: str | None = None  # why the caller cannot sign an override
    completes: bool = False  # with the caller's, no rule would lack a signature


@dataclass(frozen=True)
class PullRequest:
    """A pull request as the forge reports it. It has no base commit, since GitHub's lags."""

    number: int
    head: str  # empty if GitHub named no commit
    branch: str
    target: str
    state: str = "open"  # or merged, closed, or a word that deck does not know
    title: str = ""
    body: str = ""
    author: str = ""
    labels: tuple[str, ...] = ()
    draft: bool = False
    head_repo: str | None = None  # OWNER/REPO; None once a fork is deleted
    from_fork: bool = False
    stacked: bool = False
    auto_merge: bool = False
    mergeable: bool | None = None  # None while GitHub works it out, and always in a list
    rebaseable: bool | None = None
    merge_state: str = "unknown"
    test_merge: str | None = None  # while it is open
    merged_as: str | None = None  # after a rebase, the last commit
    merged_by: str | None = None
    created_at: float | None = None
    updated_at: float | None = None
    url: str = ""
    node_id: str = ""

    @property
    def ref(self) -> str:
        """The ref of the head in the base repository, which exists even for a fork's."""
        return f"refs/pull/{self.number}/head"

    @property
    def description(self) -> str:
        """The body, without the code fence in which deck publishes a description."""
        body = self.body.replace("\r\n", "\n").strip()
        fenced = re.fullmatch(r"(`{3,})text\n(.*)\n\1", body, re.DOTALL)
        return fenced[2] if fenced else body


@dataclass(frozen=True)
class Candidate:
    """What would land: a target, a base, a head and the tree that merging them gives."""

    target: str
    branch: str
    base: str | None  # None when the forge has no such target
    head: str | None  # None when the branch is gone
    tree: str | None  # None when the two cannot be merged
    conflicts: tuple[str, ...] = ()


class EarlierBase(NamedTuple):
    """How a request's head fared on an earlier base. It never counts towards a merge."""

    commit: str
    # `unverified`: its gates ran there, but not with results that are trusted today.
    outcome: Literal["passed", "failed", "unverified"]
    failed_gates: tuple[str, ...] = ()


@dataclass(frozen=True)
class Blocker:
    """One reason that a request cannot be merged."""

    code: str
    message: str  # for any reader; `next_steps` adds what each one can do
    overridable: bool = False  # a signed override may lift it, where the policy allows one
    last_signer_only: bool = False  # it stops the merge, but not a co-signature
    case: str = ""  # chooses the next step, where the code has several
    command: str = ""  # for the agent's next step, already quoted for a shell


@dataclass(frozen=True)
class PullStatus:
    """A request's pull request, and how the forge would let the caller merge it."""

    record: PullRequest
    joined: bool  # its run is the workspace's own, not a private one that deck made for it
    methods: tuple[Method, ...] = ()
    queue: bool = False  # the button hands it to a merge queue
    needs_review: bool = False  # a rule asks for approving reviews
    lacks_reviews: bool = False  # even with the caller's, there would be too few
    sent_back: bool = False  # a reviewer wants changes to this head, and was not asked again
    caller_may_merge: bool = True
    cosign_posts_review: bool = False  # the caller's co-signature also posts a review
    optional_checks: tuple[
        GateResult, ...
    ] = ()  # optional checks that did not run, and block nothing
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()  # to read before signing: why the forge may refuse the merge
    opened_by_caller: bool = False  # its author is the caller's own login
    row_note: str | None = None  # a few words for its row: it is out of date, or landed unapproved


@dataclass(frozen=True)
class Assessment:
    """The verdict on a request, computed from the calling user's own mirror."""

    forge: str
    candidate: Candidate
    policy_commit: str | None = None
    gates: tuple[GateResult, ...] = ()
    gaps: tuple[Gap, ...] = ()
    blockers: tuple[Blocker, ...] = ()
    changes: tuple[FileChange, ...] = ()  # base against the merged tree, in reading order
    merged_as: str | None = None  # the approval, read from the forge
    merged_by: str | None = None
    comparisons: tuple[
        GateResult, ...
    ] = ()  # comparison runs, each with its `ComparisonRun` as `item`
    new_gates: tuple[GateResult, ...] = ()  # those that its edit of the policy adds or changes
    remarks: tuple[DecisionNote, ...] = ()  # the decisions recorded in the changed files
    grounding: Grounding | None = None  # the debugging plan that the request names
    related_runs: tuple[str, ...] = ()  # the other runs that can change this verdict
    signatures: Signatures | None = None  # None where one plain signature is all it takes
    pull: PullStatus | None = None
    methods: tuple[Method, ...] = ()  # the ways in which it may land
    earlier_base: EarlierBase | None = None  # until the current base has all of its results
    built_on: tuple[str, ...] = ()  # the open requests whose commits it contains, nearest last
    stack: Stack | None = None  # those requests, and whose each part of `changes` is

    @property
    def own_change(self) -> Assessment:
        """The assessment without its parents' changes. It is for showing, and never for signing."""
        return self.narrowed_to(self.stack.own) if self.stack and self.stack.own else self

    def narrowed_to(self, layer: Layer) -> Assessment:
        """Return the assessment with the base and changes of one layer of its stack."""
        candidate = replace(self.candidate, base=layer.base)
        return replace(self, candidate=candidate, changes=layer.changes, stack=None)

    @property
    def all_gates(self) -> tuple[GateResult, ...]:
        """The gates of the current policy, then those of the one that the change proposes."""
        return (*self.gates, *self.new_gates)

    @property
    def is_repair(self) -> bool:
        """Whether it can land, or has landed, as a repair of the policy."""
        override = self.signatures.override if self.signatures else None
        return override is not None and override.repair

    @property
    def own_checks(self) -> tuple[GateResult, ...]:
        """The `checks` that deck runs itself."""
        return tuple(each for each in self.checks if each.source is None)

    @property
    def checks(self) -> tuple[GateResult, ...]:
        """The gates and comparison runs that the verdict waits for."""
        return (*self.all_gates, *(each for each in self.comparisons if each.item != HINT_ONLY))

    @property
    def evidence_digest(self) -> str:
        """The digest of every check's result, which the approval signs."""
        return digest([[gate.name, gate.status, gate.evidence] for gate in self.checks])


@dataclass(frozen=True)
class MergeProposal:
    """The candidate that the merge dialog shows. Exactly this lands, or nothing does."""

    run: RunKey
    title: str
    assessment: Assessment
    methods: tuple[Method, ...]
    reviewer: str
    overriding: bool = False
    reason: str = ""  # for the override, as typed
    squash: Squash | None = None  # what a squash would keep, if that method is allowed


@dataclass(frozen=True)
class LandingOutcome:
    """The result of confirming a merge.

    `merged` is read back from the forge. `unknown` means that the forge could not be read, and
    `differs` that it merged something other than what was signed.
    """

    kind: Literal["merged", "cosigned", "queued", "differs", "refused", "unknown"]
    message: str
    commit: str | None = None
