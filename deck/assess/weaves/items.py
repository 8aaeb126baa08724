"""What an item's own requests have against it. They are searched for, never taken from a list."""

import contextlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from deck.assess.assessment import assess, run_trailer
from deck.assess.backing import backed
from deck.assess.following import follow
from deck.assess.notes import Notes
from deck.assess.project import ForgeState, Project
from deck.core.describe import STOPPED_STATES
from deck.core.diagnostics import DeckError
from deck.core.journal import Request
from deck.core.merging import Gap
from deck.core.weaving.records import Batch
from deck.git.remote import HEADS, Listing
from deck.store.journal import JOURNAL, RunDir

_UNGROUNDED = ("grounding_missing", "grounding_unfinished")
_HOLDS = ("sent_back", "breaks_policy", *_UNGROUNDED)


@dataclass(frozen=True)
class Record:
    runs: tuple[str, ...] = ()
    gaps: tuple[Gap, ...] = ()
    holds: tuple[str, ...] = ()  # why it may not land, apart from its gaps

    @property
    def objection(self) -> str | None:
        proved = (
            f"It has a blocking gap: {g.message}" for g in self.gaps if g.severity == "blocking"
        )
        return next(iter((*self.holds, *proved)), None)


def records_of(
    project: Project, forge: ForgeState, batch: Batch, names: Iterable[str], but: RunDir
) -> dict[str, Record]:
    """Raises DeckError."""
    asked, found = requests_by_item(project, forge, batch), {}
    for name in names:
        own = [
            _record(project, forge, run_dir, request, batch.commits[name])
            for run_dir, request in asked[name]
            if run_dir.run_id != but.run_id
        ]
        runs = tuple(run for each in own for run in each.runs)
        holds = [hold for each in own for hold in each.holds]
        if forge.policy.require_grounding and not runs:
            holds.append("The policy requires a finished plan, and it has no request to show one.")
        found[name] = Record(runs, tuple(gap for each in own for gap in each.gaps), tuple(holds))
    return found


def requests_by_item(
    project: Project, forge: ForgeState, batch: Batch
) -> dict[str, list[tuple[RunDir, Request]]]:
    """Those for its commit, under any name, and those for its branch. Raises DeckError."""
    asked = [pair for pair in _requests(project, forge) if pair[1].target == batch.plan.target]
    branches = project.read_branches()
    return {
        name: [
            (run_dir, request)
            for run_dir, request in asked
            if commit in (request.head, branches.tip(request.branch))
            or request.branch == batch.branches.get(name)
        ]
        for name, commit in batch.commits.items()
    }


def _record(
    project: Project, forge: ForgeState, run_dir: RunDir, request: Request, commit: str
) -> Record:
    """As if the branch still stood at `commit`."""
    seen = Notes(run_dir).read_journal()
    pinned = Listing({HEADS + request.branch: commit})
    merge = assess(project, forge, pinned, run_dir, seen, request)
    followed = follow(project, forge, run_dir, seen.run, merged=bool(merge.merged_as))
    course = followed.course if followed else None
    if merge.merged_as or (course and course.ending):
        return Record()
    merge = backed(merge, project, forge, run_dir, seen)
    holds = [each.message for each in merge.blockers if each.code in _HOLDS]
    if course and course.paused:
        holds.append("A reviewer has paused its run.")
    elif course and course.weaving:
        holds.append("It is an umbrella itself. Weave its items instead.")
    elif course and course.phase != "merge":
        holds.append("Its procedure has not come to the merge yet.")
    # On a tree without its dependencies, a gate's failure says nothing.
    gaps = (gap for gap in merge.gaps if gap.code != "report_missing")
    return Record((run_dir.run_id,), tuple(gaps), tuple(holds))


def _requests(project: Project, forge: ForgeState) -> list[tuple[RunDir, Request]]:
    found = []
    for run_dir in project.run_dirs(lambda run_id: run_trailer(run_id) not in forge.audit.by_run):
        with contextlib.suppress(OSError, DeckError):  # The queue shows it as a problem.
            info = os.lstat(run_dir.path / JOURNAL)
            if request := _request_in(run_dir, (info.st_ino, info.st_size, info.st_ctime_ns)):
                found.append((run_dir, request))
    return found


@lru_cache(maxsize=16384)
def _request_in(run_dir: RunDir, _stamp: tuple[int, ...]) -> Request | None:
    run = run_dir.read().run
    return None if run.state in STOPPED_STATES else run.request
