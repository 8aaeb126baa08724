"""Everything that a reviewer can do. Each method blocks, and raises DeckError to refuse."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from deck.approve import alarms, landing
from deck.approve.lander import lander_for
from deck.approve.signing import Prompts, Signer
from deck.config.loading import remembered_key
from deck.forge.history import branch_histories
from deck.forge.project import RepoSnapshot
from deck.forge.tracking import update_tracking_branch
from deck.gates.job import Job
from deck.gates.sandbox import find_sandbox
from deck.git.ssh_keys import public_half
from deck.merge.facts import RunContext
from deck.merge.verdict import host_advice
from deck.model.comments import Comment
from deck.model.detail import Detail
from deck.model.diagnostics import DeckError, error
from deck.model.forge import Alarm, BranchHistory, Method
from deck.model.gaps import Gap
from deck.model.merge import Assessment, Candidate, LandingOutcome, MergeProposal
from deck.model.runs import RunKey
from deck.review import actions, batch, conversation, revert, trust, weave
from deck.review.listing import Publish, RunListing
from deck.review.monitor import SourceMonitor
from deck.review.progress import DiffReview
from deck.review.reruns import RerunPlanner
from deck.review.stack_progress import StackReview
from deck.runs.notes import RunNotes
from deck.stacks.collisions import with_collisions
from deck.stacks.facts import held_work_reader
from deck.stacks.rules import Hold
from deck.status.assessor import check_detail, check_request, read_status
from deck.status.background import with_background
from deck.status.run_status import RunStatus
from deck.status.trust_rates import TrustReport
from deck.workspace.workspace import Workspace

Ask = Callable[[str], str | None]
ShowStep = Callable[[str], None]


@dataclass(frozen=True)
class _UncachedReader:
    """The `RequestReader` for a merge. Each call reads the forge again."""

    workspace: Workspace

    def read_forge(self) -> RepoSnapshot:
        return self.workspace.read()

    def assess(self, run_id: str) -> tuple[RunContext, Assessment]:
        workspace = self.workspace
        if pulls := (workspace.snapshot or workspace.read()).forge.backend.pulls:
            pulls.reread(workspace.own(run_id)[1])
        return check_request(workspace, run_id, workspace.read())


class ReviewService:
    """Opens the sources, keeps their rows up to date, and carries out a reviewer's actions."""

    def __init__(
        self,
        sources: Sequence[str] | RunListing,
        *,
        key: Path | None = None,
        read_only: bool = False,
    ) -> None:
        self.read_only = read_only
        self._key = key
        self._listing = listing = (
            sources if isinstance(sources, RunListing) else RunListing(sources)
        )
        self._reruns = RerunPlanner()
        self._monitors = {
            source.name: SourceMonitor(
                source, listing.update, self._key_for, self._reruns, read_only=read_only
            )
            for source in listing.open()
        }
        for name, monitor in self._monitors.items():
            monitor.workspace.key = key
            monitor.batches = None if read_only else self._batch_keeper(name, monitor)
        self.sources = tuple(self._monitors)
        self._landing = threading.Lock()

    def start(self, publish: Publish) -> None:
        """Start watching the sources.

        `publish` is called from other threads with each new snapshot, and the runs whose detail
        may have changed.
        """
        self._listing.hand_over({name: each.touch for name, each in self._monitors.items()})
        self._listing.start(publish)
        for monitor in self._monitors.values():
            monitor.start()

    def stop(self) -> None:
        for monitor in self._monitors.values():
            monitor.stop()
        self._listing.stop()

    def detail(self, key: RunKey) -> Detail:
        """Assess a run, and return it with this user's progress through its diff."""
        workspace = self._workspace(key)
        workspace.focus(key.run_id)
        with self._monitors[key.source].foreground.working():
            detail = with_background(workspace, check_detail(workspace, key.run_id))
        if detail.summary.is_batch and (keeper := self._monitors[key.source].batches):
            keeper.hurry()  # A reviewer who looks at it has stopped accepting.
        collisions = self._monitors[key.source].collisions.found
        detail = replace(detail, summary=with_collisions(detail.summary, collisions))
        if detail.conversation.entries and not detail.summary.view_only:
            own = self._notes(key).own_record()
            detail = replace(detail, conversation=detail.conversation.checked_against(own))
        if detail.change and not detail.summary.view_only:
            with contextlib.suppress(DeckError):  # The Diff tab says what is wrong.
                return replace(detail, progress=self.diff_review(key, detail.change).progress())
        return detail

    def diff_review(self, key: RunKey, merge: Assessment) -> DiffReview:
        """Return a request's diff, with what this user has viewed of it and their comments."""
        if (project := self._workspace(key).project) is None:
            raise error("no_diff", key.run_id, "There is no merged tree to show.")
        changed = partial(self._touch, key)
        if merge.stack:
            run_dirs = filter(None, map(self._workspace(key).source.run_dir, merge.built_on))
            parents, notes = tuple(map(RunNotes, run_dirs)), self._notes(key)
            return StackReview(project.mirror, notes, merge, self.read_only, changed, parents)
        viewed = batch.viewed_on_items(project, key.run_id, merge)
        return DiffReview(
            project.mirror, self._notes(key), merge, self.read_only, changed, viewed_on_items=viewed
        )

    def drafts(self, key: RunKey) -> tuple[Comment, ...]:
        """Return this user's unsent comments on a run."""
        return self._notes(key).drafts()

    def trust(self, progress: Callable[[int, int], None], cancel: threading.Event) -> TrustReport:
        """Build the trust report over all sources."""
        workspaces = [monitor.workspace for monitor in self._monitors.values()]
        return trust.gather(workspaces, progress, cancel)

    def history(self) -> list[BranchHistory]:
        """Return the history of each protected branch, as last read from its forge."""
        snapshots = {name: each.workspace.snapshot for name, each in self._monitors.items()}
        return [
            one for name, each in snapshots.items() if each for one in branch_histories(name, each)
        ]

    def revert(self, source: str, branch: str, commit: str) -> RunKey:
        """Request the merge of a new branch that reverts a landing, and return its run."""
        with self._changing(RunKey(source, "")) as workspace:
            by = self._reviewer_name(workspace)
            key = RunKey(source, revert.request_revert(workspace, branch, commit, by))
        self._touch(key)
        return key

    def focus(self, selected: RunKey | None, following: Sequence[RunKey] = ()) -> None:
        """Say which row is selected, and which come next. This does not block."""
        for key in self._reruns.focus(selected, following):
            monitor = self._monitors[key.source]
            if (row := monitor.rows.get(key.run_id)) and row.is_request and row.waiting_on:
                self._touch(key)

    def will_rerun(self, key: RunKey, merge: Assessment) -> bool:
        """Whether deck itself runs this request's gates on its new base."""
        is_chosen = not self.read_only and self._reruns.wants(key)
        return is_chosen and self._monitors[key.source].gates.may_start(merge)

    def has_sandbox(self) -> bool:
        return find_sandbox() is not None

    def verify(self, key: RunKey, *, unsandboxed: bool = False) -> None:
        """Run the gates again, whatever evidence there is."""
        with self._changing(key) as workspace:
            if weave.resume(workspace, key.run_id):
                return
        context, merge = check_request(workspace, key.run_id, workspace.read())
        if merge.merged_as:
            raise error("already_merged", key.run_id, merge.blockers[0].message)
        actions.run_again(context, merge, has_sandbox=self.has_sandbox(), unsandboxed=unsandboxed)
        self._touch(key)

    def shell_job(self, key: RunKey, seen: Candidate) -> Job:
        """Build the job for a sandboxed shell on the candidate that is on screen."""
        self._check_writable()
        return actions.shell_job(self._workspace(key), key.run_id, seen)

    def weave_candidates(self, keys: Sequence[RunKey]) -> dict[RunKey, Candidate]:
        """Freeze the marked runs' candidates for the weave dialog."""
        self._check_writable()
        if len({key.source for key in keys}) != 1:
            raise error("bad_value", "", "A weave takes its rows from one workspace.")
        found = weave.candidates(self._workspace(keys[0]), [key.run_id for key in keys])
        return {key: found[key.run_id] for key in keys}

    def weave(self, seen: Mapping[RunKey, Candidate]) -> RunKey:
        """Start a weave of the candidates that the reviewer saw, and return its run."""
        first = next(iter(seen))
        with self._changing(first) as workspace:
            by_run = {key.run_id: candidate for key, candidate in seen.items()}
            key = RunKey(
                first.source, weave.weave(workspace, by_run, self._reviewer_name(workspace))
            )
        self._touch(key)
        return key

    def accept(self, key: RunKey, seen: Candidate, *, hurry: bool = False) -> RunKey | None:
        """Accept a request for the batch, at the head on screen. That grants nothing.

        With `hurry`, weave without waiting for more, and return the batch's run.
        """
        with self._changing(key) as workspace:
            merge = read_status(workspace, key.run_id).assessment
            viewed = self.diff_review(key, merge).progress().viewed if merge else frozenset()
            batch.accept(workspace, key.run_id, seen, viewed)
        if keeper := self._monitors[key.source].batches:
            if hurry:
                with contextlib.suppress(DeckError):  # Its thread tries again, and reports it.
                    keeper.update(hurry=True)
            keeper.wake()
        run_id = batch.store_of(workspace).read().batches.get(seen.target)
        return RunKey(key.source, run_id) if hurry and run_id else None

    def unaccept(self, key: RunKey) -> None:
        """Take a request out of the batch."""
        with self._changing(key) as workspace:
            batch.store_of(workspace).remove(key.run_id)

    def drop(self, key: RunKey, item: str) -> None:
        """Drop an item from a weave."""
        with self._changing(key) as workspace:
            weave.drop(workspace, key.run_id, item, self._reviewer_name(workspace))

    def send_back(self, key: RunKey, message: str) -> None:
        """Send a run back to its agent, with the message and the draft comments as one review."""
        workspace, run_status = self._open_run(key)
        comments, by = self.drafts(key), self._reviewer_name(workspace)
        feedback = actions.send_back(
            workspace, key.run_id, run_status.assessment, message.strip(), comments, by
        )
        try:
            batch.store_of(workspace).remove(key.run_id)
            if (merge := run_status.assessment) and (snapshot := run_status.snapshot):
                if feedback.head:
                    hold = Hold("sent_back", feedback.head, feedback.gist)
                    held_work_reader(workspace).record_hold(
                        run_status.journal.run, merge.candidate, hold
                    )
                lander_for(snapshot, workspace.read).request_changes(merge, feedback)
        finally:
            self._touch(key)

    def send_notes(self, key: RunKey, message: str = "") -> None:
        """Send the draft comments on a request that has landed. They block and reopen nothing."""
        with self._changing(key) as workspace:
            by = self._reviewer_name(workspace)
            actions.send_notes(workspace, key.run_id, message.strip(), by)

    def answer_question(self, key: RunKey, question_id: str, message: str) -> None:
        """Answer a plain question. The answer is not signed, and passes no step."""
        with self._changing(key) as workspace:
            by = self._reviewer_name(workspace)
            conversation.answer_question(workspace, key.run_id, question_id, message.strip(), by)

    def resolve_comment(self, key: RunKey, comment_id: str, *, resolved: bool = True) -> None:
        """Resolve a comment, so that the agent is no longer sent it, or open it again."""
        with self._changing(key) as workspace:
            by = self._reviewer_name(workspace)
            conversation.resolve_comment(workspace, key.run_id, comment_id, resolved, by)

    def mark_ready(self, key: RunKey, seen: Candidate) -> None:
        """Take a pull request out of draft. That merges nothing."""
        with self._changing(key) as workspace:
            context, merge = _UncachedReader(workspace).assess(key.run_id)
            pull = merge.pull.record if merge.pull else None
            if pull is None or pull.state != "open" or not pull.draft:
                raise error("not_a_draft", key.run_id, "This is not an open draft pull request.")
            if (pull.head, pull.target) != (seen.head, seen.target):
                message = "It changed while you were reading."
                raise error("candidate_moved", key.run_id, message, "Look again.")
            lander_for(context.snapshot, workspace.read).mark_ready(merge)

    def answer(
        self,
        key: RunKey,
        mark: str,
        action: str,
        response: object,
        *,
        ask: Ask,
        step: ShowStep,
        cancel: threading.Event | None = None,
    ) -> None:
        """Sign an answer to the pending decision that `mark` identifies."""
        with self._changing(key) as workspace:
            signer = self._signer(workspace, ask, step, cancel)
            actions.answer(workspace, key.run_id, mark, action, response, signer)

    def pause(self, key: RunKey) -> None:
        """Pause a run. To resume it, answer its pending decision."""
        with self._changing(key) as workspace:
            actions.pause(workspace, key.run_id)

    def abort(self, key: RunKey, reason: str = "") -> None:
        """Abort a run, and hold its commits so that another request cannot land them unnoticed."""
        with self._changing(key) as workspace:
            actions.abort(workspace, key.run_id, reason.strip(), self._reviewer_name(workspace))
            if workspace.snapshot:  # Aborting needs no forge, and the journal has the last request.
                run_status = read_status(workspace, key.run_id)
                if run_status.assessment and (head := run_status.assessment.candidate.head):
                    held_work_reader(workspace).record_hold(
                        run_status.journal.run,
                        run_status.assessment.candidate,
                        Hold("aborted", head),
                    )

    def archive(self, key: RunKey) -> None:
        with self._changing(key) as workspace:
            actions.archive(workspace, key.run_id)

    def acknowledge_gap(self, key: RunKey, gap: Gap) -> None:
        """Acknowledge a `review` gap, if the run still has that same gap."""
        self._check_writable()
        if gap.severity != "review":
            why = (
                "is proved, so the agent must fix it" if gap.severity == "blocking" else "is a hint"
            )
            raise error("not_acknowledgeable", key.run_id, f"This gap {why}.")
        workspace = self._workspace(key)
        workspace.try_read()
        detail = check_detail(workspace, key.run_id)
        if gap.id not in {each.id for each in detail.gaps}:
            raise error("candidate_moved", key.run_id, "That gap has changed.", "Look again.")
        self._notes(key).acknowledge(gap.id)
        self._touch(key)

    def offer(self, key: RunKey, seen: Candidate, *, overriding: bool = False) -> MergeProposal:
        """Assess the candidate `seen` again, and freeze it as a proposal for the merge dialog."""
        self._check_writable()
        workspace = self._workspace(key)
        try:
            with self._monitors[key.source].foreground.working():
                return landing.propose(
                    _UncachedReader(workspace), key, seen, self._signing_key(workspace), overriding
                )
        except DeckError:
            self._touch(key)  # Its row must show why.
            raise

    def land(
        self,
        offer: MergeProposal,
        method: Method,
        *,
        ask: Ask,
        step: ShowStep,
        cancel: threading.Event | None = None,
    ) -> LandingOutcome:
        """Sign a proposal and land it, one at a time. `ask` prompts, and `step` shows progress."""
        self._check_writable()
        workspace = self._workspace(offer.run)
        signer = self._signer(workspace, ask, step, cancel)
        try:
            with self._landing:
                outcome = landing.land(_UncachedReader(workspace), offer, method, signer)
            if outcome.kind == "merged":
                update_tracking_branch(workspace.snapshot, offer.assessment.candidate.target)
            return outcome
        finally:
            self._touch(offer.run, read_forge=True)

    def acknowledge_alarm(
        self, alarm: Alarm, *, ask: Ask, step: ShowStep, cancel: threading.Event | None = None
    ) -> str:
        """Sign an acknowledgement of an alarm."""
        self._check_writable()
        monitor = self._monitors[alarm.source]
        try:
            signer = self._signer(monitor.workspace, ask, step, cancel)
            return alarms.acknowledge(monitor.workspace.read, alarm, signer)
        finally:
            monitor.touch(set(), read_forge=True)

    def _batch_keeper(self, source: str, monitor: SourceMonitor) -> batch.BatchKeeper:
        hooks = batch.BatchHooks(
            rows=lambda: None if monitor.loading else monitor.rows,
            touch=monitor.touch,
            send_back=lambda run_id, message: self.send_back(RunKey(source, run_id), message),
            reviewer=partial(self._reviewer_name, monitor.workspace),
        )
        return batch.BatchKeeper(monitor.workspace, hooks)

    def _open_run(self, key: RunKey) -> tuple[Workspace, RunStatus]:
        """Return a run's workspace and current status. Refuses a run that has landed and ended."""
        self._check_writable()
        workspace = self._workspace(key)
        workspace.try_read()
        run_status = read_status(workspace, key.run_id)
        if (
            run_status.assessment
            and run_status.merged_as
            and (run_status.procedure_state is None or run_status.procedure_state.ending)
        ):
            raise error("already_merged", key.run_id, run_status.assessment.blockers[0].message)
        return workspace, run_status

    @contextlib.contextmanager
    def _changing(self, key: RunKey) -> Iterator[Workspace]:
        """Yield a run's workspace for a change, with the forge read. Then check the run again."""
        self._check_writable()
        workspace = self._workspace(key)
        try:
            workspace.try_read()
            if (host := workspace.source.host) and host.fault:
                raise error("host_unreachable", host.name, host_advice(host.fault))
            yield workspace
        finally:
            self._touch(key)

    def _check_writable(self) -> None:
        if self.read_only:
            raise error("read_only", "", "This deck is read-only.", "Start it without --read-only.")

    def _workspace(self, key: RunKey) -> Workspace:
        return self._monitors[key.source].workspace

    def _notes(self, key: RunKey) -> RunNotes:
        if run_dir := self._workspace(key).source.run_dir(key.run_id):
            return RunNotes(run_dir)
        raise error("unknown_run", key.run_id, "This run is gone, or is not one of deck's own.")

    def _key_for(self, workspace: Workspace) -> Path | None:
        dirs = workspace.source.dirs
        return self._key or remembered_key(dirs.common_dir if dirs else None)

    def _signing_key(self, workspace: Workspace) -> Path:
        if key := self._key_for(workspace):
            if snapshot := workspace.snapshot:
                lander_for(snapshot, workspace.read).register_key(key)
            return key
        advice = "Start deck with --key FILE, or run `deck init` to have one remembered."
        raise error("no_key", "", "deck has no key to sign with.", advice)

    def _signer(
        self, workspace: Workspace, ask: Ask, step: ShowStep, cancel: threading.Event | None
    ) -> Signer:
        return Signer(self._signing_key(workspace), Prompts(ask, step, cancel or threading.Event()))

    def _reviewer_name(self, workspace: Workspace) -> str | None:
        """Return the name under which the policy lists this user's key, if it does."""
        if workspace.snapshot is None:
            return None
        key, rules = self._key_for(workspace), workspace.snapshot.forge.policy.rules
        try:
            return rules.reviewer_with(public_half(key)) if key else None
        except DeckError:  # Sending back needs no key.
            return None

    def _touch(self, key: RunKey, *, read_forge: bool = False) -> None:
        self._monitors[key.source].touch({key.run_id}, read_forge=read_forge)
