"""Tracks a reviewer's progress through a candidate's diff: viewed files and line comments."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from deck.git.commits import BranchCommit, commits_beyond
from deck.git.conflicts import read_conflict
from deck.git.diff import Diff, diff_of, list_files, raw_changes
from deck.git.mirror import Mirror, check_size
from deck.git.patch_ids import patch_ids
from deck.git.replay import Entry, carried_over, entries_at, no_entry, replay, with_blobs_present
from deck.model.changes import FileChange, in_reading_order
from deck.model.comments import MAX_COMMENT_LENGTH, MAX_COMMENTS, Comment
from deck.model.diagnostics import DeckError, error
from deck.model.diff_options import DiffOptions
from deck.model.merge import Assessment
from deck.model.review_progress import (
    ReviewedCommit,
    ReviewProgress,
    ViewedMark,
    previous_review,
    reviewed_commit,
    viewed_among,
)
from deck.model.text import listed
from deck.runs.notes import RunNotes

_NOT_VIEWED = "you have not viewed it yet"
_GONE = "the version that you viewed is no longer in the mirror"
_NOT_COMPARABLE = "it cannot be compared with the version that you viewed"
_BASE_NEARBY = "the base changed lines in or next to what you viewed"
_TAKEN_BACK = "Taken back: the merge no longer changes this file"
_TAKEN_BACK_WITH_BASE_EDITS = f"{_TAKEN_BACK}. The base's edits show too"
_DEFAULT_OPTIONS = DiffOptions()


class Interdiff(NamedTuple):
    """The part of a candidate's diff that the reviewer has not viewed yet."""

    changes: tuple[FileChange, ...]
    notes: Mapping[str, str]  # by path: what is shown of the file, and why
    partial: Mapping[str, ViewedMark]  # by path: the mark that a file's old side comes from


def viewed_paths(
    mirror: Mirror, merge: Assessment, marks: Mapping[str, ViewedMark]
) -> frozenset[str]:
    """Return the paths whose change the reviewer has already viewed.

    If the base has edited a file, an equal patch id is not enough, since the patch may now apply
    elsewhere in the file. The viewed change must then replay to the same content.
    """
    same_patch = viewed_among(patch_ids(mirror, merge.changes), marks)
    pairs = ((marks[each.path].change, each) for each in merge.changes if each.path in same_patch)
    moved = tuple((seen, now) for seen, now in pairs if seen.old_blob != now.old_blob)
    carried = carried_over(mirror, merge.candidate.base, moved)
    return (same_patch - {now.path for _, now in moved}) | carried


def build_interdiff(
    mirror: Mirror, merge: Assessment, marks: Mapping[str, ViewedMark]
) -> Interdiff | str | None:
    """Build the diff of what is new since the files in `marks` were viewed.

    Returns a string with the reason if the whole diff must be shown instead, and None if there is
    no earlier version to compare with.
    """
    viewed = viewed_paths(mirror, merge, marks)
    stale = [mark.change for path, mark in marks.items() if path not in viewed]
    if not stale and all(mark.head == merge.candidate.head for mark in marks.values()):
        return None
    present = with_blobs_present(mirror.git, stale)
    paths = (path for each in stale for path in (each.path, each.old_path))
    onto = merge.candidate.base or ""
    base = entries_at(mirror.git, onto, paths)
    replayed = replay(mirror.git, present, base, mirror.attribute_files(onto) if present else {})
    ids = patch_ids(mirror, tuple(replayed.values()))
    gone = {each.path for each in stale} - {each.path for each in present}
    changes, notes, partial, causes = [], {}, {}, []
    for change in (each for each in merge.changes if each.path not in viewed):
        mark, seen = marks.get(change.path), replayed.get(change.path)
        if mark and seen and mark.leads_to(change) and ids[change.path] == mark.patch_id:
            changes.append(_change_from_viewed(seen, change.path, change.new_mode, change.new_blob))
            partial[change.path] = mark
            continue
        changes.append(change)
        causes.append(cause := _why_whole_change(change, mark, gone))
        notes[change.path] = f"Its whole change: {cause}"
    touched = {path for each in merge.changes for path in (each.path, each.old_path)}
    dropped = (each for each in stale if touched.isdisjoint((each.path, each.old_path)))
    viewed_versions = (replayed.get(each.path, each) for each in dropped)
    undone = [each for seen in viewed_versions if (each := _reverting_change(seen, base))]
    if lost := [each.path for each in undone if each.old_path in gone]:
        return f"the merge no longer changes {listed(lost, 3)}, and {_GONE}"
    for change in undone:
        changes.append(change)
        partial[change.path] = marks[change.old_path]
        notes[change.path] = (
            _TAKEN_BACK if change.old_path in replayed else _TAKEN_BACK_WITH_BASE_EDITS
        )
    if not changes:
        return "nothing in it is new since your last look"
    if not (viewed or partial):
        return next((each for each in causes if each != _NOT_VIEWED), "every file in it is new")
    return Interdiff(in_reading_order(changes), notes, partial)


