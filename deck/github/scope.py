"""One repository over one connection."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast
from urllib.parse import quote

from deck.core.github.addresses import RepoName
from deck.github.connection import Connection
from deck.github.replies import GitHubError

T = TypeVar("T")
_REMEMBER_SECONDS = 300


@dataclass(frozen=True)
class Scope:
    connection: Connection
    repo: RepoName
    fresh: bool = False
    _memo: dict[object, tuple[float, Any]] = field(default_factory=dict, repr=False, compare=False)

    def path(self, *parts: str | int) -> str:
        """Each part is quoted whole, so that a branch's name cannot add to the path."""
        return "/".join([f"/repos/{self.repo}", *map(segment, parts)])

    def get(self, path: str) -> Any:
        return self.connection.get(path, fresh=self.fresh).data

    def pages(self, path: str, *key: str, most: int | None = None) -> list[Any]:
        return self.connection.pages(path, *key, fresh=self.fresh, most=most)

    def query(self, query: str, **variables: object) -> Any:
        """What a GraphQL query finds under `repository`."""
        names = {"owner": self.repo.owner, "name": self.repo.name}
        return self.connection.graphql(query, **names, **variables).get("repository")

    def remembered(self, key: object, read: Callable[[], T]) -> T:
        """For what many pull requests share and seldom changes. A fresh scope always reads."""
        now, kept = self.connection.clock(), self._memo.get(key)
        if kept and not self.fresh and 0 <= now - kept[0] < _REMEMBER_SECONDS:
            return cast("T", kept[1])
        value = read()
        self._memo[key] = (now, value)
        return value

    def unless_forbidden(self, key: object, read: Callable[[], T]) -> T:
        """A 403 has no ETag, and would be paid for once for each pull request."""
        now, kept = self.connection.clock(), self._memo.get(key)
        if kept and not self.fresh and 0 <= now - kept[0] < _REMEMBER_SECONDS:
            raise kept[1].with_traceback(None)
        self._memo.pop(key, None)
        try:
            return read()
        except GitHubError as cause:
            if cause.is_refusal and cause.status == 403:
                self._memo[key] = (now, cause)
            raise


def segment(part: str | int) -> str:
    return quote(str(part), safe="", errors="replace")
