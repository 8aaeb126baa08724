"""The background of a request: its commits, its dependency changes and agents' reviews of it.

An agent wrote all of this text, so none of it affects the verdict.
"""

from typing import TYPE_CHECKING, NamedTuple

from deck.model.text import count

if TYPE_CHECKING:
    from deck.model.dependencies import DependencyChange


class CommitMessage(NamedTuple):
    """The message and author of one commit of a request's branch."""

    commit: str
    subject: str
    body: str = ""
    author: str = ""  # as `Name <email>`
    committed_at: int = 0


class AgentReview(NamedTuple):
    """The result of a finished `pr-review` run. It is advice, and approves nothing."""

    run_id: str
    agent: str | None
    verdict: str  # approve or request_changes
    summary: str
    blocking: tuple[str, ...] = ()

    @property
    def headline(self) -> str:
        """Who reviewed the commit, and what they advise."""
        advice = "merging" if self.verdict == "approve" and not self.blocking else "changes"
        findings = f" ({count(len(self.blocking), 'finding')})" if self.blocking else ""
        return f"A review by {self.agent or 'an agent'} advises {advice}{findings}."


class RequestBackground(NamedTuple):
    """What is read for a request's detail, and would be too slow for its row."""

    commits: tuple[CommitMessage, ...] = ()  # oldest first
    more_commits: int = 0  # the older ones that are not listed
    dependencies: "tuple[DependencyChange, ...]" = ()
    unread_manifests: tuple[str, ...] = ()  # changed, but malformed or over a limit
    reviews: tuple[AgentReview, ...] = ()  # newest first
    problem: str | None = None  # why the mirror could not be read

    @property
    def authors(self) -> list[str]:
        """The commits' authors, each once."""
        return list(dict.fromkeys(each.author for each in self.commits))
