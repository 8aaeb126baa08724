"""Records about a forge: its lock, its alarms and the history of its protected branches."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from deck.lock.overrides import Override

LockLevel = Literal["enforced", "restricted", "advisory", "unknown"]
Method = Literal["merge", "squash", "rebase"]  # of landing a request


class LockStatus(NamedTuple):
    """How strong one source's lock is, for the screen's header."""

    source: str
    branch: str | None  # the root branch; None until a policy is on the forge
    level: LockLevel
    note: str = ""  # why the forge cannot be read


@dataclass(frozen=True)
class Alarm:
    """A change to a protected branch or to the forge that no reviewer approved."""

    source: str
    code: Literal["unapproved_commit", "policy_changed", "history_rewritten", "forge_changed"]
    branch: str
    subject: str  # what an acknowledgement names: a commit, `old..new`, or an address
    message: str

    @property
    def blocks(self) -> bool:
        """Whether it stops every merge until a reviewer acknowledges it."""
        return self.code != "unapproved_commit"


class LandedCommit(NamedTuple):
    """One commit of a protected branch, as the history view shows it."""

    commit: str
    title: str
    at: float | None
    approved: bool
    facts: tuple[tuple[str, str], ...]  # label and text
    reverted_by: str | None = None  # a later commit whose message says so


class BranchHistory(NamedTuple):
    """The recent commits of one protected branch."""

    source: str
    branch: str
    commits: tuple[LandedCommit, ...]  # newest first
    older: int  # how many more there are since the anchor


def describe_override(override: Override) -> str:
    """Return what an override covers, and its reason, as one line."""
    subjects = ", ".join(override.subjects)
    if override.repair:
        overridden = ", ".join(override.subjects[1:])
        subjects = (
            f"{overridden}, to repair the policy" if overridden else "the policy, to repair it"
        )
    return f'{subjects}: "{override.reason}"' if override.reason else subjects
