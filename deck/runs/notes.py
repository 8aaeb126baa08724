"""This user's private notes about a run, which an agent cannot undo by editing its journal."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from deck.model.changes import FileChange
from deck.model.comments import MAX_COMMENTS, Comment, comments_in
from deck.model.conversation import OwnRecord, answer_key
from deck.model.digests import digest
from deck.model.events import Claim, Run
from deck.model.review_progress import ReviewedCommit, ViewedMark
from deck.model.runs import Feedback
from deck.runs.journal import RunDir
from deck.storage.paths import RUNS
from deck.storage.user_state import StateFile, state_key

_MAX_REVIEWED_COMMITS = 20
_EMPTY = (0, digest(b""))


class CheckedJournal(NamedTuple):
    """A run's journal, compared with what this user recorded of it earlier."""

    run: Run
    claims: tuple[Claim, ...] = ()  # including those that the journal no longer contains
    rewrites: int = 0
    sent_back: Feedback | None = None
    acknowledged: frozenset[str] = frozenset()  # ids of gaps
    gaps: Mapping[str, str] | None = None  # each code ever seen, and its severity; None if unread
    # The journal's size and digest: as recorded when it was read, and as read.
    recorded: tuple[int, str] = _EMPTY
    current: tuple[int, str] = _EMPTY


def run_subject(key: str, run_id: str) -> str:
    """Return the subject of a run's notes, in the workspace whose state key is `key`."""
    return "/".join((key, *RUNS, run_id))


def run_key(run_dir: RunDir) -> str:
    """Return the subject of this user's notes and answers for a run. Raises DeckError."""
    if run_dir.replica or run_dir.parts[:-1] != RUNS:
        return str(run_dir.path)
    return run_subject(state_key(run_dir.root), run_dir.run_id)


def run_records(run_dir: RunDir) -> list[Path]:
    """Return the paths of this user's notes and answers for a run. Raises DeckError."""
    return [StateFile(kind, run_key(run_dir)).path for kind in ("notes", "answers")]


