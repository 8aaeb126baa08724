"""Choosing among pull requests."""

from dataclasses import dataclass

from deck.core.github.records import Pull


@dataclass(frozen=True)
class PullFilter:
    labels: tuple[str, ...] = ()  # all of them, in any case, as on GitHub
    author: str | None = None
    draft: bool | None = None
    without: frozenset[int] = frozenset()

    def admits(self, pull: Pull) -> bool:
        labels = {each.casefold() for each in pull.labels}
        return (
            all(each.casefold() in labels for each in self.labels)
            and (self.author is None or self.author.casefold() == pull.author.casefold())
            and self.draft in (None, pull.draft)
            and pull.number not in self.without
        )
