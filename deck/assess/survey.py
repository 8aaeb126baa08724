"""One source's runs, with every request judged. The CLI and the TUI both look through this."""

import contextlib
from dataclasses import dataclass, replace

from deck.assess.assessment import assess, run_trailer
from deck.assess.notes import Notes, Seen
from deck.assess.project import ForgeState, Project
from deck.core import triage
from deck.core.diagnostics import DeckError, Diagnostic, error
from deck.core.gates import GateResult
from deck.core.merging import Assessment
from deck.core.runs import Detail, Option, Summary
from deck.git.remote import Listing
from deck.store.journal import RunDir
from deck.store.source import Source

_ASK_AGAIN = Option("request", "Mend the branch, then run `deck request` again.")


@dataclass(frozen=True)
class Reading:
    """The forge and the workspace's branches at one moment."""

    project: Project
    forge: ForgeState
    branches: Listing


@dataclass(frozen=True)
class Judged:
    reading: Reading
    run_dir: RunDir
    seen: Seen
    assessment: Assessment


class Survey:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.reading: Reading | None = None
        self.problem: Diagnostic | None = None  # why requests cannot be judged
        self._project: Project | None = None

    @property
    def project(self) -> Project | None:
        """None unless the source is a workspace that this user owns."""
        workspace = self.source.workspace
        try:
            if workspace is None or not workspace.owned:
                return None
        except OSError:
            return None
        if self._project is None or self._project.workspace != workspace:
            self._project = Project(workspace, self.source.name)
        return self._project

    def read(self) -> Reading:
        """Ask the forge and the workspace afresh. Raises DeckError."""
        if (project := self.project) is None:
            message = "This source is view-only: it is not a git workspace that you own."
            raise error("view_only", self.source.name, message)
        try:
            self.reading = Reading(project, project.read_forge(), project.read_branches())
        except DeckError as cause:
            self.reading, self.problem = None, cause.diagnostic
            raise
        self.problem = self.reading.forge.problem or self.reading.forge.policy_problem
        return self.reading

    def try_read(self) -> None:
        """`read`, for those who go on without the forge. The cause is left in `problem`."""
        with contextlib.suppress(DeckError):
            self.read()

    def judge(self, run_id: str, reading: Reading) -> Judged:
        """Raises DeckError."""
        run_dir = self.source.run_dir(run_id)
        if run_dir is None:
            raise error("unknown_run", run_id, "This run is gone, or is not one of deck's own.")
        seen = Notes(run_dir).read_journal()
        if seen.run.request is None:
            raise error("not_a_request", run_id, "This run has not asked for a merge.")
        project, forge, branches = reading.project, reading.forge, reading.branches
        assessment = assess(project, forge, branches, run_dir, seen, seen.run.request)
        return Judged(reading, run_dir, seen, assessment)

    def row(self, summary: Summary) -> tuple[Summary, Judged | None]:
        """A run's true place in the queue. Never raises."""
        if not summary.is_request or summary.view_only:
            return summary, None
        reading = self.reading
        if reading is None:
            return _unjudged(summary, "forge not read"), None
        if entry := reading.forge.audit.by_run.get(run_trailer(summary.run_id)):
            return triage.merged(entry.commit).given_to(summary), None
        try:
            judged = self.judge(summary.run_id, reading)
        except DeckError as cause:
            return _unjudged(summary, cause.diagnostic.code.replace("_", " ")), None
        return triage.place_of(judged.assessment).given_to(summary), judged

    def detail(self, run_id: str) -> Detail:
        """Raises DeckError."""
        detail = self.source.detail(run_id)
        if not detail.summary.is_request:
            return detail
        if detail.summary.view_only:
            return replace(detail, gates=_reported_gates(self.source.run_dir(run_id)))
        judged = self.judge(run_id, self.reading or self.read())
        assessment, sent_back = judged.assessment, judged.seen.sent_back
        place = triage.place_of(assessment)
        kept = sent_back and all(each.message != sent_back.message for each in detail.feedback)
        return replace(
            detail,
            summary=place.given_to(detail.summary),
            track=triage.track_of(assessment, place),
            gates=assessment.gates,
            gaps=assessment.gaps,
            next_options=(_ASK_AGAIN,) if place.waiting_on == "agent" else (),
            feedback=(*detail.feedback, sent_back) if sent_back and kept else detail.feedback,
            merge=assessment,
        )


def _unjudged(summary: Summary, note: str) -> Summary:
    return triage.Place("unconfirmed", "human", "blocked", note).given_to(summary)


def _reported_gates(run_dir: RunDir | None) -> tuple[GateResult, ...]:
    """The journal's account of its gates, for a request that deck cannot check."""
    events = run_dir.read().run.events if run_dir else []
    said = {e.text("gate"): e.text("status") for e in events if e.type == "gate_finished"}
    return tuple(
        GateResult(gate, "reported", reported_status=status)
        for gate, status in said.items()
        if gate
    )
