"""One workspace as an agent's process sees it: its forge, its commits and its definitions."""

import contextlib
import os
import time
from dataclasses import replace
from pathlib import Path

from deck.forge.pins import load_pin
from deck.forge.project import Project, RepoSnapshot
from deck.forge.protocol import ForgeSnapshot
from deck.git.command import Git
from deck.git.remote import HEADS, RefListing, Remote
from deck.model.diagnostics import DeckError, error, unknown_name
from deck.procedures.catalog import Catalog
from deck.procedures.loading import forge_catalog, load_drafts
from deck.procedures.state import ProcedureState
from deck.sources.source import Source
from deck.storage.paths import WorkspaceDirs
from deck.workspace.workspace import OpenProject, Workspace

_REF_FILES = ("config", "packed-refs", "reftable", "refs")
_REF_FOLDERS = ("refs/heads", "refs/deck", "refs/remotes")  # The last shows a push or a fetch.
_SECOND = 10**9
_TICK = _SECOND // 50  # A file's time is coarser than the clock.

NO_POLICY = ("policy_missing", "policy_not_on_forge")
POLL_SECONDS = 15  # for a forge on another host, whose changes leave no local sign


class RefStamp:
    """Returns a value that changes whenever a repository's refs do, without running git.

    git moves a ref by renaming a file, which changes the mtime of the folder that contains it.
    """

    def __init__(self, git_dir: Path) -> None:
        self._top = str(git_dir)
        self._known: tuple[list[str], object] = [], object()

    def __call__(self) -> object:
        paths, before = self._known
        if (stamp := _stamp_paths(paths)) != before:  # There may be a new folder.
            paths = [f"{self._top}/{name}" for name in _REF_FILES]
            for tree in _REF_FOLDERS:
                paths += [folder for folder, _, _ in os.walk(f"{self._top}/{tree}")]
            self._known = paths, (stamp := _stamp_paths(paths))
        return stamp


def _stamp_paths(paths: list[str]) -> object:
    """Return the paths' inodes, mtimes and sizes.

    While a path is so new that a second change could get the same mtime, the result equals nothing.
    """
    now, found = time.time_ns(), []
    for place in paths:
        try:
            info = os.stat(place)
        except (OSError, ValueError):
            continue
        if abs(now - info.st_mtime_ns) < (_TICK if info.st_mtime_ns % _SECOND else 2 * _SECOND):
            return object()
        found.append((place, info.st_ino, info.st_mtime_ns, info.st_size))
    return found


