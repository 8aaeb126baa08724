"""Frozen records of GitHub's replies. A field is None if GitHub did not report it."""

import re
from dataclasses import dataclass
from typing import Literal, get_args

from deck.github.addresses import RepoName
from deck.model.comments import Comment
from deck.model.diagnostics import Diagnostic
from deck.model.forge import Method
from deck.model.merge import PullRequest

METHODS: tuple[Method, ...] = get_args(Method)
MergeKind = Literal["merged", "queued", "pending", "refused", "head_moved", "limited", "unknown"]


def is_commit(text: str) -> bool:
    return re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", text) is not None


@dataclass(frozen=True)
class Viewer:
    """The user that a token belongs to."""

    login: str
    id: int | None = None


@dataclass(frozen=True)
class RepositoryInfo:
    """A repository's merge settings, and this token's permissions on it."""

    name: RepoName  # the current name, if it has been renamed
    default_branch: str = ""
    archived: bool = False
    methods: tuple[Method, ...] = ()
    unknown_methods: tuple[Method, ...] = ()  # hidden from those who cannot write
    can_push: bool | None = None
    is_admin: bool | None = None
    is_maintainer: bool | None = None


@dataclass(frozen=True)
class PullCheck:
    """One status or one check run."""

    name: str
    state: str  # as GitHub names it: the conclusion, or the progress until there is one
    id: int = 0  # a later one has a higher id
    kind: Literal["run", "status"] = "run"
    app: str | None = None  # None for a status that a user's token posted
    app_id: int | None = None
    suite: int | None = None
    on_test_merge: bool = False
    summary: str = ""
    url: str = ""
    seconds: float | None = None


@dataclass(frozen=True)
class WorkflowRun:
    """One run of a GitHub Actions workflow. Its jobs are the check runs of its suite."""

    suite: int
    trigger: tuple[int, str, str, str]  # workflow id, event, head repository and head branch
    name: str = ""
    status: str = "completed"
    started_at: float = 0  # of its latest attempt
    url: str = ""


@dataclass(frozen=True)
class PullChecks:
    """The checks of a pull request, and the lists that could not be read."""

    found: tuple[PullCheck, ...] = ()
    unreadable: tuple[tuple[str, str], ...] = ()  # which list, and why


@dataclass(frozen=True)
class PullReview:
    """One review of a pull request."""

    author: str
    state: str
    commit: str | None = None
    body: str = ""
    by_writer: bool | None = None  # Anyone may review a public repository, to no effect.
    at: float | None = None
    id: int = 0

    @property
    def order(self) -> tuple[float, int]:
        """The key that sorts by submission. The id alone would sort by when it was begun."""
        return self.at or 0, self.id


@dataclass(frozen=True)
class PullComment:
    """A comment on a pull request: on its diff if it has a `place`, and else on the whole."""

    id: int
    author: str
    body: str
    at: float | None = None
    place: Comment | None = None  # where it was written, with no message
    review: int | None = None
    reply_to: int = 0  # the first comment of its thread, unless it is that one
    node_id: str = ""


@dataclass(frozen=True)
class ReviewThread:
    """A thread of comments on the diff."""

    node_id: str
    first_comment: str  # its node id
    is_resolved: bool = False
    resolved_by: str = ""


@dataclass(frozen=True)
class Discussion:
    """All that anyone has posted on a pull request, and which of them have write access."""

    author: str  # of the pull request
    viewer: str | None  # None for an app's token
    writers: frozenset[str] = frozenset()
    reviews: tuple[PullReview, ...] = ()
    comments: tuple[PullComment, ...] = ()
    threads: tuple[ReviewThread, ...] = ()
    requester: str | None = None  # the login with which this workspace asked for the merge


@dataclass(frozen=True)
class ReviewComment:
    """A comment to post, and the line on which it ends now. With none, it goes in the body."""

    comment: Comment
    line: int | None = None


@dataclass(frozen=True)
class PullOutline:
    """A pull request with its merge state, and which of its lists have anything to read."""

    pull: PullRequest
    has_statuses: bool = True  # on its head
    has_test_merge_checks: bool = True
    has_reviews: bool = True
    unresolved: int | None = None  # review threads


@dataclass(frozen=True)
class QueueEntry:
    """A pull request's entry in the merge queue."""

    state: str


@dataclass(frozen=True)
class Quota:
    """The hourly limit, which all of a user's tokens share."""

    limit: int
    remaining: int
    resets_at: float


@dataclass(frozen=True)
class MergeResult:
    """The state of a merge. Only `refused`, `head_moved` and `limited` mean that nothing merged."""

    kind: MergeKind
    message: str
    commit: str | None = None
    ticket: str | None = None  # names a merge that GitHub runs in the background
    earlier: bool = False  # caused by an earlier request, perhaps someone else's
    retry_at: float | None = None
    problem: Diagnostic | None = None
    target: str | None = None  # the branch that it was merged into, once that has been read