class RunNotes:
    """Reads and writes this user's notes about one run."""

    def __init__(self, run_dir: RunDir) -> None:
        self._run_dir = run_dir

    @cached_property
    def _file(self) -> StateFile:
        return StateFile("notes", run_key(self._run_dir))

    def read_journal(self) -> CheckedJournal:
        """Read the journal and compare it with the last recorded one. Raises DeckError."""
        # The note comes first. A journal only grows, so one that is read later is never shorter.
        return self._compare(self._file.read())

    def record_journal(self, journal: CheckedJournal) -> None:
        """Record a journal and its claims, so that a later rewrite shows. Raises DeckError."""
        if journal.current == journal.recorded:
            return
        with self._file.editing() as note:
            if tuple(note.get("journal", _EMPTY)) != journal.recorded:
                journal = self._compare(note)  # Another process has recorded it in the meantime.
            if journal.rewrites != note.get("rewrites", 0):
                note["rewrites"] = journal.rewrites
                note["lostClaims"] = note.get("lostClaims", []) + note.get("claims", [])
            note["journal"] = list(journal.current)
            note["claims"] = [asdict(claim) for claim in journal.run.claims]

    def _compare(self, note: dict[str, Any]) -> CheckedJournal:
        journal = self._run_dir.read()
        size, known = note.get("journal", _EMPTY)
        rewritten = digest(journal.data[:size]) != known
        lost = [*note.get("lostClaims", ()), *(note.get("claims", ()) if rewritten else ())]
        return CheckedJournal(
            run=journal.run,
            claims=(*(Claim(**claim) for claim in lost), *journal.run.claims),
            rewrites=note.get("rewrites", 0) + rewritten,
            sent_back=journal.run.sent_back or _own_send_back(note, journal.run),
            acknowledged=frozenset(note.get("acknowledged", ())),
            gaps=note.get("gaps", {}),
            recorded=(size, known),
            current=(len(journal.data), digest(journal.data)),
        )

    def record_gaps(self, found: Mapping[str, str], known: Mapping[str, str]) -> None:
        """Record each gap code at its worst severity, so that a corrected gap still counts."""
        if new := {c: s for c, s in found.items() if known.get(c) not in (s, "blocking")}:
            with self._file.editing() as note:
                kept = note.setdefault("gaps", {})
                kept |= {code: each for code, each in new.items() if kept.get(code) != "blocking"}

    def gap_history(self) -> tuple[Mapping[str, str], bool]:
        """Return every gap code that the run ever had, and whether this user sent it back."""
        note = self._file.read()
        return note.get("gaps", {}), "sentBack" in note

    def record_send_back(self, feedback: Feedback, request_number: int) -> None:
        """Record a send-back, and move its comments from the drafts to the sent ones."""
        stored = asdict(feedback)
        del stored["is_note"]  # An earlier deck refuses a field here that it does not know.
        with self._file.editing() as note:
            note["sentBack"] = {"feedback": stored, "request": request_number}
            _move_to_sent(note, feedback.comments)

    def record_sent(self, comments: tuple[Comment, ...]) -> None:
        """Move comments from the drafts to the sent ones."""
        with self._file.editing() as note:
            _move_to_sent(note, comments)

    def own_record(self) -> OwnRecord:
        """Return this user's own comments, resolutions and answers."""
        note = self._file.read()
        comments = frozenset(each.id for each in comments_in(note.get("comments")))
        resolved, answers = note.get("resolved", ()), note.get("questionsAnswered", ())
        return OwnRecord(comments, frozenset(resolved), frozenset(answers))

    def record_resolved(self, comment_id: str, resolved: bool) -> None:
        """Record that this user resolved a comment, or opened it again."""
        with self._file.editing() as note:
            others = [each for each in note.get("resolved", ()) if each != comment_id]
            note["resolved"] = [*others, comment_id] if resolved else others

    def record_answer(self, question_id: str, message: str) -> None:
        """Record this user's answer to a plain question."""
        with self._file.editing() as note:
            note.setdefault("questionsAnswered", []).append(answer_key(question_id, message))

    def acknowledge(self, gap_id: str) -> None:
        """Record that this user acknowledged a gap."""
        with self._file.editing() as note:
            note["acknowledged"] = sorted({*note.get("acknowledged", ()), gap_id})

    def marks(self) -> dict[str, dict[str, ViewedMark]]:
        """Return the files that this user has viewed, by branch and path."""
        return {
            branch: {
                path: ViewedMark(FileChange(**each["change"]), each["patch_id"], each["head"])
                for path, each in marks.items()
            }
            for branch, marks in self._file.read().get("marks", {}).items()
        }

    def set_mark(self, branch: str, mark: ViewedMark) -> None:
        """Mark a file as viewed.

        This replaces any mark under the file's other name, so that undoing a rename shows as
        unviewed.
        """
        names = {mark.change.path, mark.change.old_path}
        with self._file.editing() as note:
            marks = note.setdefault("marks", {})
            marks[branch] = {
                path: each
                for path, each in marks.get(branch, {}).items()
                if names.isdisjoint((path, each["change"]["old_path"]))
            } | {mark.change.path: asdict(mark)}

    def remove_mark(self, branch: str, path: str, patch_id: str | None) -> None:
        """Unmark a file on `branch`, and on every other branch where it has the same patch."""
        with self._file.editing() as note:
            for name, marks in note.get("marks", {}).items():
                if path in marks and (name == branch or marks[path]["patch_id"] == patch_id):
                    del marks[path]

    def reviewed_commits(self) -> list[ReviewedCommit]:
        """Return the commits that this user has reviewed, oldest first."""
        return [ReviewedCommit(**each) for each in self._file.read().get("looks", ())]

    def record_reviewed_commit(self, reviewed: ReviewedCommit) -> None:
        """Record a commit as the latest one that this user reviewed."""
        with self._file.editing() as note:
            others = [each for each in note.get("looks", ()) if each != asdict(reviewed)]
            note["looks"] = [*others, asdict(reviewed)][-_MAX_REVIEWED_COMMITS:]

    def drafts(self) -> tuple[Comment, ...]:
        """Return the comments that have not been sent."""
        return comments_in(self._file.read().get("drafts"))

    def sent_comments(self) -> tuple[Comment, ...]:
        """Return the comments that have been sent."""
        return comments_in(self._file.read().get("comments"))

    def set_draft(self, comment: Comment) -> None:
        """Save a draft comment, replacing any on the same line. An empty message deletes it."""
        with self._file.editing() as note:
            drafts = {each.spot: each for each in (*comments_in(note.get("drafts")), comment)}
            note["drafts"] = [asdict(each) for each in drafts.values() if each.message]


class JournalReader:
    """Reads each run's journal once, and can afterwards record all that it has read."""

    def __init__(self) -> None:
        self._journals: dict[RunDir, CheckedJournal] = {}

    def read(self, run_dir: RunDir) -> CheckedJournal:
        """Return the run's journal. Writes nothing. Raises DeckError."""
        if run_dir not in self._journals:
            self._journals[run_dir] = RunNotes(run_dir).read_journal()
        return self._journals[run_dir]

    def record(self) -> None:
        """Record every journal that was read. Raises DeckError."""
        for run_dir, journal in self._journals.items():
            RunNotes(run_dir).record_journal(journal)


def _move_to_sent(note: dict[str, Any], comments: tuple[Comment, ...]) -> None:
    if comments:
        left = (each for each in comments_in(note.get("drafts")) if each not in comments)
        note["drafts"] = [asdict(each) for each in left]
        note["comments"] = [*note.get("comments", ()), *map(asdict, comments)][-MAX_COMMENTS:]


def _own_send_back(note: dict[str, Any], run: Run) -> Feedback | None:
    """Return this user's send-back, unless the agent has made a new request since."""
    sent = note.get("sentBack")
    if sent and run.request and run.request.number <= sent["request"]:
        stored = sent["feedback"]
        return Feedback(**stored | {"comments": comments_in(stored.get("comments"))})
    return None
