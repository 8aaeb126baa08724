"""Chooses which of a workspace's remotes is the forge."""

import contextlib
import os
import shlex
from typing import NamedTuple

from deck.git.command import Git
from deck.git.remote import HEADS, Remote, parse_remote
from deck.lock.rules import POLICY_PATH, read_rules
from deck.model.diagnostics import DeckError, error
from deck.model.text import listed
from deck.storage import files
from deck.storage.paths import WorkspaceDirs

ORIGIN = "origin"
USUAL_ROOTS = ("main", "master", "trunk")


class ForgeRemote(NamedTuple):
    """The forge according to a workspace's git config. A user's pin overrides it."""

    name: str | None  # None where there is no remote, so the repository is its own forge
    remote: Remote

    @property
    def ref_prefix(self) -> str:
        """Where the workspace keeps its copy of the forge's branches."""
        return f"refs/remotes/{self.name}/" if self.name else HEADS


def forge_remote(dirs: WorkspaceDirs) -> ForgeRemote:
    """Return `origin`, else the default branch's remote, else the only one. Raises DeckError."""
    urls, tracked = _read_config(dirs)
    if not urls:
        return ForgeRemote(None, Remote(str(dirs.common_dir)))
    name: str | None
    if ORIGIN in urls:
        name = ORIGIN
    elif len(urls) == 1:
        [name] = urls
    else:
        branch = _default_branch(dirs)
        if (name := tracked.get(branch or "")) not in urls:
            raise _ambiguous(dirs, sorted(urls), branch)
    # git resolves a relative path from where it runs. The first guess is what earlier pins have.
    common = dirs.common_dir
    folders = (common.parent if common.name == ".git" else common, dirs.top, dirs.root)
    guesses = [parse_remote(urls[name], folder, name) for folder in dict.fromkeys(folders)]
    found = (each for each in guesses if each.path and os.path.isfile(each.path / "HEAD"))
    return ForgeRemote(name, next(found, guesses[0]))


def tracking_prefix(dirs: WorkspaceDirs) -> str:
    """Return the ref prefix of the forge's branches, or `origin`'s if no remote can be chosen."""
    try:
        return forge_remote(dirs).ref_prefix
    except DeckError:
        return f"refs/remotes/{ORIGIN}/"


def remote_names(dirs: WorkspaceDirs) -> tuple[str, ...]:
    """Return the names of the workspace's remotes, or none if its config cannot be read."""
    with contextlib.suppress(DeckError):  # The names only go into advice.
        return tuple(sorted(_read_config(dirs)[0]))
    return ()


def _read_config(dirs: WorkspaceDirs) -> tuple[dict[str, str], dict[str, str]]:
    """Return each remote's first URL, and the remote that each branch tracks."""
    config = str(dirs.common_dir / "config")
    options = ("--file", config, "--no-includes", "-z", "--get-regexp")
    keys = r"^(remote\..+\.url|branch\..+\.remote)$"
    found = Git(None).attempt("config", *options, keys, timeout=10)
    if found.code not in (0, 1):
        raise error("unreadable", config, f"It cannot be read: {found.complaint}.", "Fix it.")
    urls: dict[str, str] = {}
    tracked: dict[str, str] = {}
    for entry in filter(None, found.text.split("\0")):
        key, _, value = entry.partition("\n")
        section, _, name = key.rpartition(".")[0].partition(".")
        if section == "remote":
            urls.setdefault(name, value)
        else:
            tracked[name] = value
    return urls, tracked


def _default_branch(dirs: WorkspaceDirs) -> str | None:
    """Guess the root branch. HEAD is not used, since a feature branch may track a fork."""
    format_ = "--format=%(refname) %(symref)"
    git = Git(dirs.common_dir)
    lines = git("for-each-ref", format_, HEADS, "refs/remotes/*/HEAD", timeout=10).text.split("\n")
    refs = dict(line.split(" ", 1) for line in lines if line)
    branches = [ref.removeprefix(HEADS) for ref in refs if ref.startswith(HEADS)]
    remote_heads = [
        target.removeprefix(ref.removesuffix("HEAD"))
        for ref, target in refs.items()
        if not ref.startswith(HEADS)
    ]
    with contextlib.suppress(DeckError, ValueError):  # The working tree's policy is only a hint.
        return read_rules(files.read(dirs.root, *POLICY_PATH.split("/")) or b"").protected[0]
    likely = (*remote_heads, *USUAL_ROOTS, *(branches if len(branches) == 1 else ()))
    return next((name for name in likely if name in branches), None)


def _ambiguous(dirs: WorkspaceDirs, names: list[str], branch: str | None) -> DeckError:
    message = (
        f"deck cannot tell which remote is the forge: {listed(names, 10)}. None is called origin, "
        f"and {branch or 'the default branch'} tracks none of them."
    )
    advice = "Choose one with `git remote rename NAME origin`."
    if branch:
        setting = shlex.quote(f"branch.{branch}.remote")
        advice = f"Choose one with `git config {setting} NAME`, or rename it to origin."
    return error("ambiguous_remote", dirs.root, message, advice)
