"""Fetches the submodules and Git LFS objects of a tree, for a verifier that has no credentials.

A branch's `.gitmodules` and `.lfsconfig` are the agent's word, and a gate's log shows the agent
whatever is checked out. So the user's credentials and local paths serve only the addresses that an
approved commit names. Any other address is read as a stranger would read it, or not at all.
"""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from deck.forge.lfs import download_objects, take_objects
from deck.forge.missing_commits import MissingCommit, record_missing
from deck.forge.protocol import ForgeSnapshot
from deck.gates.content import Submodule, TreeContent
from deck.git import lfs
from deck.git.command import Git
from deck.git.gitmodules import SubmoduleEntry, TreeListing, host_of, read_entries, resolve_url
from deck.git.mirror import Mirror
from deck.git.public_remote import public_remote
from deck.git.remote import Remote
from deck.git.submodule_store import SubmoduleStore
from deck.model.diagnostics import DeckError, Diagnostic, error
from deck.model.text import listed
from deck.storage import files

_MAX_SUBMODULES = 1000  # in one tree, with the nested ones
_MAX_DEPTH = 10
_NAME_IT_FIRST = (
    "first merge a change that only adds its entry to .gitmodules, "
    "and acknowledge any alarm on the target."
)


class _Revision(NamedTuple):
    """A tree or commit of the project, or of one of its submodules."""

    git: Git
    address: str
    treeish: str
    paths: tuple[str, ...] = ()  # of the submodules that lead to it, outermost first

    def full_path(self, path: str) -> str:
        return "/".join([*self.paths, path])


class _CommitNotFoundError(DeckError):
    def __init__(self, missing: MissingCommit) -> None:
        super().__init__(Diagnostic("submodule_missing", missing.path, missing.message))
        self.missing = missing