class AgentWorkspace(Workspace):
    """A workspace as an agent's process uses it: its checkout, branches and definitions."""

    def __init__(self, dirs: WorkspaceDirs, open_project: OpenProject) -> None:
        super().__init__(Source(dirs.root), open_project)
        self.dirs = dirs
        if (project := super().project) is None:
            message = "This workspace belongs to another user, so it is view-only."
            raise error("view_only", dirs.root, message, "Work in a clone of your own.")
        self._own_project = project
        # In a linked worktree, HEAD is not in the common dir.
        linked = dirs.root / ".git"
        self.git = Git(linked if linked.exists() else dirs.common_dir)
        self._head = _head_file(dirs)
        self._ref_stamps: dict[Path, RefStamp] = {}
        self._refs_when_read: object = None
        self._expires_at = 0.0

    @property
    def project(self) -> Project:
        return self._own_project

    def stamp(self) -> object:
        """Return a value that changes whenever a branch, HEAD or a local forge has moved."""
        return self._refs(), _stamp_paths([self._head])

    def reading(self) -> object:
        """Return a value that changes when the forge is read again, or that reading expires."""
        return object() if time.monotonic() > self._expires_at else self._expires_at

    def refresh(self, *, force: bool = False) -> None:
        """Read the forge again if a ref has moved or the last reading has expired."""
        if force or time.monotonic() > self._expires_at or self._refs() != self._refs_when_read:
            with contextlib.suppress(DeckError):  # The cause is left in `problem`.
                self.read()

    def read(self) -> RepoSnapshot:
        """Read the forge and the workspace's branches again. Raises DeckError."""
        refs, began = self._refs(None if self.snapshot else self._pinned_forge()), time.monotonic()
        try:
            return super().read()
        finally:
            ended = time.monotonic()
            # A forge that hangs must not hold up every call.
            self._expires_at = ended + max(POLL_SECONDS, 4 * (ended - began))
            self._refs_when_read = refs

    def _pinned_forge(self) -> Path | None:
        """Return a local forge's path before it is read, so that the first reading has a stamp."""
        with contextlib.suppress(DeckError):  # Reading the forge reports a broken pin.
            if pin := load_pin(self.project.subject):
                return Remote(str(pin.forge)).path
        return None

    def _refs(self, forge: Path | None = None) -> object:
        snapshot = self.snapshot
        paths = filter(None, (self.dirs.common_dir, snapshot.forge.path if snapshot else forge))
        return [self._ref_stamps.setdefault(place, RefStamp(place))() for place in paths]

    def forge(self) -> ForgeSnapshot | None:
        """Return the forge as last read, or None if it has no policy yet.

        Raises DeckError if it could not be read, or its policy is broken.
        """
        snapshot, problem = self.snapshot, self.problem
        if snapshot and snapshot.forge.policy_problem:
            raise DeckError(snapshot.forge.policy_problem)
        if snapshot is None and problem and problem.code not in NO_POLICY:
            raise DeckError(problem)
        return snapshot.forge if snapshot else None

    def branches(self) -> RefListing:
        """Return the local branches, from the snapshot if there is one."""
        return self.snapshot.branches if self.snapshot else self.project.read_branches()

    def catalog(self, built_in: Catalog) -> Catalog:
        """Return the procedures and personas: the forge's over the built-in ones, over drafts."""
        forge, mirror = self.forge(), self.project.mirror
        from_forge = forge_catalog(mirror, forge.policy_commit, forge.root) if forge else Catalog()
        drafted = load_drafts(self.dirs.root)
        # A broken draft does not matter if the forge has a file of the same name.
        on_forge = {each.path.partition(":")[2] for each in from_forge.procedures.values()}
        on_forge |= {each.path.partition(":")[2] for each in from_forge.personas.values()}
        problems = tuple(each for each in drafted.problems if each.path not in on_forge)
        return from_forge.over(built_in.over(replace(drafted, problems=problems)))

    def branch_named(self, name: object, place: str = "branch") -> str:
        """Return a local branch's short name. None and HEAD mean the current one.

        Raises DeckError.
        """
        branches = self.branches()
        if name in (None, "HEAD"):
            name = self.git.attempt("symbolic-ref", "-q", "HEAD").text or "HEAD"
        elif branches.tip(str(name)):
            return str(name)
        if branches.tip(short := str(name).removeprefix(HEADS)):
            return short
        known = [ref.removeprefix(HEADS) for ref in branches.refs if ref.startswith(HEADS)]
        raise DeckError(unknown_name("branch_missing", place, "local branch", short[:200], known))

    def tip_of(self, branch: object) -> str | None:
        """Return a local branch's commit, if it has one. None and HEAD mean the checkout's."""
        if branch in (None, "HEAD"):
            return self.git.attempt("rev-parse", "-q", "--verify", "HEAD^{commit}").text or None
        branches, name = self.branches(), str(branch)
        return branches.tip(name) or branches.tip(name.removeprefix(HEADS))

    def commit_for(self, procedure_state: ProcedureState) -> str:
        """Fetch and return the commit that a run's step works on. Raises DeckError."""
        if (fixed := procedure_state.required_commit) is None:
            return self.head_of(procedure_state.params.get("branch"))
        self.project.mirror.fetch(self.project.local, [fixed])
        return fixed

    def head_of(self, branch: object) -> str:
        """Fetch a branch's tip into the mirror, and return it. Raises DeckError."""
        if branch not in (None, "HEAD"):
            branch = self.branch_named(branch, "params.branch")
        if not (head := self.tip_of(branch)):
            message = "This repository has no commit yet."
            raise error("branch_missing", "HEAD", message, "Commit something first.")
        self.project.mirror.fetch(self.project.local, [head])
        return head

    def files_changed(self, head: str) -> list[str]:
        """List the files that `head` changes from the root branch, for later runs to search by."""
        if (snapshot := self.snapshot) is None:
            return []
        return sorted(self.project.mirror.changed_paths(snapshot.forge.policy_commit, head))[:200]


def _head_file(dirs: WorkspaceDirs) -> str:
    """Return the path of HEAD, which changes on a checkout and on a detached commit."""
    marker = dirs.root / ".git"
    with contextlib.suppress(OSError, ValueError):  # It is a file only in a linked worktree.
        marker = dirs.root / marker.read_text().removeprefix("gitdir:").strip()
    return str(marker / "HEAD")
