"""What generic code may ask of a forge. Moving a protected branch is `approve.lander`'s job.

To support another forge, implement `Forge` (most simply by extending `GitForge`), `PullRequests` if
it has them, and `ForgeKind`. Then list the kind in `deck.factory`.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from deck.forge.audit import Audit
from deck.forge.commit_verifier import AuditEntry, CommitVerifier, run_trailer
from deck.forge.lock_rules import LockFacts
from deck.forge.pins import Pin
from deck.git.mirror import Mirror
from deck.git.remote import RefListing, Remote
from deck.model.conversation import Conversation, Reply
from deck.model.diagnostics import Diagnostic
from deck.model.events import MergeRequest, Run
from deck.model.forge import Alarm, LockLevel, Method
from deck.model.gates import GateResult
from deck.model.merge import Blocker, Candidate, PullRequest, PullStatus
from deck.model.policy import Policy
from deck.model.runs import Summary
from deck.runs.journal import RunDir
from deck.runs.reader import Folder
from deck.storage.paths import WorkspaceDirs

POLICY_BENEFITS = (
    "A policy would add named reviewers, gates that deck runs itself, "
    "and an alarm for every commit that nobody approved."
)


class LocalRepo(Protocol):
    """The workspace that a forge belongs to, and this user's mirror of both."""

    dirs: WorkspaceDirs
    local: Remote  # the workspace's own repository
    mirror: Mirror
    subject: str  # the key under which this user's state for the workspace is stored


class RunStore(Protocol):
    """The runs of a source, to which a forge can add one for each pull request."""

    def summaries(self) -> Mapping[str, Summary]: ...

    def run_dir(self, run_id: str) -> RunDir | None: ...

    def adopt(self, place: Folder) -> None: ...

    def reread(self, run_ids: Iterable[str], *, force: bool = True) -> set[str]: ...


@dataclass(frozen=True)
class ForgeSnapshot:
    """A forge's protected branches, policy and audit, as read at one moment."""

    backend: Forge
    root: str
    listing: RefListing
    policy: Policy
    policy_commit: str
    lock_id: str | None
    audit: Audit
    problem: Diagnostic | None = None  # it could not be read, so this is what was last seen
    policy_problem: Diagnostic | None = None  # the root's is broken, so `policy` is an older one
    has_policy: bool = True  # if not, `policy` is the forge's `DefaultPolicy`

    @property
    def remote(self) -> Remote:
        return self.backend.remote

    @property
    def address(self) -> str:
        return self.remote.address

    @property
    def path(self) -> Path | None:
        return self.remote.path

    @property
    def alarms(self) -> tuple[Alarm, ...]:
        """The alarms that nobody has acknowledged."""
        return self.audit.alarms

    def approval_of(self, run_id: str) -> AuditEntry | None:
        """Return the approved commit whose trailers name this run."""
        entry, pulls = self.audit.by_run.get(run_trailer(run_id)), self.backend.pulls
        return entry if entry and (pulls is None or pulls.confirms(run_id, entry)) else None

    def entry_for(self, commit: str) -> AuditEntry | None:
        """Return the audit's verdict on a commit of a protected branch."""
        return next(
            (each for each in reversed(self.audit.all_entries) if each.commit == commit), None
        )


class DefaultPolicy(NamedTuple):
    """The rules that a hosted forge supplies for a repository that has no policy file."""

    pin: Pin  # never saved, since the first real policy sets the anchor
    listing: RefListing
    policy: Policy
    problem: Diagnostic | None


@dataclass(frozen=True)
class ForgeReport:
    """What a forge says about one request. It feeds the verdict, and cannot lift a blocker."""

    request: MergeRequest  # with the branch and target that the forge would merge
    branches: RefListing  # where to look up the request's head
    methods: tuple[Method, ...] = ()
    blockers: tuple[Blocker, ...] = ()
    pull: PullStatus | None = None
    has_checks: bool = False  # whether this forge reports the results of its own CI
    checks: tuple[GateResult, ...] | None = None  # None if they were not read
    conflict: str | None = None  # the forge's message, if it cannot merge the two
    unreachable: str | None = None  # why the forge could not be asked
    merged_as: str | None = None  # the commit as which the forge says that it merged the request


class WriteCheck(NamedTuple):
    """A check of the set-up that writes to the forge, and so runs only with the user's consent."""

    question: str  # what it finds out, starting with "whether"
    writes: str  # what it writes and removes, as sentences
    run: Callable[[], tuple[Diagnostic, ...]]
    has_passed: bool = False  # the last time that it ran


