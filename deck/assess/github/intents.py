"""Each merge is written down before it is sent, so that no deck of this user sends it again."""

import time
from dataclasses import asdict, dataclass, replace
from typing import Any

from deck.assess.github.ledger import pull_from, pull_json
from deck.core.diagnostics import error
from deck.core.github.records import MergeKind, MergeResult, Pull
from deck.github.client import Client
from deck.github.outcomes import settle
from deck.store.state import StateFile

# GitHub ends a request after seconds, so one that has merged nothing by now never will.
LOST_AFTER = 600
UNSETTLED = ("unknown", "pending")


@dataclass(frozen=True)
class Intent:
    pull: Pull  # as it was signed
    base: str
    approval: str
    at: float
    kind: MergeKind = "unknown"
    ticket: str | None = None
    commit: str | None = None
    landed_in: str | None = None  # GitHub cannot pin the target

    @property
    def under_way(self) -> bool:
        return self.kind in (*UNSETTLED, "queued")

    def after(self, result: MergeResult) -> "Intent":
        # What someone else merged is not this deck's to answer for.
        kind = "refused" if result.kind == "merged" and result.earlier else result.kind
        return replace(
            self, kind=kind, ticket=result.ticket, commit=result.commit, landed_in=result.target
        )


class Intents:
    def __init__(self, repository: str) -> None:
        self._file = StateFile("merges", repository.casefold())

    def all(self) -> dict[int, Intent]:
        """The latest for each pull request."""
        return {int(n): _restored(each) for n, each in self._file.read().get("sent", {}).items()}

    def begin(self, intent: Intent) -> None:
        """Raises DeckError while an earlier merge of that head has no known ending."""
        with self._file.editing() as record:
            sent, number = record.setdefault("sent", {}), str(intent.pull.number)
            last = _restored(sent[number]) if number in sent else None
            again = last and last.pull.head == intent.pull.head
            if last and again and (last.under_way or last.kind == "merged"):
                message = "A merge of this head has already been sent."
                raise error("merge_unsettled", "", message, "Wait for its outcome.")
            sent[number] = _json(intent)

    def update(self, intent: Intent, *, was: Intent | None = None) -> None:
        """With `was`, only if nobody has learnt more since."""
        with self._file.editing() as record:
            sent, number = record.setdefault("sent", {}), str(intent.pull.number)
            if was is None or (number in sent and _restored(sent[number]) == was):
                sent[number] = _json(intent)

    def settle(self, client: Client) -> None:
        """Only reads from GitHub."""
        for was in (each for each in self.all().values() if each.under_way):
            result = settle(client, was.pull, MergeResult(was.kind, "", ticket=was.ticket))
            if result.problem:
                continue
            if result.kind == "unknown" and time.time() - was.at > LOST_AFTER:
                result = replace(result, kind="refused")
            self.update(was.after(result), was=was)


def _json(intent: Intent) -> dict[str, Any]:
    return {**asdict(intent), "pull": pull_json(intent.pull)}


def _restored(kept: dict[str, Any]) -> Intent:
    return Intent(**{**kept, "pull": pull_from(kept["pull"])})
