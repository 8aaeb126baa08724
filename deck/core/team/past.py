"""One commit of a protected branch, as the history view tells it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Landed:
    commit: str
    title: str
    at: float | None
    approved: bool
    facts: tuple[tuple[str, str], ...]  # label and text


@dataclass(frozen=True)
class BranchPast:
    source: str
    branch: str
    commits: tuple[Landed, ...]  # newest first
    older: int  # how many more there are since the anchor