class PullRequests(Protocol):
    """A hosted forge's pull requests. Reads use the last good answer unless they say otherwise."""

    @property
    def problem(self) -> Diagnostic | None:
        """Why the pull requests cannot be read now."""

    @property
    def unread(self) -> Diagnostic | None:
        """A warning if the last poll left some pull requests unread."""

    @property
    def header_note(self) -> str:
        """A few words for the screen's header, if the rows are not current or soon will not be."""

    @property
    def runs_folder(self) -> Folder:
        """This user's private folder of runs, for pull requests that have none of their own."""

    def may_have_pull(self, run_id: str) -> bool:
        """Whether `pull_of` is worth asking. This reads no file."""

    def pull_of(self, run_dir: RunDir) -> tuple[PullRequest, bool] | None:
        """Return a run's pull request, and whether the run is one of the workspace's own."""

    def run_ids_of(self, number: int) -> Sequence[str]:
        """Return the ids that a pull request's run may have, the likeliest first."""

    def confirms(self, run_id: str, entry: AuditEntry) -> bool:
        """Whether an approval that names this run is about the same pull request."""

    def sync_runs(self, forge: ForgeSnapshot, runs: RunStore) -> set[str]:
        """Give each open pull request a run. Return the ids that were added, changed or removed."""

    def start_polling(self) -> None:
        """From now on, ask the forge only in `poll`, `focus` and `reread`."""

    def poll(self, targets: Collection[str], *, once: bool = False) -> float:
        """Read the pull requests that are due. Return the seconds until more are."""

    def take_changed(self) -> set[str]:
        """Return the ids of the runs whose pull requests changed since the last call."""

    def focus(self, run_dir: RunDir) -> None:
        """Read this run's pull request first from now on, and keep its conversation current."""

    def conversation(self, run_dir: RunDir, journal: Conversation) -> Conversation:
        """Add what only the run's pull request has to the journal's conversation.

        It is complete only after `focus`. Without that, a poll still finds the questions.
        """

    def post_reply(self, run_dir: RunDir, reply: Reply) -> None:
        """Post an agent's reply on the run's pull request, if it has one. Raises DeckError."""

    def post_questions(self, run_dir: RunDir) -> None:
        """Post the run's open questions that its pull request lacks. Raises DeckError."""

    def login_notice(self) -> Diagnostic | None:
        """Return a notice if requests are published with a stored login, not a given token."""

    def withdraw(self, run_dir: RunDir, reason: str) -> None:
        """Post a withdrawal, and close the pull request if deck opened it. Raises DeckError."""

    def reread(self, run_dir: RunDir) -> None:
        """Read this run's pull request now, with no cache. Raises DeckError."""

    def publish(
        self,
        forge: ForgeSnapshot,
        run_id: str,
        candidate: Candidate,
        *,
        title: str | None,
        default_title: str | None,
        description: str | None,
        draft: bool,
    ) -> PullRequest:
        """Push the branch, and open or update its pull request. Raises DeckError."""


class Forge(Protocol):
    """Where the protected branches live. Nothing here signs or moves one."""

    @property
    def remote(self) -> Remote: ...

    @property
    def is_workspace(self) -> bool:
        """Whether the workspace has no remote, and is its own forge."""

    @property
    def pulls(self) -> PullRequests | None: ...

    @property
    def lander(self) -> str:
        """The forge's `Lander` as `module:Class`. It is a name, so that agents never import it."""

    def refresh(self) -> None:
        """Update whatever the audit needs from the forge's API. A failure is not raised."""

    def default_policy(self) -> DefaultPolicy | None:
        """Return the forge's own rules, if it has some and no policy file. Raises DeckError."""

    def approval_objects(self, listing: RefListing) -> Sequence[str]:
        """Return the approvals that are stored outside the protected branches."""

    def sent_merges(self) -> frozenset[tuple[str, str]]:
        """Return the commit and branch of each merge that the forge made for this user."""

    def commit_verifier(
        self, listing: RefListing, root: str, root_tip: str, *, fresh: bool
    ) -> CommitVerifier:
        """Return the rule that says whether a commit of a protected branch was approved."""

    def report(
        self,
        forge: ForgeSnapshot,
        branches: RefListing,
        run_dir: RunDir,
        run: Run,
        request: MergeRequest,
    ) -> ForgeReport:
        """Return what the forge says about the run's request. Raises DeckError."""

    def cosignature_records(self, forge: ForgeSnapshot, run: Run, subject_id: str) -> set[bytes]:
        """Return the stored co-signatures for one candidate, unchecked. Raises DeckError."""

    def add_lock_facts(self, forge: ForgeSnapshot, facts: LockFacts) -> LockFacts:
        """Add what can be learnt about the forge's own protection."""

    def lock_level(
        self, forge: ForgeSnapshot, facts: LockFacts
    ) -> tuple[LockLevel, tuple[Diagnostic, ...]]:
        """Return how well the forge keeps unsigned work out, and every weakness."""

    def setup_problems(self, listing: RefListing) -> tuple[Diagnostic, ...]:
        """Return the signs that deck takes this forge for the wrong kind. An error stops merges."""

    def suggested_rules(self, forge: ForgeSnapshot) -> dict[str, Any] | None:
        """Return branch rules, in the forge's own format, that would keep agents from merging."""

    def check_setup(self, forge: ForgeSnapshot) -> tuple[Diagnostic, ...]:
        """Return what `deck doctor` should say about the forge's own settings. It only reads."""

    def write_checks(self, forge: ForgeSnapshot) -> tuple[WriteCheck, ...]:
        """Return the checks that cannot be made by reading. None of them has run."""


class ForgeKind(Protocol):
    """Recognises the repositories of one hosting service."""

    def open(self, address: str, repo: LocalRepo) -> Forge | None:
        """Return the forge at `address`, or None if it is of another kind. Raises DeckError."""

    def near_miss(self, remote: Remote, listing: RefListing) -> tuple[Diagnostic, ...]:
        """Explain why a forge that `open` declined may be of this kind after all."""

    def source_folder(self, spec: str) -> tuple[str, Path] | None:
        """Return the name and the empty workspace of a source such as `github:OWNER/REPO`."""
