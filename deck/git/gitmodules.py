"""Reads a tree's submodules, and resolves their URLs as git does. It fetches nothing."""

import os
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from deck.git.command import Git, excerpt
from deck.git.remote import parse_remote
from deck.model.diagnostics import DeckError, error

GITMODULES = ".gitmodules"
_MAX_LISTING = 256 << 20  # A few small trees can name a billion files.
_GITLINK = re.compile(rb"\x00160000 commit (\w+)\t([^\0]+)")
_HOST = re.compile(r"\w+://[^/]+|[^/]+?:(?!//)")


class SubmoduleEntry(NamedTuple):
    """One section of `.gitmodules`."""

    name: str
    url: str  # as written
    skipped: bool  # `update = none`, so git does not check it out

    @property
    def shown_url(self) -> str:
        """The URL without any password."""
        return re.sub(r"^(https?://)[^/]*@", r"\1", self.url)[:200]


class TreeListing:
    """Every entry of a tree, parsed only on demand, since most trees have nothing of interest."""

    def __init__(self, git: Git, treeish: str) -> None:
        """Raises DeckError."""
        result = excerpt(git, "ls-tree", "-r", "-z", treeish, limit=_MAX_LISTING, seconds=120)
        if result.code != 0:
            cause = "is too large to list" if result.code is None else "cannot be read"
            raise error("git_failed", git.git_dir, f"The tree of {treeish[:7]} {cause}.")
        self._data = b"\0" + result.out

    def gitlinks(self) -> dict[str, str]:
        """Return the recorded commit of each submodule, by path."""
        return {os.fsdecode(path): commit.decode() for commit, path in _GITLINK.findall(self._data)}

    def files(self, ending: str = "") -> dict[str, str]:
        """Return the blob of each regular file whose path has this ending, by path."""
        suffix = os.fsencode(ending)
        if suffix + b"\0" not in self._data:
            return {}
        entries = self._data.split(b"\0")
        wanted = (e.partition(b"\t") for e in entries if e.endswith(suffix) and e[:3] == b"100")
        return {os.fsdecode(path): head.split()[2].decode() for head, _, path in wanted}


def read_entries(git: Git, treeish: str) -> dict[str, SubmoduleEntry]:
    """Return the entries of a tree's `.gitmodules` that git would use, by path."""
    listing = git.attempt("config", "--no-includes", f"--blob={treeish}:{GITMODULES}", "-z", "-l")
    sections: dict[str, dict[str, str]] = defaultdict(dict)
    for line in listing.text.split("\0") if listing.code == 0 else ():
        if match := re.fullmatch(r"submodule\.([^\n]+)\.(path|url|update)\n(.*)", line, re.DOTALL):
            sections[match[1]][match[2]] = match[3]
    return {
        keys["path"]: SubmoduleEntry(name, keys["url"], keys.get("update") == "none")
        for name, keys in sections.items()
        if keys.get("path") and keys.get("url") and ".." not in re.split(r"[/\\]", name)
    }


def host_of(address: str) -> str:
    """Return the part of an address before its path, such as `git@host:`. Empty for a path."""
    match = _HOST.match(address)
    return match[0] if match else ""


def resolve_url(url: str, parent: str) -> str | None:
    """Return the address that a submodule's URL names, or None if deck cannot use it.

    `parent` is the address of the repository that contains the submodule.
    """
    if url.startswith(("./", "../")):
        host = host_of(parent)
        parts = parent.removeprefix(host).rstrip("/").removesuffix("/.git").split("/")
        while url.startswith(("./", "../")):
            step, _, url = url.partition("/")
            if step == ".." and (not parts or not parts.pop()):
                return None  # It climbs above the host.
        url = host + "/".join([*parts, url])
    if not (host_of(url) or url.startswith(("/", "file://"))):
        return None
    try:
        return parse_remote(url.rstrip("/"), Path("/")).address
    except (DeckError, OSError, RuntimeError):  # The last two come from a path that is unusable.
        return None
