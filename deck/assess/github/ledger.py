"""What this user's deck last saw of a repository, so that its rows outlast a lost connection."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields
from typing import Any

from deck.core.github.records import Pull
from deck.store.state import StateFile

# These are never believed from an earlier day.
_FLEETING = ("body", "mergeable", "rebaseable", "merge_state", "test_merge")


def pull_json(pull: Pull) -> dict[str, Any]:
    return {name: value for name, value in asdict(pull).items() if name not in _FLEETING}


def pull_from(kept: Mapping[str, Any]) -> Pull:
    known = {each.name: kept[each.name] for each in fields(Pull) if each.name in kept}
    return Pull(**{**known, "labels": tuple(kept.get("labels", ()))})


class Ledger:
    def __init__(self, subject: str) -> None:
        self._pulls, self._notes = StateFile("pulls", subject), StateFile("github", subject)

    def pulls(self) -> tuple[list[Pull], float | None]:
        """With the time at which they were last listed."""
        record = self._pulls.read()
        return list(map(pull_from, record.get("pulls", {}).values())), record.get("readAt")

    def keep(self, pulls: Iterable[Pull], read_at: float | None) -> None:
        with self._pulls.editing() as record:
            record.setdefault("pulls", {}).update({str(p.number): pull_json(p) for p in pulls})
            record["readAt"] = read_at

    def forget(self, number: int) -> None:
        with self._pulls.editing() as record:
            record.get("pulls", {}).pop(str(number), None)

    def notes(self, topic: str) -> dict[str, Any]:
        return dict(self._notes.read().get(topic, {}))

    def write_notes(self, topic: str, entries: Mapping[str, object]) -> None:
        with self._notes.editing() as record:
            record.setdefault(topic, {}).update(entries)
