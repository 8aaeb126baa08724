"""Everything on the deck at one moment, and what passes through the merge dialog."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from deck.core.diagnostics import Diagnostic
from deck.core.hosts import Host
from deck.core.runs import RunKey, Summary

if TYPE_CHECKING:
    from deck.core.merging import Assessment, Method

LockLevel = Literal["enforced", "restricted", "advisory", "unknown"]


@dataclass(frozen=True)
class Lock:
    source: str
    branch: str | None  # the root branch; None until a policy is on the forge
    level: LockLevel
    note: str = ""  # what keeps the forge from being read


@dataclass(frozen=True)
class Alarm:
    """Something happened to a protected branch that no reviewer approved."""

    source: str
    code: Literal["unapproved_commit", "policy_changed", "history_rewritten", "forge_changed"]
    branch: str
    subject: str  # what an acknowledgement names: a commit, `old..new`, or an address
    message: str

    @property
    def blocks(self) -> bool:
        return self.code != "unapproved_commit"


@dataclass(frozen=True)
class Snapshot:
    runs: tuple[Summary, ...] = ()
    problems: tuple[Diagnostic, ...] = ()
    alarms: tuple[Alarm, ...] = ()
    locks: tuple[Lock, ...] = ()
    loading: bool = False
    hosts: tuple[Host, ...] = ()


@dataclass(frozen=True)
class Offer:
    """The one candidate that the merge dialog shows. It lands exactly so, or not at all."""

    run: RunKey
    title: str
    assessment: Assessment
    methods: tuple[Method, ...]
    reviewer: str
    overriding: bool = False
    reason: str = ""  # for the override, as typed


@dataclass(frozen=True)
class Outcome:
    """`merged` is read back from the forge. `unknown` means that the forge could not be read.

    `differs`: GitHub merged something other than what was signed.
    """

    kind: Literal["merged", "cosigned", "queued", "differs", "refused", "unknown"]
    message: str
    commit: str | None = None
