"""Stores the folders that a run on an approved commit left, and lends them to later runs.

A candidate only ever gets an overlay or a copy, so nothing that it writes is kept.
"""

import contextlib
import fcntl
import filecmp
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from deck.gates.cache_rules import Difference, Layer, file_group, usable_layers
from deck.gates.job import Job
from deck.gates.layers import MARKER, Layers
from deck.gates.mounts import real, within
from deck.gates.scratch import discard, remove_folder, warm_root
from deck.git.command import Git
from deck.model.changes import ABSENT, SUBMODULE
from deck.model.diagnostics import DeckError
from deck.model.digests import digest
from deck.model.file_roles import is_configuration
from deck.model.policy import Command
from deck.storage import files

PACKAGES = "cache"  # beside the checkout: where setup's package managers keep their downloads
_RECORD = "record.json"
_LIST_SUFFIXES = (".txt", ".in", ".pip")
_DAY = 86_400
_UNUSED_SECONDS = 14 * _DAY
_RETRY_SECONDS = 3600
# After the base moves, filling again takes at most a tenth of the time.
_REST_FACTOR = 10


class _CacheRecord(BaseModel):
    """What one stored cache contains."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    base: str
    started_at: int  # also the modification time of every source file that the build saw
    finished_at: float
    folders: dict[Layer, list[str]]  # below the scratch folder, such as checkout/.venv
    inputs: list[str]  # the files that setup reads, besides the usual manifests
    copied: dict[Layer, list[str]]  # see `usable_layers`


@dataclass(frozen=True)
class WarmCache:
    """The cache for one project, target branch, policy and set of toolchains."""

    job: Job
    setting: object  # whatever else a cached folder depends on, such as the toolchains

    @contextlib.contextmanager
    def borrow(self) -> Iterator["BorrowedCache | None"]:
        """Yield the newest stored cache, if there is one. It is not removed while it is in use."""
        with contextlib.ExitStack() as stack:
            borrowed = None
            with contextlib.suppress(OSError, ValueError):  # The gates run without a cache.
                folder = max(warm_root().resolve().glob(f"{self._key}.*.cache"))
                stack.enter_context(_locked(folder, fcntl.LOCK_SH))
                record = _CacheRecord.model_validate_json((folder / _RECORD).read_bytes())
                os.utime(folder)
                borrowed = BorrowedCache(self.job, folder, record)
            yield borrowed

    def claim_fill(self) -> bool:
        """Whether the base should now run to fill the cache. It is true for only one caller."""
        with self.borrow() as stored:
            if stored and not stored.is_outdated():
                return False
        try:
            warm_root().mkdir(mode=0o700, exist_ok=True)
            self._fill_claim.touch(exist_ok=False)
        except OSError:  # Another verifier has claimed it, or nothing could be stored.
            return False
        return True

    def release_fill(self) -> None:
        """Let another verifier fill the cache, since this one was stopped."""
        self._fill_claim.unlink(missing_ok=True)

    @property
    def _fill_claim(self) -> Path:
        # One file for each hour, so that a base whose setup fails is not tried over and over.
        return warm_root() / f"{self._key}.{self.job.base}.{int(time.time()) // _RETRY_SECONDS}"

    def store(self, layers: Layers, started_at: int) -> None:
        """Move the cached folders out of a finished run on the base. Raises DeckError, OSError."""
        tracked = _tracked_files(self.job, self.job.base)
        live, draft = layers.live, layers.scratch / "draft"
        folders: dict[Layer, list[str]] = defaultdict(list)
        copied: dict[Layer, set[str]] = defaultdict(set)
        by_name: dict[str, list[str]] = defaultdict(list)
        for path in tracked:
            by_name[os.path.basename(path)].append(path)

        def scan(layer: Layer, folder: Path) -> None:
            for file in _files_in(folder):
                _clamp_time(file)
                originals = by_name.get(file.name, ())
                same = (each for each in originals if _is_copy(file, layers.checkout / each))
                copied[layer].update(map(file_group, same))

        chosen = {
            n: _layer_of(live, n) for n in _cached_folders(live, self.job.policy.cache, tracked)
        }
        if "environments" in chosen.values() and layers.setup_home.is_dir():
            # An environment may need what its installer put in the home, such as its Python.
            (draft / "environments").mkdir(parents=True)
            scanned = layers.setup_home.rename(draft / "environments/home")
            for twice in (draft / "environments" / name for name in chosen):
                if real(twice) == twice:
                    remove_folder(twice)
            scan("environments", scanned)
        for name, layer in chosen.items():
            folders[layer].append(name)
            if name != PACKAGES:
                scan(layer, live / name)
            (draft / layer / name).parent.mkdir(parents=True, exist_ok=True)
            (live / name).rename(draft / layer / name)
            (draft / layer / MARKER).touch()
        record = _CacheRecord(
            base=self.job.base,
            started_at=started_at,
            finished_at=time.time(),
            folders=folders,
            inputs=_dependency_lists(layers.checkout, tracked, self.job.policy.setup),
            copied={layer: sorted(groups) for layer, groups in copied.items()},
        )
        draft.mkdir(exist_ok=True)
        (draft / _RECORD).write_text(record.model_dump_json())
        newest = draft.rename(warm_root() / f"{self._key}.{time.time_ns()}.cache")
        for other in warm_root().iterdir():
            if other != newest and (other.name.startswith(self._key) or _is_unused(other)):
                remove_if_idle(other)

    @property
    def _key(self) -> str:
        job, policy = self.job, self.job.policy
        commands = policy.model_dump(include={"setup", "cache"}, exclude_defaults=True)
        return digest([str(job.mirror), job.forge, job.target, commands, self.setting])[:24]


class BorrowedCache(NamedTuple):
    """One stored cache, locked for reading."""

    job: Job
    folder: Path
    record: _CacheRecord

    def layers_for(self, tree: str, live: Path) -> list[Path]:
        """Return the folders to add to a new checkout of `tree`, and date its files to match.

        Raises DeckError or OSError.
        """
        if (difference := self._difference(tree)) is None:
            return self.downloads(live)
        usable = usable_layers(difference, self.record.inputs, self.record.copied)
        layers = [layer for layer in usable if self._fits(layer, live)]
        if "builds" in layers:
            # Build tools compare times. An edit must be newer than every output, whatever the
            # clock says, and an unchanged file must have the time that the cached build saw.
            edited_at = max(time.time(), self.record.finished_at + 1)
            date_files(live / "checkout", self.record.started_at, difference.changed, edited_at)
        return [self.folder / layer for layer in layers]

    def downloads(self, live: Path) -> list[Path]:
        """Return the folder of downloads alone, unless it has a copy of the project's files."""
        usable = self._fits("downloads", live) and not self.record.copied.get("downloads")
        return [self.folder / "downloads"] if usable else []

    def is_outdated(self) -> bool:
        """Whether filling the cache again on the job's base is worth the time."""
        record = self.record
        age = time.time() - record.finished_at
        if not 0 <= age < _DAY:
            return True
        if record.base == self.job.base:
            return False
        difference = self._difference(self.job.base)
        if difference is None or difference.changes_dependencies(self.record.inputs):
            return True
        has_project = "builds" in record.folders or any(record.copied.values())
        return has_project and age > _REST_FACTOR * (record.finished_at - record.started_at)

    def _difference(self, treeish: str) -> Difference | None:
        """Compare a tree with the cache's. None if the mirror no longer has that commit."""
        options = ("-r", "-z", "--raw", "--no-renames", "--end-of-options")
        result = Git(self.job.mirror).attempt("diff-tree", *options, self.record.base, treeish)
        if result.code != 0:
            return None
        fields = result.text.split("\0")[:-1]
        pairs = zip(fields[::2], fields[1::2], strict=True)
        modes = {path: record[1:].split()[:2] for record, path in pairs}
        return Difference(
            changed=frozenset(modes),
            deleted=frozenset(path for path, (_, new) in modes.items() if new == ABSENT),
            submodule_moved=any(SUBMODULE in pair for pair in modes.values()),
        )

    def _fits(self, layer: Layer, live: Path) -> bool:
        """Whether the layer is stored, and the tree has no file or link in its way."""
        paths = [live / name for name in self.record.folders.get(layer, ())]
        return (self.folder / layer / MARKER).exists() and all(
            not os.path.lexists(path)
            and real(path) == path
            and not any(map(os.path.isfile, path.parents))
            for path in paths
        )


