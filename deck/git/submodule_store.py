"""The user's private copy of one submodule's repository."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from deck.git.command import CommandResult, Git
from deck.git.remote import Remote
from deck.model.diagnostics import error
from deck.model.digests import digest
from deck.storage.file_locks import file_lock

_SECONDS = 1800
_NO_SUCH_COMMIT = re.compile(r"not our ref|want \w+ not valid")
_ONLY_BY_NAME = "does not allow request for unadvertised object"


@dataclass(frozen=True)
class SubmoduleStore:
    """A bare repository with the commits that one address has served.

    Each address has its own, so a commit that only a fork or an agent's clone has is not in it. It
    is inside the mirror's `objects` folder, so a sandbox that shows those objects shows these too.
    """

    path: Path

    @classmethod
    def of(cls, mirror: Path, address: str) -> "SubmoduleStore":
        return cls(mirror.absolute() / "objects/submodules" / f"{digest(address)[:24]}.git")

    @property
    def git(self) -> Git:
        return Git(self.path)

    def has(self, commit: str) -> bool:
        """Whether the commit is stored, with everything that it points to."""
        walk = ("rev-list", "--quiet", "--objects", f"{commit}^{{commit}}", "--not", "--all")
        return self.path.is_dir() and self.git.attempt(*walk, timeout=_SECONDS).code == 0

    def fetch(self, remote: Remote, commit: str) -> bool:
        """Fetch a commit and the tags in its history. Return False if the remote says it has none.

        Raises DeckError if there is no clear answer, and OSError.
        """
        self.path.parent.mkdir(exist_ok=True)
        with file_lock(f"{self.path}.lock"):
            self.discard_if_damaged("--connectivity-only")
            self._create("sha256" if len(commit) == 64 else "sha1")
            result = self._fetch(remote, f"+{commit}:refs/fetched/{commit}")
            if by_name := _ONLY_BY_NAME in result.err and remote.path is None:
                result = self._fetch(
                    remote, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"
                )
            if self.has(commit):
                return True
        if _NO_SUCH_COMMIT.search(result.err) or (by_name and result.code == 0):
            return False
        cause = result.complaint[:300].rstrip(". ") or "it is not a commit"
        raise error("unreachable", remote.address, f"git said: {cause}.")

    def tags_of(self, commit: str) -> dict[str, str]:
        """Return the tags in a commit's history, by full name. Raises DeckError."""
        options = (f"--merged={commit}", "--format=%(refname) %(objectname)", "refs/tags")
        lines = self.git("for-each-ref", *options, timeout=_SECONDS).text.split("\n")
        return {ref: name for ref, _, name in (line.partition(" ") for line in lines if line)}

    def discard_if_damaged(self, *options: str) -> None:
        """Remove the store if `git fsck` fails. All of it can be fetched again."""
        check = ("fsck", "--no-dangling", *options)
        if self.path.is_dir() and self.git.attempt(*check, timeout=_SECONDS).code != 0:
            shutil.rmtree(self.path, ignore_errors=True)

    def _fetch(self, remote: Remote, *refspecs: str) -> CommandResult:
        options = ("--quiet", "--no-write-fetch-head", "--no-recurse-submodules")
        source = (*remote.program("upload-pack"), "--", remote.address)
        git = Git(self.path, remote.env())
        return git.attempt("fetch", *options, *source, *refspecs, timeout=_SECONDS)

    def _create(self, object_format: str) -> None:
        if not self.path.is_dir():
            draft = f"{self.path}.new"
            options = ("--quiet", "--bare", "--template=", f"--object-format={object_format}")
            Git(None)("init", *options, "--initial-branch=unborn", draft)
            os.rename(draft, self.path)
