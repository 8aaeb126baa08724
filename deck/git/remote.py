"""A repository that deck reads from or pushes to, named by a path or an address."""

import fnmatch
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from deck.git.command import Git, network_env, scrubbed_env
from deck.model.diagnostics import error
from deck.model.hosts import LOGIN, NO_FORWARDING

HEADS = "refs/heads/"
LISTED_REFS = ("HEAD", f"{HEADS}*", "refs/deck/*")
# ssh may put a user or a host into a ProxyCommand, so neither may contain shell syntax.
_URL = re.compile(rf"((https?|git)://(?!-)[^\s/]+|ssh://{LOGIN}(:\d*)?)(/[^\x00-\x1f\x7f]*)?")
_SCP = re.compile(rf"{LOGIN}:(?![-:]|//)[^\x00-\x1f]+")
# A line of `ls-remote`, or of `upload-pack`, which puts a length before it and options after it.
_REF_LINE = re.compile(r"^(?:[0-9a-f]{4})?([0-9a-f]{40}|[0-9a-f]{64})[\t ]([^\0\n]+)", re.MULTILINE)
_DEFAULT_BRANCH = re.compile(rf"(?:ref: |.*\0.*\bsymref=HEAD:){HEADS}([^\t\n ]+)(?:\tHEAD\n| )")


class RefListing(NamedTuple):
    """A remote's refs and default branch at one moment."""

    refs: dict[str, str]  # full name -> object
    default_branch: str | None = None

    def tip(self, branch: str) -> str | None:
        return self.refs.get(HEADS + branch)


@dataclass(frozen=True)
class Remote:
    """The address of a repository, and the environment that git needs to reach it."""

    address: str  # an absolute path or a URL, so never an option; has no password

    @property
    def path(self) -> Path | None:
        return Path(self.address) if self.address.startswith("/") else None

    @property
    def is_ssh(self) -> bool:
        return self.address.startswith("ssh://") or bool(_SCP.fullmatch(self.address))

    def program(self, service: str) -> tuple[str, ...]:
        """Return git's options for starting `upload-pack` or `receive-pack` on the remote."""
        return ()

    def env(self) -> dict[str, str]:
        """Return the environment for reading. It keeps the user's config for `safe.directory`."""
        if self.is_ssh:
            # An agent can name any host as origin, its own included.
            command = f"{_users_ssh()} {shlex.join(NO_FORWARDING)}"
            return {**network_env(), "GIT_SSH_COMMAND": command}
        if self.path is None:
            return network_env()
        return {name: value for name, value in scrubbed_env().items() if "GIT_CONFIG" not in name}

    def list_refs(self, timeout: float = 30, also: tuple[str, ...] = ()) -> RefListing:
        """List branches, deck's own refs, and refs that match `also`. Raises DeckError."""
        patterns = (*LISTED_REFS, *also)
        if self.path and os.path.isdir(self.path):  # `ls-remote` would start this, from a shell.
            command = ["upload-pack", "--advertise-refs", "--", self.address]
        else:
            command = ["ls-remote", "--symref", *self.program("upload-pack"), "--", self.address]
        result = Git(None, self.env()).attempt(*command, timeout=timeout)
        if result.code != 0:
            advice = "Check that `git ls-remote` reaches it without asking for anything."
            message = f"It cannot be read: {result.complaint.removesuffix('.')}."
            raise error("unreachable", self.address, message, advice)
        return _parse_refs(result.text, patterns)

    def stamp(self) -> object:
        """Return a value that changes with a local repository's refs or config. None if remote."""
        if self.path is None:
            return None
        paths = [self.path / name for name in ("config", "packed-refs", "reftable")]
        for top in ("refs/heads", "refs/deck"):
            for folder, _, names in os.walk(self.path / top):
                paths += [Path(folder, name) for name in names]
        return [(path, _identity(path)) for path in paths]


def parse_remote(url: str, relative_to: Path, name: str = "origin") -> Remote:
    """Parse a remote's URL. An agent can write it, so only paths and known transports pass."""
    url = re.sub(r"^(git\+ssh|ssh\+git)://", "ssh://", url)
    url = re.sub(r"^(https?://)[^/]*@", r"\1", url)
    if _URL.fullmatch(url) or (_SCP.fullmatch(url) and not url.startswith("file:")):
        return Remote(url)
    if url.startswith("file://"):
        url = unquote(url.removeprefix("file://").removeprefix("localhost"))
    elif ":" in url.partition("/")[0]:
        url = ""
    if not url or re.search(r"[\x00-\x1f\x7f]", url):
        advice = f"Set {name} to a path, or to an ssh or https address."
        raise error("bad_origin", relative_to, f"deck cannot use the remote {name}.", advice)
    path = (relative_to / os.path.expanduser(url)).resolve()
    guesses = (path / ".git", path, Path(f"{path}.git"))  # git's own order
    return Remote(str(next((each for each in guesses if os.path.isfile(each / "HEAD")), path)))


def _parse_refs(text: str, patterns: Sequence[str]) -> RefListing:
    """Return the refs in git's listing that match any of the glob `patterns`."""
    wanted = re.compile("|".join(map(fnmatch.translate, patterns)))
    refs = {ref: name for name, ref in _REF_LINE.findall(text) if wanted.match(ref)}
    default = _DEFAULT_BRANCH.match(text)
    return RefListing(refs, default[1] if default else None)


def _users_ssh() -> str:
    """Return the ssh command that git would use."""
    if command := os.environ.get("GIT_SSH_COMMAND"):
        return command
    configured = Git(None, network_env()).attempt("config", "--get", "core.sshCommand", timeout=10)
    return configured.text or shlex.quote(os.environ.get("GIT_SSH") or "ssh")


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.lstat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns
