"""This user's private record of the requests that they accepted, and of their open batches.

Accepting grants nothing. It only says which commits to weave, and the signature lands them.
"""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from deck.model.diagnostics import error
from deck.storage.file_locks import file_lock
from deck.storage.user_state import StateFile


@dataclass(frozen=True)
class Acceptance:
    """A request, at the commit that the reviewer read."""

    run_id: str
    branch: str
    target: str
    head: str
    at: float
    unviewed: tuple[str, ...] = ()  # the changed paths that they had not viewed
    built_on: tuple[str, ...] = ()  # the runs of its parents, whose changes were read there
    has_passed: bool = False  # its gates had passed, on this base or an earlier one


@dataclass(frozen=True)
class AcceptedRequests:
    """One reading of the record."""

    by_run: Mapping[str, Acceptance] = field(default_factory=dict)
    batches: Mapping[str, str] = field(default_factory=dict)  # the run for each target

    def is_batch(self, run_id: str) -> bool:
        return run_id in self.batches.values()

    def at(self, run_id: str, head: str | None) -> Acceptance | None:
        """Return the acceptance of the run's request, if it was given at `head`."""
        found = self.by_run.get(run_id)
        return found if found and found.head == head else None

    def for_target(self, target: str) -> list[Acceptance]:
        """Return the acceptances for one protected branch, oldest first."""
        found = (each for each in self.by_run.values() if each.target == target)
        return sorted(found, key=lambda each: each.at)


class AcceptanceStore:
    """Reads and writes the record of one workspace. Each method can raise DeckError."""

    def __init__(self, subject: str) -> None:
        self._file = StateFile("accepted", subject)

    def read(self) -> AcceptedRequests:
        record = self._file.read()
        try:
            by_run = {
                run_id: Acceptance(**each | {n: tuple(each[n]) for n in ("unviewed", "built_on")})
                for run_id, each in record.get("requests", {}).items()
            }
            return AcceptedRequests(by_run, dict(record.get("batches", {})))
        except (TypeError, KeyError, ValueError, AttributeError):
            advice = "Remove it, and accept the requests again."
            raise error("missing_key", self._file.path, "This record is damaged.", advice) from None

    def add(self, acceptance: Acceptance) -> None:
        with self._section("requests") as requests:
            requests[acceptance.run_id] = asdict(acceptance)

    def remove(self, run_id: str, head: str | None = None) -> None:
        """Withdraw an acceptance. With `head`, keep one that has since been given to another."""
        with self._section("requests") as requests:
            if run_id in requests and head in (None, requests[run_id]["head"]):
                del requests[run_id]

    def set_batch(self, target: str, run_id: str | None) -> None:
        """Record the run that weaves a target's accepted requests, or that there is none."""
        with self._section("batches") as batches:
            batches.pop(target, None)
            batches.update({target: run_id} if run_id else {})

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[None]:
        """Hold the lock that keeps two decks of this user from each starting a batch."""
        with file_lock(self._file.path.with_name(f".{self._file.path.stem}.lock")):
            yield

    @contextlib.contextmanager
    def _section(self, name: str) -> Iterator[dict[str, Any]]:
        with self._file.editing() as record:
            section = record.pop(name, {})
            yield section
            record.update({name: section} if section else {})
