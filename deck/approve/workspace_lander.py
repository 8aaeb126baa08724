"""Lands in a workspace that is its own forge.

An agent writes that repository's config, so files are checked and updated by a git that reads the
mirror's config instead. No hook, filter or monitor that the workspace names is ever run.
The only filter is git-lfs, with deck's settings and verified copies of the objects.
"""

import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from deck.approve.git_lander import GitLander
from deck.approve.lander import ReadForge
from deck.forge.git_forge import COSIGNED_EVENT
from deck.forge.lfs import copy_objects, scratch_store
from deck.forge.project import RepoSnapshot
from deck.git import lfs
from deck.git.command import CommandResult, Git
from deck.git.remote import HEADS
from deck.model.changes import ABSENT, SUBMODULE, FileChange
from deck.model.diagnostics import DeckError, error
from deck.model.events import Event
from deck.model.forge import Method
from deck.model.merge import Assessment, Candidate, LandingOutcome
from deck.model.text import listed
from deck.runs.journal import RunDir
from deck.storage import files
from deck.storage.paths import workspace_at


@dataclass(frozen=True)
class TargetCheckout:
    """A working tree that has the target checked out."""

    root: Path
    git_dir: Path


class WorkspaceLander(GitLander):
    """The `Lander` that moves a ref in the workspace, and updates each checkout of it."""

    def __init__(self, snapshot: RepoSnapshot, read_forge: ReadForge) -> None:
        super().__init__(snapshot, read_forge)
        self._dirs = snapshot.project.dirs
        self._common_dir = self._dirs.common_dir

    def check_ready(self, merge: Assessment, *, cosigning: bool) -> None:
        if not cosigning:  # A co-signature touches no checkout.
            self._check_clean(merge.candidate, merge.changes)

    def land(
        self,
        merge: Assessment,
        run_id: str,
        approval: str,
        method: Method,
        progress: Callable[[str], None],
    ) -> LandingOutcome:
        candidate, advice_text = merge.candidate, ""
        progress(f"Updating {candidate.target}.")
        try:
            result = self._move_target(candidate, approval)
            if result.code == 0:
                advice_text = self._fast_forward(candidate, approval, merge.changes)
            complaint, rejected = result.complaint, True
        except DeckError as cause:
            complaint, rejected = cause.diagnostic.advice, False
        outcome = self.read_back(candidate, run_id, approval, complaint, rejected=rejected)
        if outcome.kind == "merged":
            advice_text = f" It is in this workspace only: nothing was pushed.{advice_text}"
        return replace(outcome, message=outcome.message + advice_text)

    def store_cosignature(
        self, merge: Assessment, run_dir: RunDir, subject_id: str, reviewer: str, record: bytes
    ) -> None:
        fields = {"subject": subject_id, "by": reviewer, "record": record.decode()}
        run_dir.append(Event(COSIGNED_EVENT, fields))

    def share_acknowledgements(self) -> str | None:
        """Send nothing: a push would run an agent's hooks, and the mirror has them already."""
        return None

    def _check_clean(self, candidate: Candidate, changes: tuple[FileChange, ...]) -> None:
        """Raise DeckError, naming the files, if a checkout of the target has uncommitted work."""
        for checkout in self._checkouts(candidate.target):
            if dirty := self._uncommitted(checkout, candidate.base or "", changes):
                message = (
                    f"{candidate.target} is checked out in {checkout.root}, "
                    f"with uncommitted changes to {listed(dirty, 10)}."
                )
                advice = "Commit or stash them on another branch, then merge again."
                raise error("checkout_dirty", checkout.root, message, advice)

    def _move_target(self, candidate: Candidate, approval: str) -> CommandResult:
        """Move the target to `approval`, only if base and head are both where they were."""
        with tempfile.TemporaryFile() as pack:
            wanted = f"{approval}\n^{candidate.base}\n".encode()
            self.mirror.git("pack-objects", "-q", "--revs", "--stdout", stdin=wanted, stdout=pack)
            pack.seek(0)
            self._git_for_objects()("unpack-objects", "-q", stdin=pack.read())
        commands = (
            f"verify {HEADS}{candidate.branch}\0{candidate.head}\0"
            f"update {HEADS}{candidate.target}\0{approval}\0{candidate.base}\0"
        )
        update = ("update-ref", "-m", "deck: merge", "-z", "--stdin")
        return Git(self._common_dir).attempt(*update, stdin=os.fsencode(commands), timeout=30)

    def _fast_forward(
        self, candidate: Candidate, approval: str, changes: tuple[FileChange, ...]
    ) -> str:
        """Update each checkout of the target, and return any steps that are left for the user."""
        advice_text, span = "", (candidate.base or "", approval)
        for checkout in self._checkouts(candidate.target):
            try:
                pointers = lfs.read_pointers(self.mirror.git, {c.new_blob: c.path for c in changes})
                with scratch_store() as store:
                    absent = copy_objects(self._common_dir, store, pointers)
                    git = lfs.with_filter(self._git_for_checkout(checkout), store)
                    git.attempt("update-index", "-q", "--refresh")
                    git("read-tree", "-m", "-u", *span)
                if absent:
                    advice_text += (
                        f" Run `git lfs pull` in {checkout.root} to replace its LFS pointers."
                    )
            except DeckError:
                command = f"git read-tree -m -u {span[0][:12]} {approval[:12]}"
                advice_text += (
                    f" The files in {checkout.root} were not updated: run `{command}` there."
                )
        return advice_text

    def _uncommitted(
        self, checkout: TargetCheckout, base: str, changes: tuple[FileChange, ...]
    ) -> list[str]:
        """List the edited and staged files, and any others that the merge would replace."""
        # Use a copy of the index, so that the check changes nothing.
        with scratch_store() as folder:
            index = folder / "index"
            if data := files.read(checkout.git_dir, "index", limit=1 << 30):
                index.write_bytes(data)
                # git needs the index's mtime to notice a file that was edited in the same second.
                written = (checkout.git_dir / "index").lstat().st_mtime_ns
                os.utime(index, ns=(written, written))
            git = lfs.with_filter(self._git_for_checkout(checkout), folder).with_env(
                GIT_INDEX_FILE=str(index)
            )
            git.attempt("update-index", "-q", "--refresh")
            compare = ("diff-index", "-z", "--name-only", "--ignore-submodules")
            names = git(*compare, base, "--").text + git(*compare, "--cached", base, "--").text
        # git itself would overwrite an ignored file silently.
        in_the_way = {name for each in changes for name in _overwritten_files(checkout.root, each)}
        in_the_way -= {each.old_path for each in changes if each.old_mode != ABSENT}
        return sorted({*filter(None, names.split("\0")), *in_the_way})

    def _checkouts(self, target: str) -> list[TargetCheckout]:
        found = [TargetCheckout(self._dirs.top, self._common_dir)]
        for name in files.names(self._common_dir, "worktrees"):
            pointer = files.read(self._common_dir, "worktrees", name, "gitdir", limit=4096) or b""
            git_dir = self._common_dir / "worktrees" / name
            found.append(TargetCheckout((git_dir / os.fsdecode(pointer).strip()).parent, git_dir))
        if self._dirs.root not in (each.root.resolve() for each in found):
            found.append(TargetCheckout(self._dirs.root, self._common_dir))  # a separate git dir
        return [each for each in found if self._has_checked_out(each, target)]

    def _has_checked_out(self, checkout: TargetCheckout, target: str) -> bool:
        """Whether the checkout belongs to this workspace and has `target` checked out.

        The folder must point back here, or an agent could aim the update at any folder.
        """
        there = workspace_at(checkout.root) if (checkout.root / ".git").exists() else None
        if there is None or there.common_dir != self._common_dir or there.is_bare:
            return False
        head = Git(checkout.git_dir).attempt("symbolic-ref", "--quiet", "HEAD", timeout=10)
        return head.text == HEADS + target

    def _git_for_objects(self) -> Git:
        """Return a git with the mirror's config and the workspace's objects."""
        return self.mirror.git.with_env(GIT_OBJECT_DIRECTORY=str(self._common_dir / "objects"))

    def _git_for_checkout(self, checkout: TargetCheckout) -> Git:
        """Return a git with the mirror's config and a checkout's files and index."""
        places = {"GIT_WORK_TREE": checkout.root, "GIT_INDEX_FILE": checkout.git_dir / "index"}
        git = self._git_for_objects().with_env(**{name: str(path) for name, path in places.items()})
        return Git(git.git_dir, git.env, checkout.root)


def _overwritten_files(root: Path, change: FileChange) -> Iterator[str]:
    """Yield the existing files that writing `change` would replace: at, above or below its path."""
    if change.new_mode == ABSENT:
        return
    place = root
    for part in change.path.split("/"):
        place /= part
        if os.path.islink(place) or not os.path.isdir(place):
            if os.path.lexists(place):
                yield str(place.relative_to(root))
            return
    if change.new_mode != SUBMODULE:
        for folder, folders, names in os.walk(place):
            links = [name for name in folders if os.path.islink(Path(folder, name))]
            yield from (str(Path(folder, name).relative_to(root)) for name in (*names, *links))
