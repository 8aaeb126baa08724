"""Adds moves to a run. Reading, deciding and appending happen under one lock."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from deck.assess.following import Followed, follow
from deck.assess.survey import Survey
from deck.core.diagnostics import DeckError, error
from deck.core.journal import Event
from deck.core.procedures.course import Course
from deck.core.procedures.machine import advance
from deck.core.procedures.receipts import ARTIFACTS, RECEIPT_VERSION, receipts_of
from deck.store import files
from deck.store.journal import Edit, RunDir
from deck.store.versions import newer_file


@dataclass(frozen=True)
class Moves:
    run_dir: RunDir
    followed: Followed
    edit: Edit

    @property
    def course(self) -> Course:
        return self.followed.course

    def add(self, event: Event) -> bool:
        """Says whether it counted as a move. An event that is no move is recorded too."""
        self.edit.add(event)
        return advance(self.course, self.edit.added[-1], self.followed.witness)

    def settle(self) -> bool:
        settled = self.followed.settle(self.edit.run.updated_at)
        self.edit.add(*settled)
        return bool(settled)


@contextlib.contextmanager
def moving(survey: Survey, run_id: str) -> Iterator[Moves]:
    """Nothing is written if the block raises. Uses the survey's latest reading."""
    project, run_dir = survey.own(run_id)
    forge = survey.reading.forge if survey.reading else None
    # This may fetch, so it must not hold up other writers.
    merged = survey.has_landed(run_dir)
    with run_dir.editing() as edit:
        followed = follow(project, forge, run_dir, edit.run, merged=merged)
        if followed is None:
            message = "This run follows no procedure that deck knows, so it takes no actions."
            raise error("no_procedure", run_id, message, "Start a new run.")
        edit.add(*followed.unrecorded)
        yield Moves(run_dir, followed, edit)
        course = followed.course
        # For other tools that read the run directory. deck itself never relies on it.
        account = {"to": course.shown_state, "ended": course.ending is not None}
        if edit.run.state != course.shown_state or edit.run.finished != account["ended"]:
            edit.add(Event("state_changed", {"from": edit.run.state, **account}))
        receipts = receipts_of(course, edit.run.events)
        if behind := {
            path: data for path, data in receipts.items() if _differs(run_dir, path, data)
        }:
            edit.rebuild = lambda: _write(run_dir, behind)


def _differs(run_dir: RunDir, path: tuple[str, ...], data: bytes) -> bool:
    place = (*run_dir.parts, *path)
    with contextlib.suppress(DeckError):
        if files.read(run_dir.root, *place, limit=len(data)) == data:
            return False
    # An artifact's `version` is the agent's own word.
    return path[0] == ARTIFACTS or not newer_file(run_dir.root, *place, known=RECEIPT_VERSION)


def _write(run_dir: RunDir, receipts: dict[tuple[str, ...], bytes]) -> None:
    for path, data in receipts.items():
        with contextlib.suppress(DeckError):
            files.replace(run_dir.root, *run_dir.parts, *path, data=data, durable=False)