@dataclass
class ContentFetcher:
    """Brings the content of a project's trees into the mirror. Stored content needs no network."""

    mirror: Mirror
    forge: Remote
    workspace: Path | None  # its git directory, if that is on this machine
    approved_commits: Callable[[], Sequence[str]]  # the target's comes first
    _plain_trees: set[str] = field(default_factory=set, init=False)  # those with no such content

    def fetch(self, tree: str, related: Sequence[str] = ()) -> TreeContent:
        """Fetch and list a tree's submodules and LFS files. Raises DeckError.

        A comparison tree mixes the base with the candidate, so its submodules may also come from
        the URLs that those `related` trees give for the same paths.
        """
        if tree in self._plain_trees:
            return TreeContent()
        top = _Revision(self.mirror.git, self.forge.address, tree)
        missing = None
        try:
            try:
                content = self._content(top, related, iter(range(_MAX_SUBMODULES, -1, -1)))
            except _CommitNotFoundError as cause:
                missing = cause.missing
                raise
            finally:
                if not related:
                    record_missing(self.mirror.path, tree, missing)
        except OSError as cause:
            raise files.explain(cause, self.mirror.path, writing=True) from None
        if content == TreeContent() and not related:
            self._plain_trees.add(tree)
        return content

    def _content(self, at: _Revision, related: Sequence[str], left: Iterator[int]) -> TreeContent:
        listing = TreeListing(at.git, at.treeish)
        gitlinks = listing.gitlinks()
        tables = [read_entries(at.git, each) for each in (at.treeish, *related) if gitlinks]
        submodules = []
        for path, commit in gitlinks.items():
            entries = list(dict.fromkeys(table[path] for table in tables if path in table))
            if not entries or entries[0].skipped:
                continue  # A clone has an empty folder there too.
            if not next(left) or len(at.paths) == _MAX_DEPTH:
                message = (
                    f"It has more than {_MAX_SUBMODULES:,} submodules, or nests them more than "
                    f"{_MAX_DEPTH} deep."
                )
                advice = "Set `update = none` in .gitmodules for those that the gates do not need."
                raise error("too_big", at.full_path(path), message, advice)
            entry, address = self._fetch_from_any(at, path, commit, entries)
            inner = _Revision(self._store(address).git, address, commit, (*at.paths, path))
            content = self._content(inner, (), left)
            submodules.append(Submodule(path, entry.name, entry.url, address, commit, content))
        pointers = lfs.checkout_pointers(at.git, at.treeish, listing)
        self._fetch_lfs(at, pointers)
        return TreeContent(tuple(submodules), tuple(pointers))

    def _fetch_from_any(
        self, at: _Revision, path: str, commit: str, entries: Sequence[SubmoduleEntry]
    ) -> tuple[SubmoduleEntry, str]:
        """Fetch a commit, and return the first entry that has it, with its address."""
        failures = []
        for entry in entries:
            try:
                return entry, self._fetch_commit(at, path, commit, entry)
            except DeckError as cause:
                failures.append(cause)
        raise failures[0]

    def _fetch_commit(self, at: _Revision, path: str, commit: str, entry: SubmoduleEntry) -> str:
        """Store a submodule's commit, and return its address. Raises DeckError or OSError."""
        name, url = at.full_path(path), entry.shown_url
        lead = f"The submodule {name} could not be fetched from {url}."
        if (address := self._address(entry, at.address)) is None:
            advice = "Give it a relative URL, a full path, or an https or ssh address."
            raise error("unreachable", name, f"{lead} deck cannot use that URL.", advice)
        if (store := self._store(address)).has(commit):
            return address
        remote: Remote | None
        if any(each.address == address for each in self._approved_submodules()):
            remote = self._remote(address)
            advice = "Check that `git ls-remote` reaches it without asking for anything."
        elif remote := public_remote(address, self.forge.address):
            lead += " The target does not name that URL, so deck used no credentials or redirects."
            advice = f"Check the URL. If the repository is private, {_NAME_IT_FIRST}"
        else:
            why = "The target does not name that URL, and it is not a public https address."
            raise error("unreachable", name, f"{lead} {why}", f"Use one, or {_NAME_IT_FIRST}")
        try:
            found = store.fetch(remote, commit)
        except DeckError as cause:
            if cause.diagnostic.code == "disk_full":
                raise
            raise error("unreachable", name, f"{lead} {cause.diagnostic.message}", advice) from None
        if not found:
            raise _CommitNotFoundError(MissingCommit((*at.paths, path)[0], name, commit, url))
        return address

    def _fetch_lfs(self, at: _Revision, pointers: Sequence[lfs.Pointer]) -> None:
        # A merge uploads the project's own objects from the workspace, but not a submodule's.
        workspace = None if at.paths else self.workspace
        if not (absent := take_objects(workspace, self.mirror.path, pointers)):
            return
        absent = [replace(each, path=at.full_path(each.path)) for each in absent]
        approved = self._approved_submodules() if at.paths else self._approved_roots()
        source = next((each for each in approved if each.address == at.address), None)
        if at.paths and source is None:
            # An LFS server can send its client to any address.
            names = listed([each.path for each in absent])
            message = (
                f"The Git LFS content of {names} was not fetched, since the target does not name "
                "that submodule's URL."
            )
            raise error("lfs_server", at.paths[0], message, f"To allow it, {_NAME_IT_FIRST}")
        settings = {}
        if source and (not at.paths or self._try_fetch(source)):
            settings = lfs.server_settings(source.git, source.treeish)
        download_objects(self._remote(at.address), settings, self.mirror.path, absent)

    def _approved_roots(self) -> list[_Revision]:
        return [_Revision(self.mirror.git, self.forge.address, c) for c in self.approved_commits()]

    def _approved_submodules(self) -> Iterator[_Revision]:
        """Yield the submodules that approved commits name. `treeish` is empty with no gitlink.

        The outer ones come first, and one is fetched only to look at those inside it.
        """
        queue, seen = deque(self._approved_roots()), set()
        while queue:
            at = queue.popleft()
            if at.paths and not self._try_fetch(at):
                continue
            entries = read_entries(at.git, at.treeish)
            gitlinks = TreeListing(at.git, at.treeish).gitlinks() if entries else {}
            for path, entry in entries.items():
                address, commit = self._address(entry, at.address), gitlinks.get(path, "")
                if address and (address, commit) not in seen:
                    seen.add((address, commit))
                    inner = _Revision(self._store(address).git, address, commit, (*at.paths, path))
                    yield inner
                    if not entry.skipped:
                        queue.append(inner)

    def _try_fetch(self, approved: _Revision) -> bool:
        """Store an approved submodule's commit, and return whether that worked."""
        store, commit = self._store(approved.address), approved.treeish
        with contextlib.suppress(DeckError):  # Then nothing that it names is trusted.
            remote = self._remote(approved.address)
            return bool(commit) and (store.has(commit) or store.fetch(remote, commit))
        return False

    def _address(self, entry: SubmoduleEntry, parent: str) -> str | None:
        url = entry.url
        if self.forge.program("upload-pack") and url.startswith(("/", "file:///")):
            # The forge is a folder on the workspace's host, so other paths are there too.
            url = host_of(self.forge.address) + url.removeprefix("file://")
        return resolve_url(url, parent)

    def _remote(self, address: str) -> Remote:
        """Return a remote with the user's credentials, and the forge's token or link if it fits."""
        beside_forge = host_of(address) == host_of(self.forge.address)
        return replace(self.forge, address=address) if beside_forge else Remote(address)

    def _store(self, address: str) -> SubmoduleStore:
        return SubmoduleStore.of(self.mirror.path, address)


def approved_commits(mirror: Mirror, forge: ForgeSnapshot) -> list[str]:
    """Return each protected branch's newest commit from before any open alarm. Raises DeckError."""
    commits = []
    for branch in forge.policy.protected:
        tip = forge.listing.tip(branch)
        alarms = [a for a in forge.alarms if a.branch == branch and a.code != "forge_changed"]
        if not (tip and mirror.has(tip)):
            continue
        history = mirror.first_parents(tip) if alarms else [tip]
        positions = {commit: index for index, commit in enumerate(history)}
        # The subject of a rewrite is not in the history, which leaves nothing to trust.
        oldest = max((positions.get(each.subject, len(history)) for each in alarms), default=-1)
        commits += history[oldest + 1 : oldest + 2]
    return commits
