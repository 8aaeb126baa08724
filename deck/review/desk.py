"""Everything that a reviewer can do. Each method blocks, and raises DeckError to refuse."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from deck.assess.far_project import stale_advice
from deck.assess.jobs import job_for
from deck.assess.notes import Notes
from deck.assess.outlook import Outlook
from deck.assess.past import past_of
from deck.assess.survey import Judged, Survey
from deck.core.board import Alarm, Offer, Outcome, Snapshot
from deck.core.comments import Comment
from deck.core.diagnostics import DeckError, error
from deck.core.gates import UNDER_WAY
from deck.core.hosts import Host
from deck.core.journal import Event
from deck.core.merging import Assessment, Candidate, Gap, Method
from deck.core.runs import Detail, Feedback, RunKey
from deck.core.team.past import BranchPast
from deck.core.trust import Trust
from deck.git.keys import public_half
from deck.review import alarms, answers, landing, trust, weaving
from deck.review.github import pulls
from deck.review.rereading import Rereading
from deck.review.signing import Prompts, Signer
from deck.review.station import Station
from deck.store.source import Source, open_source
from deck.store.state import remembered_key
from deck.store.watch import Watcher
from deck.verify import launch
from deck.verify.sandbox import find_sandbox

Publish = Callable[[Snapshot, frozenset[RunKey]], None]
Ask = Callable[[str], str | None]
Tell = Callable[[str], None]


class Desk:
    def __init__(
        self, sources: Sequence[str], *, key: Path | None = None, read_only: bool = False
    ) -> None:
        self.read_only = read_only
        self._key = key
        opened = [open_source(spec, may_appear=True) for spec in sources or ["."]]
        self._stations = {
            source.name: Station(source, self._changed, self._key_for, read_only=read_only)
            for source in opened
        }
        for station in self._stations.values():
            station.survey.key = key
        self.sources = tuple(self._stations)
        self._watcher = Watcher(
            [station.survey.source for station in self._stations.values()],
            self._source_changed,
        )
        self._hosts: tuple[Host, ...] = ()
        self._publish: Publish | None = None
        self._publishing = threading.Lock()
        self._landing = threading.Lock()

    def start(self, publish: Publish) -> None:
        """`publish` gets everything, and the runs whose detail may differ, from another thread."""
        self._publish = publish
        for station in self._stations.values():
            station.start()
        self._watcher.start()

    def stop(self) -> None:
        self._publish = None
        self._watcher.stop()
        for station in self._stations.values():
            station.stop()

    def detail(self, key: RunKey) -> Detail:
        pulls.watch(self._survey(key), key.run_id)
        detail = self._survey(key).detail(key.run_id)
        if detail.change and not detail.summary.view_only:
            with contextlib.suppress(DeckError):  # The Diff tab says what is wrong.
                return replace(detail, progress=self.rereading(key, detail.change).progress())
        return detail

    def rereading(self, key: RunKey, merge: Assessment) -> Rereading:
        """The diff, what this user has read of it, and their comments on it."""
        if (project := self._survey(key).project) is None:
            raise error("no_diff", key.run_id, "There is no merged tree to show.")
        changed = partial(self._touch, key)
        return Rereading(project.mirror, self._notes(key), merge, self.read_only, changed)

    def drafts(self, key: RunKey) -> tuple[Comment, ...]:
        return self._notes(key).drafts()

    def trust(self, progress: Callable[[int, int], None], cancel: threading.Event) -> Trust:
        return trust.gather([each.survey for each in self._stations.values()], progress, cancel)

    def history(self) -> list[BranchPast]:
        readings = {name: each.survey.reading for name, each in self._stations.items()}
        return [one for name, each in readings.items() if each for one in past_of(name, each)]

    def has_sandbox(self) -> bool:
        return find_sandbox() is not None

    def verify(self, key: RunKey, *, unsandboxed: bool = False) -> None:
        """Run the gates again, whatever evidence there is."""
        with self._steering(key) as survey:
            if weaving.resume(survey, key.run_id):
                return
        judged = self._open_request(key)
        reading, assessment = judged.reading, judged.assessment
        if any(gate.status in UNDER_WAY for gate in assessment.own_checks):
            raise error("gates_running", key.run_id, "The gates are already running.")
        if not self.has_sandbox() and (reading.forge.policy.require_sandbox or not unsandboxed):
            message = "There is no sandbox here to run an agent's code in."
            raise error("no_sandbox", key.run_id, message, "`deck doctor` says how to get one.")
        job = job_for(
            reading.project,
            reading.forge,
            judged.run_dir,
            assessment.candidate,
            allow_unsandboxed=unsandboxed,
            again=True,
        )
        if job is None:
            reason = assessment.blockers[0].message if assessment.blockers else None
            raise error("nothing_to_verify", key.run_id, "There is nothing to run.", reason)
        launch.start(job)
        self._touch(key)

    def weavable(self, keys: Sequence[RunKey]) -> dict[RunKey, Candidate]:
        """Freeze the marked runs' candidates for the weave dialog."""
        self._check_writable()
        if len({key.source for key in keys}) != 1:
            raise error("bad_value", "", "A weave takes its rows from one workspace.")
        found = weaving.candidates(self._survey(keys[0]), [key.run_id for key in keys])
        return {key: found[key.run_id] for key in keys}

    def weave(self, seen: Mapping[RunKey, Candidate]) -> RunKey:
        first = next(iter(seen))
        with self._steering(first) as survey:
            by_run = {key.run_id: candidate for key, candidate in seen.items()}
            key = RunKey(first.source, weaving.weave(survey, by_run, self._name(survey)))
        self._touch(key)
        return key

    def drop(self, key: RunKey, item: str) -> None:
        with self._steering(key) as survey:
            weaving.drop(survey, key.run_id, item, self._name(survey))

    def send_back(self, key: RunKey, message: str) -> None:
        """The drafts go with the message, as one review."""
        survey, outlook = self._open_run(key)
        message, comments = message.strip(), self.drafts(key)
        if not (message or comments):
            raise error("bad_value", key.run_id, "Tell the agent what to change.")
        _, run_dir = survey.own(key.run_id)
        head = outlook.assessment.candidate.head if outlook.assessment else None
        by, found = self._name(survey), survey.detail(key.run_id).gaps
        gaps = [gap.message for gap in found if gap.is_open]
        fields = {"message": message, "head": head, "by": by, "gaps": gaps}
        run = run_dir.append(
            Event("sent_back", {**fields, "comments": list(map(asdict, comments))})
        )
        number = run.request.number if run.request else 0
        said = Feedback(message, time.time(), head, by, gaps, comments)
        Notes(run_dir).record_send_back(said, number)
        try:
            pulls.request_changes(survey, outlook.assessment, said)
        finally:
            self._touch(key)

    def mark_ready(self, key: RunKey, seen: Candidate) -> None:
        """Take a pull request out of draft. That merges nothing."""
        with self._steering(key) as survey:
            pulls.mark_ready(survey, key.run_id, seen)

    def answer(
        self,
        key: RunKey,
        mark: str,
        action: str,
        response: object,
        *,
        ask: Ask,
        step: Tell,
        cancel: threading.Event | None = None,
    ) -> None:
        """Sign one of a pending decision's options. `mark` is that decision's."""
        with self._steering(key) as survey:
            prompts = Prompts(ask, step, cancel or threading.Event())
            signer = Signer(self._signing_key(survey), prompts)
            answers.answer(survey, key.run_id, mark, action, response, signer)

    def pause(self, key: RunKey) -> None:
        """A paused run's pending decision is the way to resume it."""
        with self._steering(key) as survey:
            answers.pause(survey, key.run_id)

    def abort(self, key: RunKey, reason: str = "") -> None:
        with self._steering(key) as survey:
            answers.abort(survey, key.run_id, reason.strip(), self._name(survey))

    def archive(self, key: RunKey) -> None:
        with self._steering(key) as survey:
            answers.archive(survey, key.run_id)

    def acknowledge_gap(self, key: RunKey, gap: Gap) -> None:
        self._check_writable()
        if gap.severity != "review":
            why = (
                "is proved, so the agent must mend it"
                if gap.severity == "blocking"
                else "is a hint"
            )
            raise error("not_acknowledgeable", key.run_id, f"This gap {why}.")
        survey = self._survey(key)
        survey.try_read()
        detail = survey.detail(key.run_id)
        if gap.id not in {each.id for each in detail.gaps}:
            raise error("candidate_moved", key.run_id, "That gap has changed.", "Look again.")
        self._notes(key).acknowledge(gap.id)
        if detail.change:
            self.rereading(key, detail.change).record_look()
        self._touch(key)

    def offer(self, key: RunKey, seen: Candidate, *, overriding: bool = False) -> Offer:
        """Freeze `seen` for the merge dialog."""
        self._check_writable()
        survey = self._survey(key)
        try:
            return landing.make_offer(survey, key, seen, self._signing_key(survey), overriding)
        finally:
            self._touch(key)

    def land(
        self,
        offer: Offer,
        method: Method,
        *,
        ask: Ask,
        step: Tell,
        cancel: threading.Event | None = None,
    ) -> Outcome:
        self._check_writable()
        survey = self._survey(offer.run)
        signer = Signer(self._signing_key(survey), Prompts(ask, step, cancel or threading.Event()))
        try:
            with self._landing:
                return landing.land(survey, offer, method, signer)
        finally:
            self._touch(offer.run, read_forge=True)

    def acknowledge_alarm(
        self, alarm: Alarm, *, ask: Ask, step: Tell, cancel: threading.Event | None = None
    ) -> str:
        self._check_writable()
        station = self._stations[alarm.source]
        prompts = Prompts(ask, step, cancel or threading.Event())
        try:
            signer = Signer(self._signing_key(station.survey), prompts)
            return alarms.acknowledge(station.survey, alarm, signer)
        finally:
            station.touch(set(), read_forge=True)

    def _open_request(self, key: RunKey) -> Judged:
        self._check_writable()
        survey = self._survey(key)
        judged = survey.judge(key.run_id, survey.read())
        if judged.assessment.merged_as:
            raise error("already_merged", key.run_id, judged.assessment.blockers[0].message)
        return judged

    def _open_run(self, key: RunKey) -> tuple[Survey, Outlook]:
        self._check_writable()
        survey = self._survey(key)
        survey.try_read()
        outlook = survey.look(key.run_id)
        if (
            outlook.assessment
            and outlook.merged_as
            and (outlook.course is None or outlook.course.ending)
        ):
            raise error("already_merged", key.run_id, outlook.assessment.blockers[0].message)
        return survey, outlook

    @contextlib.contextmanager
    def _steering(self, key: RunKey) -> Iterator[Survey]:
        self._check_writable()
        survey = self._survey(key)
        try:
            survey.try_read()
            if (host := survey.source.host) and host.fault:
                raise error("host_unreachable", host.name, stale_advice(host.fault))
            yield survey
        finally:
            self._touch(key)

    def _check_writable(self) -> None:
        if self.read_only:
            raise error("read_only", "", "This deck is read-only.", "Start it without --read-only.")

    def _survey(self, key: RunKey) -> Survey:
        return self._stations[key.source].survey

    def _notes(self, key: RunKey) -> Notes:
        if run_dir := self._survey(key).source.run_dir(key.run_id):
            return Notes(run_dir)
        raise error("unknown_run", key.run_id, "This run is gone, or is not one of deck's own.")

    def _key_for(self, survey: Survey) -> Path | None:
        workspace = survey.source.workspace
        return self._key or remembered_key(workspace.common_dir if workspace else None)

    def _signing_key(self, survey: Survey) -> Path:
        if key := self._key_for(survey):
            pulls.trust_own_key(survey, key)
            return key
        advice = "Start deck with --key FILE, or run `deck init` to have one remembered."
        raise error("no_key", "", "deck has no key to sign with.", advice)

    def _name(self, survey: Survey) -> str | None:
        if survey.reading is None:
            return None
        key, rules = self._key_for(survey), survey.reading.forge.policy.rules
        try:
            return rules.reviewer_with(public_half(key)) if key else None
        except DeckError:  # Sending back needs no key.
            return None

    def _touch(self, key: RunKey, *, read_forge: bool = False) -> None:
        self._stations[key.source].touch({key.run_id}, read_forge=read_forge)

    def _source_changed(self, source: Source, run_ids: set[str]) -> None:
        (station := self._stations[source.name]).touch(run_ids)
        # Its station may be waiting for that very host, so a link's state does not go through it.
        if source.host and source.host not in self._hosts:
            self._changed(station, set())

    def _changed(self, station: Station, run_ids: set[str]) -> None:
        with self._publishing:
            stations = self._stations.values()
            hosts = filter(None, (each.survey.source.host for each in stations))
            self._hosts = tuple({host.name: host for host in hosts}.values())
            snapshot = Snapshot(
                runs=tuple(row for each in stations for row in each.rows.values()),
                problems=tuple(dict.fromkeys(one for each in stations for one in each.problems)),
                alarms=tuple(alarm for each in stations for alarm in each.alarms),
                locks=tuple(each.lock for each in stations if each.lock),
                loading=any(each.loading for each in stations),
                hosts=self._hosts,
            )
            if publish := self._publish:
                name = station.survey.source.name
                publish(snapshot, frozenset(RunKey(name, run_id) for run_id in run_ids))