def _reverting_change(seen: FileChange, base: Mapping[str, Entry]) -> FileChange | None:
    """Return the change from the viewed file to the base's version, or None if they are equal."""
    path = seen.old_path if seen.old_path in base else seen.path
    now = base.get(path, no_entry(seen))
    landed = (path, now) == (seen.path, (seen.new_mode, seen.new_blob))
    return None if landed else _change_from_viewed(seen, path, *now)


def _change_from_viewed(seen: FileChange, path: str, mode: str, blob: str) -> FileChange:
    """Return the change from the viewed version of a file to the given mode and blob."""
    lines = None if seen.added is None else 0
    return FileChange(path, seen.path, seen.new_mode, mode, seen.new_blob, blob, lines, lines)


def _why_whole_change(change: FileChange, mark: ViewedMark | None, gone: set[str]) -> str:
    """Return the reason that a file's whole change is shown."""
    if mark is None:
        return _NOT_VIEWED
    if change.path in gone:
        return _GONE
    return _BASE_NEARBY if mark.leads_to(change) else _NOT_COMPARABLE


@dataclass(frozen=True)
class OpenedDiff:
    """A diff that is ready to show, with the reviewer's marks and comments."""

    diff: Diff
    since: Interdiff | None  # None if `diff` is the whole change
    reason: str | None  # why there is only the whole change, after an earlier look
    start: Mapping[str, ViewedMark] | None  # the marks that the interdiff starts from, if any
    viewed: frozenset[str]
    comments: tuple[tuple[Comment, ...], tuple[Comment, ...]]
    commits: Sequence[BranchCommit] = ()  # that the branch adds to the base, oldest first
    commit: BranchCommit | None = None  # if `diff` is of this commit alone
    conflicts: tuple[str, ...] = ()  # if `diff` is the own diff of a branch that does not merge

    @property
    def is_what_lands(self) -> bool:
        """Whether the diff leads to the merged tree. No other diff can mark a file as viewed."""
        return not (self.commit or self.conflicts)

    def versions(
        self, change: FileChange, head: str | None
    ) -> tuple[str | None, ViewedMark | None]:
        """Return the commit of a file's new side and, unless that is the base, its old side."""
        if self.commit:
            return self.commit.id, ViewedMark(change, "", next(iter(self.commit.parents), None))
        return head, self.since.partial.get(change.path) if self.since else None


