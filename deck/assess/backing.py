"""Judges the plans behind a merge request. The request only names runs: each is replayed here."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import get_args

from deck.assess.assessment import run_trailer
from deck.assess.following import follow
from deck.assess.notes import Notes, Seen
from deck.assess.project import ForgeState, Project
from deck.assess.quotes import checked
from deck.assess.verdicts import Entry
from deck.core.blockers import gap_blockers
from deck.core.diagnostics import DeckError
from deck.core.gaps.claims import rewritten_journal
from deck.core.grounding.gaps import grounding_gaps
from deck.core.merging import Assessment, Blocker, Gap, GapSeverity
from deck.core.procedures.course import Course
from deck.store.journal import RunDir

LINKED = "linked"  # in a grounded run's journal: a request that rests on it
MAX_PLANS = 8  # behind one request


@dataclass(frozen=True)
class Backing:
    """A run that follows a plan."""

    run_dir: RunDir
    seen: Seen
    course: Course

    @property
    def given_up(self) -> bool:
        return self.course.ending in ("failed", "aborted")

    @property
    def requests(self) -> list[str]:
        return [e.text("request") or "" for e in self.seen.run.events if e.type == LINKED]

    def landed_with(self, forge: ForgeState, but: str) -> list[Entry]:
        """The approvals of other requests that rested on it."""
        others = {self.run_dir.run_id, *self.requests} - {but}
        return list(filter(None, (forge.landing_of(run_trailer(e)) for e in sorted(others))))


def backing_in(project: Project, forge: ForgeState, run_dir: RunDir) -> Backing | None:
    """None for a run that follows no plan, or that cannot be read."""
    if not re.fullmatch(r"[0-9A-Z]{26}", run_dir.run_id):
        return None
    try:
        seen = Notes(run_dir).read_journal()
        merged = run_trailer(run_dir.run_id) in forge.audit.by_run
        followed = follow(project, forge, run_dir, seen.run, merged=merged)
    except DeckError:
        return None
    if followed is None or followed.course.procedure.grounding is None:
        return None
    return Backing(run_dir, seen, followed.course)


def backed(
    assessment: Assessment, project: Project, forge: ForgeState, run_dir: RunDir, seen: Seen
) -> Assessment:
    """Adds the plan, the gaps of every plan that the request has named, and the policy's demand."""
    asked = [event for event in reversed(seen.run.events) if event.type == "merge_requested"]
    names = list(dict.fromkeys(name for event in asked for name in event.texts("grounding")))
    if not (names or forge.policy.require_grounding):
        return assessment
    backings = {
        name: backing_in(project, forge, run_dir.sibling(name)) for name in names[:MAX_PLANS]
    }
    backing = next(iter(backings.values()), None)
    gaps: list[Gap] = []
    known = set(seen.acknowledged)
    for name, each in backings.items():
        own = list(_gaps_of(project, name, each, run_dir))
        # The agent cannot mend a plan that it has left behind, so its gaps must not block for good.
        gaps += own if each is backing else map(_to_review, own)
        known.update(each.seen.acknowledged if each else ())
    if backing and not assessment.merged_as:
        gaps += _reused(backing, forge, run_dir, assessment.candidate.head)
    gaps = [replace(gap, acknowledged=gap.id in known) for gap in gaps]
    grounding = backing.course.grounding if backing else None
    blockers = list(gap_blockers(gaps))
    if forge.policy.require_grounding:
        blockers += _unmet(backing, run_dir, assessment.candidate.branch)
    every = sorted((*assessment.gaps, *gaps), key=lambda g: get_args(GapSeverity).index(g.severity))
    return replace(
        assessment,
        grounding=grounding and checked(project, grounding),
        gaps=tuple(every),
        blockers=(*assessment.blockers, *(() if assessment.merged_as else blockers)),
    )


def _to_review(gap: Gap) -> Gap:
    return replace(gap, severity="review") if gap.severity == "blocking" else gap


def _gaps_of(
    project: Project, name: str, backing: Backing | None, request: RunDir
) -> Iterator[Gap]:
    if backing is None:
        message = f"It rested on the plan of run {name[:26]}, which can no longer be read."
        yield Gap("grounding_lost", "review", message, claim="grounded", evidence="no such plan")
        return
    if grounding := backing.course.grounding:
        yield from grounding_gaps(checked(project, grounding))
    if backing.seen.rewrites and backing.run_dir != request:
        gap = rewritten_journal(backing.seen.rewrites)
        yield replace(gap, message=f"In the grounded run {name}: {gap.message}")


def _reused(
    backing: Backing, forge: ForgeState, request: RunDir, head: str | None
) -> Iterator[Gap]:
    """The same commit for another target is the same change."""
    if others := [e for e in backing.landed_with(forge, request.run_id) if e.head != head]:
        landed = others[0].commit[:7]
        message = f"Its plan was made for another change, which has landed as {landed}."
        yield Gap("grounding_reused", "review", message, claim="grounded", evidence=landed)


def _unmet(backing: Backing | None, request: RunDir, branch: str) -> Iterator[Blocker]:
    if backing is None or backing.given_up or backing.course.definitions.draft:
        lack = "this request has none"
        if backing:
            lack = (
                "its own was given up" if backing.given_up else "a draft procedure's cannot count"
            )
        advice = (
            f"Run grounded-debug with the branch {branch}, or name a finished run as `grounding`, "
            "and ask again."
        )
        message = f"The policy requires a finished plan, and {lack}. {advice}"
        yield Blocker("grounding_missing", message)
        return
    course = backing.course
    complete = course.grounding is not None and course.grounding.plan.complete
    if not (complete and (course.ending or backing.run_dir == request)):
        stands = f"run {course.run_id} is at {course.shown_state}"
        advice = "It ended before its plan did: start another." if course.ending else "Finish it."
        message = f"The policy requires a finished plan, and {stands}. {advice}"
        yield Blocker("grounding_unfinished", message)
