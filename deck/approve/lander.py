"""The interface for everything that a reviewer writes to a forge. Agents' code cannot import it."""

import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from deck.forge.commit_verifier import AuditEntry
from deck.forge.project import RepoSnapshot
from deck.model.forge import Method
from deck.model.merge import Assessment, LandingOutcome
from deck.model.runs import Feedback
from deck.runs.journal import RunDir

NOTHING_MERGED = "Nothing was merged."
ReadForge = Callable[[], RepoSnapshot]


class Lander(Protocol):
    """Lands a signed approval on one kind of forge. A method that refuses raises DeckError.

    A `Forge` names its lander, which is built as `Lander(snapshot, read_forge)`.
    """

    def check_ready(self, merge: Assessment, *, cosigning: bool) -> None:
        """Refuse, before anything is signed, if the result could not be sent."""

    def parents(self, base: str, head: str, method: Method) -> tuple[str, ...]:
        """Return the parents of the signed commit."""

    def trailers(self, merge: Assessment, method: Method) -> str:
        """Return any lines that this forge adds to the signed commit's trailers."""

    def verify(self, approval: str, target: str) -> AuditEntry:
        """Return the verdict that the audit will give on a signed commit in the mirror."""

    def land(
        self,
        merge: Assessment,
        run_id: str,
        approval: str,
        method: Method,
        progress: Callable[[str], None],
    ) -> LandingOutcome:
        """Send the approval once, and read the outcome back from the forge. Never raises."""

    def store_cosignature(
        self, merge: Assessment, run_dir: RunDir, subject_id: str, reviewer: str, record: bytes
    ) -> None:
        """Put a co-signature where the other reviewers' decks look for it."""

    def share_acknowledgements(self) -> str | None:
        """Push this user's acknowledgements of alarms. Return the reason if that fails."""

    def register_key(self, key: Path) -> None:
        """Count this user's key as a reviewer's, if the forge has no policy that lists them."""

    def request_changes(self, merge: Assessment, feedback: Feedback) -> None:
        """Post a send-back on the request's pull request, if it has one."""

    def post_notes(self, merge: Assessment, feedback: Feedback) -> None:
        """Post comments that ask for no change on the request's pull request, if it has one."""

    def post_answer(self, run_dir: RunDir, question_id: str, message: str) -> None:
        """Post the answer to a plain question, if the question is on the run's pull request."""

    def set_resolved(self, run_dir: RunDir, comment_id: str, *, resolved: bool) -> None:
        """Resolve a comment or open it again, if it is on the run's pull request."""

    def mark_ready(self, merge: Assessment) -> None:
        """Take the request's pull request out of draft."""


def lander_for(snapshot: RepoSnapshot, read_forge: ReadForge) -> Lander:
    """Return the lander of the snapshot's forge."""
    lander: Lander = pkgutil.resolve_name(snapshot.forge.backend.lander)(snapshot, read_forge)
    return lander