@dataclass(frozen=True)
class DiffReview:
    """One reviewer's view of one candidate's diff.

    Each method blocks, and can raise DeckError. A read-only deck records nothing.
    """

    mirror: Mirror
    notes: RunNotes
    merge: Assessment
    read_only: bool
    changed: Callable[[], None]  # called after each write
    # In a batch: the paths that were viewed in its requests.
    viewed_on_items: frozenset[str] = field(default=frozenset(), kw_only=True)

    def progress(self) -> ReviewProgress:
        """Return the viewed files, the previous look, and the number of draft comments."""
        reviewed_commits, drafts = self.notes.reviewed_commits(), len(self.notes.drafts())
        if not (self.merge.changes and (reviewed_commits or self.notes.marks())):
            return ReviewProgress(self.viewed_on_items, drafts=drafts)
        marks, now = self._marks(), self._current_look()
        viewed, earlier = (
            viewed_paths(self.mirror, self.merge, marks),
            previous_review(now, reviewed_commits),
        )
        same_patch = bool(earlier and earlier.patch_id == now.patch_id)
        in_place = viewed == viewed_among(self._patch_ids, marks)
        return ReviewProgress(
            viewed | self.viewed_on_items, earlier, same_patch and in_place, drafts
        )

    def open(
        self,
        *,
        whole: bool = False,
        start: Mapping[str, ViewedMark] | None = None,
        options: DiffOptions = _DEFAULT_OPTIONS,
    ) -> OpenedDiff:
        """Open the unviewed part of the diff if possible, and otherwise the whole diff.

        `start` is an earlier `OpenedDiff.start`, to compare with the same marks as then.
        """
        candidate = self.merge.candidate
        base, tree = candidate.base, candidate.tree
        if base and options.commit:
            return self._open_commit(self._target_tip or base, options)
        if base and candidate.head and candidate.conflicts:
            return self._open_conflict(base, candidate.head, options)
        if base is None or tree is None:
            reason = self.merge.blockers[-1].message if self.merge.blockers else None
            raise error("no_diff", "", "There is no merged tree to show.", reason)
        progress, start = self.progress(), self._marks() if start is None else start
        result = None if self.merge.merged_as else self._interdiff(start, progress)
        interdiff, reason = (result, None) if isinstance(result, Interdiff) else (None, result)
        shown = None if whole else interdiff
        comments, commits = self.comments(), self._commits
        git = self.mirror.git
        changes = shown.changes if shown else raw_changes(git, base, tree)
        diff = diff_of(git, self._target_tip or base, tree, changes, options)
        start = start if interdiff else None
        return OpenedDiff(diff, shown, reason, start, progress.viewed, comments, commits)

    def own(self) -> "DiffReview":
        """Return the review of the request's own change. Only in a stack is that another one."""
        return self

    def files(self, tree: str) -> list[str]:
        """Return the paths in the tree of a diff that `open` gave."""
        return list_files(self.mirror.git, tree)

    def record_reviewed_commit(self) -> None:
        """Record that a person opened this candidate's diff."""
        if self.merge.changes and not self.read_only:
            self.notes.record_reviewed_commit(self._current_look())
            self.changed()

    def mark_viewed(self, path: str, viewed: bool) -> None:
        """Mark a file as viewed or not. Viewing one that is no longer changed clears its mark."""
        if self.read_only:
            return
        candidate = self.merge.candidate
        change = next((each for each in self.merge.changes if each.path == path), None)
        if change and viewed:
            self.notes.set_mark(
                candidate.branch, ViewedMark(change, self._patch_ids[path], candidate.head)
            )
        elif change or viewed:
            self.notes.remove_mark(candidate.branch, path, self._patch_ids.get(path))
        self.changed()

    def comments(self) -> tuple[tuple[Comment, ...], tuple[Comment, ...]]:
        """Return the draft comments and the sent comments."""
        return self.notes.drafts(), self.notes.sent_comments()

    def draft(self, comment: Comment) -> None:
        """Save a draft comment, replacing any on that line. An empty message deletes it."""
        if self.read_only:
            raise error("read_only", "", "This deck is read-only.", "Start it without --read-only.")
        comment = replace(comment, message=comment.message.strip())
        others = sum(each.spot != comment.spot for each in self.notes.drafts())
        if len(comment.message) > MAX_COMMENT_LENGTH:
            message = f"A comment can have at most {MAX_COMMENT_LENGTH:,} characters."
            raise error("bad_value", comment.where, message, "Shorten it.")
        if comment.message and others >= MAX_COMMENTS:
            message = f"A review can have at most {MAX_COMMENTS} comments."
            raise error("bad_value", comment.where, message, "Send these first, with x.")
        self.notes.set_draft(comment)
        self.changed()

    @property
    def _target_tip(self) -> str | None:
        """The commit that says which files are generated. No agent's commit may."""
        return self.merge.candidate.base

    @cached_property
    def _commits(self) -> list[BranchCommit]:
        """The branch's commits. After a squash, the mirror may never have had them."""
        base, head = self.merge.candidate.base, self.merge.candidate.head
        if not (base and head) or self.mirror.git.attempt("cat-file", "-e", head).code:
            return []
        return commits_beyond(self.mirror.git, base, [head])

    def _open_commit(self, base: str, options: DiffOptions) -> OpenedDiff:
        """Compare one commit with its first parent. The base still says what is generated."""
        git, comments = self.mirror.git, self.comments()
        commit = next((each for each in self._commits if each.id == options.commit), None)
        if commit is None:
            raise error("no_diff", "", "That commit is no longer on the branch.")
        parent = commit.parents[0] if commit.parents else git("mktree").text
        check_size(git, parent, commit.tree)
        diff = diff_of(git, base, commit.tree, raw_changes(git, parent, commit.tree), options)
        return OpenedDiff(diff, None, None, None, frozenset(), comments, self._commits, commit)

    def _open_conflict(self, base: str, head: str, options: DiffOptions) -> OpenedDiff:
        git, comments = self.mirror.git, self.comments()
        branch = read_conflict(git, base, head)
        options = replace(options, context=options.context | branch.regions)
        diff = diff_of(git, base, head, branch.own, options, branch.marked)
        conflicts = self.merge.candidate.conflicts
        return OpenedDiff(
            diff, None, None, None, frozenset(), comments, self._commits, conflicts=conflicts
        )

    def _current_look(self) -> ReviewedCommit:
        return reviewed_commit(self.merge.candidate, self._patch_ids)

    @cached_property
    def _patch_ids(self) -> Mapping[str, str]:
        return patch_ids(self.mirror, self.merge.changes)

    def _marks(self) -> dict[str, ViewedMark]:
        """Return the marks by path. One from another branch counts only for the same change."""
        by_branch = self.notes.marks()
        own = by_branch.pop(self.merge.candidate.branch, {})
        for marks in by_branch.values():
            own |= {path: marks[path] for path in viewed_paths(self.mirror, self.merge, marks)}
        return own

    def _interdiff(
        self, marks: Mapping[str, ViewedMark], progress: ReviewProgress
    ) -> Interdiff | str | None:
        if not marks:
            return "you had viewed no file at your last look" if progress.earlier else None
        try:
            return build_interdiff(self.mirror, self.merge, marks)
        except DeckError as cause:
            return f"your last look cannot be replayed. {cause.diagnostic.message}"