def date_files(
    checkout: Path, moment: int, edited: frozenset[str] = frozenset(), edited_at: float = 0
) -> None:
    """Set the modification time of a new checkout's files. Raises DeckError or OSError."""
    git = Git(None, cwd=checkout)
    for path in filter(None, git("ls-files", "-z").text.split("\0")):
        when = edited_at if path in edited else moment
        os.utime(os.path.join(checkout, path), (when, when), follow_symlinks=False)
    git.attempt("update-index", "-q", "--refresh", timeout=1800)


def remove_if_idle(entry: Path) -> bool:
    """Discard a stored cache unless a gate is using it, and return whether it was discarded."""
    try:
        with _locked(entry, fcntl.LOCK_EX):
            discard(entry)
    except OSError:  # It is in use, or gone already.
        return False
    return True


@contextlib.contextmanager
def _locked(entry: Path, mode: int) -> Iterator[None]:
    descriptor = os.open(entry, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def _is_unused(entry: Path) -> bool:
    return time.time() - entry.lstat().st_mtime > _UNUSED_SECONDS


def _tracked_files(job: Job, commit: str) -> list[str]:
    listing = Git(job.mirror)("ls-tree", "-r", "-z", "--name-only", commit)
    return listing.text.split("\0")[:-1]


def _dependency_lists(checkout: Path, tracked: Sequence[str], setup: Command | None) -> list[str]:
    """List the files that `setup` names, and the lists of requirements that those lead to."""
    words = {w.strip("'\";()").removeprefix("./") for w in setup.run.split()} if setup else set()
    found = [path for path in tracked if path in words]
    unread = [*found, *filter(is_configuration, tracked)]
    lists = {path for path in tracked if path.endswith(_LIST_SUFFIXES)} - {*unread}
    while unread and lists:
        with contextlib.suppress(DeckError):  # A link, or too large to be a manifest.
            text = files.read(checkout, *unread.pop().split("/"), limit=1 << 20) or b""
            names = set(re.findall(r"[\w.-]+", text.decode(errors="replace")))
            named = {path for path in lists if os.path.basename(path) in names}
            lists -= named
            found += named
            unread += named
    return found


def _cached_folders(live: Path, patterns: Sequence[str], tracked: Sequence[str]) -> list[str]:
    """List the real folders that the patterns match, outermost only, and none that git tracks."""
    places = [f"home/{p[2:]}" if p.startswith("~/") else f"checkout/{p}" for p in patterns]
    matches = {match for place in (PACKAGES, *places) for match in live.glob(place)}
    skipped = {live / "checkout" / each for path in tracked for each in Path(path).parents}
    skipped |= {live / "checkout" / path for path in tracked}  # A submodule is a folder.
    chosen: set[Path] = set()
    git_dir = live / "checkout/.git"
    for folder in sorted(matches - skipped):
        is_plain = folder.is_dir() and real(folder) == folder
        if is_plain and chosen.isdisjoint(folder.parents) and not within(folder, [git_dir]):
            chosen.add(folder)
    return sorted(str(folder.relative_to(live)) for folder in chosen)


def _layer_of(live: Path, name: str) -> Layer:
    folder = live / name
    is_virtualenv = any(any(folder.glob(f"{each}pyvenv.cfg")) for each in ("", "*/", "*/*/*/"))
    if name != PACKAGES and (is_virtualenv or folder.name == "node_modules"):
        return "environments"
    return "builds" if name.startswith("checkout/") else "downloads"


def _files_in(folder: Path) -> Iterator[Path]:
    for parent, _, names in os.walk(folder):
        yield from (Path(parent, name) for name in names)


def _clamp_time(file: Path) -> None:
    """An output that is dated in the future would look newer than any edit."""
    if file.lstat().st_mtime > time.time():
        os.utime(file, follow_symlinks=False)


def _is_copy(file: Path, original: Path) -> bool:
    if file.is_symlink() or not (file.is_file() and original.is_file()):
        return False
    return file.stat().st_size > 0 and filecmp.cmp(file, original, shallow=False)
