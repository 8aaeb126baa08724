"""Lands on a plain git forge, by pushing the signed commit if the base has not moved."""

import grp
import os
import pwd
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from deck.approve.lander import NOTHING_MERGED, ReadForge
from deck.forge import audit
from deck.forge.commit_verifier import AuditEntry
from deck.forge.git_forge import cosignature_prefix
from deck.forge.hook_state import EARLIER_SETTING, LOCK_FOLDER
from deck.forge.project import RepoSnapshot
from deck.git.command import CommandResult, Git, scrubbed_env
from deck.git.remote import HEADS, Remote
from deck.model.diagnostics import DeckError, error
from deck.model.forge import Method
from deck.model.merge import Assessment, Candidate, LandingOutcome
from deck.model.runs import Feedback
from deck.runs.journal import RunDir

_PUSH_SECONDS = 600


class GitLander:
    """The `Lander` for a git repository. Other forges' landers extend it."""

    def __init__(self, snapshot: RepoSnapshot, read_forge: ReadForge) -> None:
        self.project, self.forge, self.read_forge = snapshot.project, snapshot.forge, read_forge
        self.mirror = snapshot.project.mirror

    def check_ready(self, merge: Assessment, *, cosigning: bool) -> None:
        problems = self.forge.backend.setup_problems(self.forge.listing)
        if errors := [each for each in problems if each.severity == "error"]:
            raise DeckError(*errors)
        _check_pushable(self.forge.remote)

    def parents(self, base: str, head: str, method: Method) -> tuple[str, ...]:
        return (base, head) if method == "merge" else (base,)

    def trailers(self, merge: Assessment, method: Method) -> str:
        return ""

    def verify(self, approval: str, target: str) -> AuditEntry:
        forge = self.forge
        verifier = forge.backend.commit_verifier(
            forge.listing, forge.root, forge.policy_commit, fresh=True
        )
        return verifier.verify(approval, target)

    def land(
        self,
        merge: Assessment,
        run_id: str,
        approval: str,
        method: Method,
        progress: Callable[[str], None],
    ) -> LandingOutcome:
        candidate = merge.candidate
        progress(f"Pushing to {candidate.target}.")
        try:
            result = self.push(approval, HEADS + candidate.target, candidate.base or "")
            complaint, rejected = result.complaint, "rejected]" in result.err
        except DeckError as cause:
            complaint, rejected = cause.diagnostic.advice, False
        return self.read_back(candidate, run_id, approval, complaint, rejected=rejected)

    def store_cosignature(
        self, merge: Assessment, run_dir: RunDir, subject_id: str, reviewer: str, record: bytes
    ) -> None:
        blob = self.mirror.git("hash-object", "-w", "--stdin", stdin=record).text
        result = self.push(blob, cosignature_prefix(subject_id) + blob)
        if result.code != 0:
            message = f"The forge did not confirm the co-signature. It said: {result.complaint}"
            raise error("git_failed", self.forge.address, message)

    def share_acknowledgements(self) -> str | None:
        if self.forge.problem:
            return self.forge.problem.advice
        for blob in set(audit.own_blobs(self.mirror)) - set(audit.forge_blobs(self.forge.listing)):
            try:
                result = self.push(blob, audit.REFS + blob)
            except DeckError as cause:
                return cause.diagnostic.advice
            if result.code != 0:
                return f"It said: {result.complaint}"
        return None

    def register_key(self, key: Path) -> None:
        """Do nothing, since a plain forge always has a policy."""

    def request_changes(self, merge: Assessment, feedback: Feedback) -> None:
        """Do nothing, since the agent reads a send-back from its run."""

    def post_notes(self, merge: Assessment, feedback: Feedback) -> None:
        """Do nothing, since the agent reads notes from its run."""

    def post_answer(self, run_dir: RunDir, question_id: str, message: str) -> None:
        """Do nothing, since the agent reads answers from its run."""

    def set_resolved(self, run_dir: RunDir, comment_id: str, *, resolved: bool) -> None:
        """Do nothing, since the run records what is resolved."""

    def mark_ready(self, merge: Assessment) -> None:
        raise error("not_a_draft", "", "This forge has no pull requests.")

    def push(self, name: str, ref: str, expected: str = "") -> CommandResult:
        """Set `ref` to the object `name` if it is at `expected`. Empty means it must not exist."""
        remote = self.forge.remote
        _check_pushable(remote)
        git = Git(self.mirror.path, scrubbed_env() if remote.path else remote.env())
        options = ("--quiet", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")
        push_options = (
            *options,
            *remote.program("receive-pack"),
            f"--force-with-lease={ref}:{expected}",
        )
        destination = ("--", remote.address, f"{name}:{ref}")
        return git.attempt("push", *push_options, *destination, timeout=_PUSH_SECONDS)

    def read_back(
        self, candidate: Candidate, run_id: str, approval: str, complaint: str, *, rejected: bool
    ) -> LandingOutcome:
        """Return the outcome that the forge's history shows, whatever the push reported."""
        unknown = "deck will show the outcome once it can read it, and sends nothing again."
        try:
            forge = self.read_forge().forge
        except DeckError as cause:
            return LandingOutcome("unknown", f"{cause.diagnostic.advice} {unknown}")
        if forge.problem:
            return LandingOutcome("unknown", f"The forge cannot be read after the push. {unknown}")
        landed, target = forge.approval_of(run_id), candidate.target
        if landed and landed.commit == approval:
            message = f"{candidate.branch} is now in {target}, as {approval[:7]}."
            return LandingOutcome("merged", message, approval)
        if landed:
            first = f"{landed.reviewer} merged it first, as {landed.commit[:7]}."
            return LandingOutcome("refused", f"{first} Your approval was not used.")
        if forge.listing.tip(target) != candidate.base:
            message = f"{target} moved while you were signing. {NOTHING_MERGED}"
            return LandingOutcome("refused", message)
        if rejected:
            message = f"The forge refused the push. {NOTHING_MERGED} It said: {complaint}"
            return LandingOutcome("refused", message)
        # The connection may have dropped while the forge was still working.
        message = f"The push got no clear answer, and has not landed yet. {complaint}"
        return LandingOutcome("unknown", message)


def _check_pushable(remote: Remote) -> None:
    """Raise DeckError if others can write the hooks, which a push by path runs as this user."""
    if remote.path and (place := path_writable_by_others(remote.path)):
        message = f"Another OS user can write {place}, and a push by path runs its hooks as you."
        advice = "Reach the forge over SSH, or make it writable by you alone."
        raise error("forge_shared", remote.address, message, advice)


def path_writable_by_others(git_dir: Path) -> Path | None:
    """Return the first path that decides which hooks run and that another user can change."""
    git_dir = git_dir.resolve()
    if git_dir.stat().st_uid != os.geteuid():
        return git_dir
    return next(filter(None, map(_writable_path_or_parent, _hook_paths(git_dir))), None)


def _hook_paths(git_dir: Path) -> Iterator[Path]:
    """Yield the files and folders that decide which hooks run."""
    yield from (git_dir, git_dir / "config")
    for folder in (git_dir / "hooks", git_dir / LOCK_FOLDER):
        yield from (folder, *folder.rglob("*"))
    for setting in ("core.hooksPath", EARLIER_SETTING):
        named = Git(git_dir).attempt("config", "--type=path", "--get", setting, timeout=10).text
        if named and (folder := git_dir / named).is_dir():
            yield from (folder, *folder.glob("*"))


def _writable_path_or_parent(path: Path) -> Path | None:
    """Return `path` if others can write it, or else a parent in which they could replace it."""
    if not (path.is_file() or path.is_dir()):
        return None
    owners = {os.geteuid(), 0}
    if _others_can_write(path.stat(), owners=owners):
        return path
    for parent in path.resolve().parents:
        found = parent.stat()
        # In a sticky folder such as /tmp, others cannot rename what is not theirs.
        if _others_can_write(found, owners=owners, by_mode=not found.st_mode & stat.S_ISVTX):
            return parent
    return None


def _others_can_write(found: os.stat_result, *, owners: set[int], by_mode: bool = True) -> bool:
    if found.st_uid not in owners:
        return True
    by_group = found.st_mode & stat.S_IWGRP and not _is_private_group(found.st_gid)
    return by_mode and bool(found.st_mode & stat.S_IWOTH or by_group)


def _is_private_group(group: int) -> bool:
    """Whether only this user and root are in the group.

    Many systems give each user a group of their own, and a umask that lets that group write.
    """
    try:
        members = {pwd.getpwnam(name).pw_uid for name in grp.getgrgid(group).gr_mem}
    except KeyError:
        return False
    members |= {user.pw_uid for user in pwd.getpwall() if user.pw_gid == group}
    return members <= {os.geteuid(), 0}
