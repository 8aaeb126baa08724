"""Everything that deck reads about one repository. Every call raises GitHubError."""

import os
import time
from dataclasses import dataclass, replace
from typing import Literal, Self
from urllib.parse import urlencode

from deck.core.github.addresses import RepoName, host_from
from deck.core.github.lock import Access
from deck.core.github.records import Pull, QueueEntry, Repository, Review, Viewer
from deck.core.github.rules import BranchRules
from deck.core.github.verdict import DECISIVE, PullFacts
from deck.github import parse
from deck.github.cache import ReplyCache
from deck.github.checks import read_checks
from deck.github.connection import Connection
from deck.github.protection import read_rules
from deck.github.replies import GitHubError, unreadable
from deck.github.scope import Scope
from deck.github.shapes import at, items, number, text
from deck.github.token import find_token

PullState = Literal["open", "closed", "all"]
Queues = dict[str, set[int] | None]  # by branch
SEARCH_REACH = 1000  # GitHub gives no more of a search.
QUEUE_QUERY = """
query Queued($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) { mergeQueueEntry { state } }
  }
}"""
WHOLE_QUEUE_QUERY = """
query Queue($owner: String!, $name: String!, $branch: String!) {
  repository(owner: $owner, name: $name) {
    mergeQueue(branch: $branch) {
      entries(first: 100) { totalCount nodes { pullRequest { number } } }
    }
  }
}"""


def connect(repo: RepoName) -> "Client":
    """With the environment's host and token. It sends nothing yet. Raises DeckError."""
    token = find_token(host_from(os.environ))
    return Client(Connection(token, cache=ReplyCache(token)), repo)


@dataclass(frozen=True)
class Client(Scope):
    """Threads may share one, and should: they then share what it knows of the rate limits."""

    def uncached(self) -> Self:
        """The same client, reading everything anew."""
        return replace(self, fresh=True)

    def repository(self) -> Repository:
        return self.remembered(
            "repository", lambda: parse.repository(self.get(self.path()), self.repo)
        )

    def viewer(self) -> Viewer | None:
        """None for an app's token, which belongs to no user."""

        def read() -> Viewer | None:
            try:
                data = self.get("/user")
            except GitHubError as cause:
                if not cause.is_refusal:
                    raise
                return None
            return Viewer(login, number(data, "id")) if (login := text(data, "login")) else None

        return self.remembered("viewer", read)

    def pulls(
        self, state: PullState = "open", *, branch: str | None = None, most: int | None = None
    ) -> tuple[Pull, ...]:
        """Newest first. `branch` is one of this repository's, not of a fork."""
        query: dict[str, str] = {"state": state}
        if branch is not None:
            query["head"] = f"{self.repository().name.owner}:{branch}"
        listed = self.pages(f"{self.path('pulls')}?{urlencode(query, errors='replace')}", most=most)
        # One that is opened meanwhile shifts the pages.
        return tuple({each.number: each for each in map(parse.pull, listed) if each}.values())

    def search(self, query: str) -> tuple[int, ...]:
        """The numbers of this repository's pull requests that GitHub's search finds."""
        repo = self.repository().name
        words = urlencode({"q": f"repo:{repo} is:pr {query}"}, errors="replace")
        found = self.pages(f"/search/issues?{words}", "items", most=SEARCH_REACH)
        # The query can name further repositories.
        ours = (each for each in found if text(each, "repository_url").endswith(f"/repos/{repo}"))
        return tuple(filter(None, (number(each, "number") for each in ours)))

    def pull(self, pull_number: int, *, patience: float = 0) -> Pull:
        """Waits up to `patience` seconds for GitHub to work out whether it is mergeable."""
        path, deadline, pause = self.path("pulls", pull_number), time.monotonic() + patience, 0.1
        while True:
            pull = parse.pull(self.get(path))
            if pull is None or pull.number != pull_number:
                raise unreadable(path, "it is not that pull request")
            left = deadline - time.monotonic()
            if pull.state != "open" or pull.mergeable is not None or left <= 0:
                return pull
            time.sleep(min(pause, left))
            pause *= 2

    def rules(self, branch: str) -> BranchRules:
        return self.remembered(
            ("rules", branch), lambda: read_rules(self, self.repository(), branch)
        )

    def access(self, branch: str) -> Access:
        """What this token's identity may do to the branch, for `lock_level`."""
        viewer = self.viewer()
        return Access(viewer.login if viewer else None, self.repository(), self.rules(branch))

    def reviews(self, pull_number: int) -> tuple[Review, ...]:
        found = list(map(parse.review, self.pages(self.path("pulls", pull_number, "reviews"))))
        authors = dict.fromkeys(each.author for each in found if each.state in DECISIVE)
        writers = {author: self._can_write(author) for author in authors}
        return tuple(replace(each, by_writer=writers.get(each.author)) for each in found)

    def queue_entry(self, pull_number: int) -> QueueEntry | None:
        entry = at(self.query(QUEUE_QUERY, number=pull_number), "pullRequest", "mergeQueueEntry")
        return QueueEntry(text(entry, "state")) if entry else None

    def facts(
        self, pull_number: int, *, patience: float = 0, queues: Queues | None = None
    ) -> PullFacts:
        """All that `judge` needs. Unless it is uncached, the rules may be five minutes old.

        Calls that share `queues` read each merge queue once, since GraphQL has no ETags.
        """
        read_at = self.connection.clock()
        pull = self.pull(pull_number, patience=patience)
        viewer, repository = self.viewer(), self.repository()
        rules = self.remembered(
            ("rules", pull.target), lambda: read_rules(self, repository, pull.target)
        )
        may_be_queued = rules.queue and pull.state == "open" and not pull.draft
        if may_be_queued and queues is not None:
            if pull.target not in queues:
                queues[pull.target] = self._in_queue(pull.target)
            queued = queues[pull.target]
            may_be_queued = queued is None or pull_number in queued
        return PullFacts(
            repository=repository,
            viewer=viewer.login if viewer else None,
            pull=pull,
            rules=rules,
            checks=read_checks(self, pull, rules.required),
            reviews=self.reviews(pull_number),
            queued=self.queue_entry(pull_number) if may_be_queued else None,
            read_at=read_at,
        )

    def _in_queue(self, branch: str) -> set[int] | None:
        """None unless it is all of them."""
        try:
            entries = at(self.query(WHOLE_QUEUE_QUERY, branch=branch), "mergeQueue", "entries")
        except GitHubError as cause:
            if not cause.is_refusal:
                raise
            return None
        numbers = (number(each, "pullRequest", "number") for each in items(entries, "nodes"))
        found = set(filter(None, numbers))
        return found if len(found) == number(entries, "totalCount") else None

    def _can_write(self, login: str) -> bool | None:
        def read() -> bool | None:
            try:
                role = text(self.get(self.path("collaborators", login, "permission")), "permission")
            except GitHubError as cause:
                if not cause.is_refusal:
                    raise
                return None
            return role in ("admin", "write") if role else None

        # An app is no collaborator, and can review only where it was installed to.
        return True if login.endswith("[bot]") else self.remembered(("writer", login), read)
