"""Finds this user's state for a workspace that was moved or copied.

Agents can write the whole workspace, so no id is stored in it. It is recognised by what the user's
own state says about it: its commits, its forge and its runs. A wrong match raises an alarm and a
missed one could hide an alarm, so an uncertain case counts as a match.
"""

import contextlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from deck.forge.pins import Pin, load_pin, pin_file, pin_lock, save_pin
from deck.forge.remote_choice import forge_remote
from deck.git.command import Git
from deck.git.mirror import Mirror, is_hash
from deck.git.mirror_store import FETCHED
from deck.git.remote import HEADS
from deck.model.diagnostics import DeckError
from deck.runs.notes import run_subject
from deck.storage import files
from deck.storage.file_locks import file_lock
from deck.storage.paths import RUNS, WorkspaceDirs, state_dir, workspace_at
from deck.storage.user_state import (
    LOCATIONS,
    Location,
    StateFile,
    key_at,
    read_locations,
    stored_records,
    workspaces_with_keys,
    write_locations,
)

_MAX_RUNS = 50  # the newest ones, which are enough to recognise a workspace


class KnownWorkspace(NamedTuple):
    """A workspace for which this user has state."""

    key: str
    location: Location
    pin: Pin | None
    unpinned_forge: str | None  # a hosted repository that has no policy, and so no pin

    @property
    def forge(self) -> str | None:
        return self.pin.forge if self.pin else self.unpinned_forge

    @property
    def audited(self) -> set[str]:
        """The commits that belong to this project for certain."""
        if self.pin:
            return {self.pin.trusted, *self.pin.anchors.values(), *self.pin.tips.values()}
        return set(Mirror(self.key).objects_under(FETCHED))

    @property
    def listed(self) -> set[str]:
        """The forge's branch tips as last read. After a rewrite they are not audited ones."""
        refs = self.pin.refs if self.pin else {}
        return {tip for ref, tip in refs.items() if ref.startswith(HEADS)}


class Match(NamedTuple):
    """The evidence that a workspace is a known one, or a copy of it."""

    known: KnownWorkspace
    forge: str | None  # the known forge's address, adjusted if it moved along
    same_inode: bool
    same_runs: bool
    moved: bool  # otherwise the original is still in place
    same_name: bool
    same_forge: bool

    @property
    def rank(self) -> tuple[object, ...]:
        """The sort key among matches. Moving a parent folder can move several clones and forks."""
        known, file = self.known, pin_file(self.known.key).path
        rewritten = known.pin is not None and not known.listed <= known.audited
        return (
            known.forge is not None,
            self.same_inode,
            self.same_runs,
            self.moved,
            self.same_name,
            rewritten,
            self.same_forge,
            file.stat().st_mtime_ns if known.pin else 0,
        )


def locate(dirs: WorkspaceDirs) -> str:
    """Return the workspace's state key, first taking over any state from its earlier path.

    Raises DeckError.
    """
    try:
        if key := _recorded_key(dirs):
            return key
        with file_lock(LOCATIONS.path.with_suffix(".lock")):
            return _recorded_key(dirs) or _assign_key(dirs)
    except OSError as cause:
        raise files.explain(cause, Path(cause.filename or dirs.common_dir)) from None


def probable_key(dirs: WorkspaceDirs) -> str:
    """Return the key whose state `locate` would use, and change nothing. Raises DeckError."""
    if key := _recorded_key(dirs):
        return key
    key, _, match = _search(dirs)
    return match.known.key if match else key


def missing_workspaces() -> set[str]:
    """Return the keys of followed workspaces that are not where they were last seen."""
    return {
        each.key
        for each in _known_workspaces(read_locations())
        if each.forge and not _is_in_place(each)
    }


def copy_state(old: str, new: str, pin: Pin, runs: Iterable[tuple[str, str]]) -> None:
    """Give the key `new` its own copy of the mirror and pin. `runs` pairs old and new subjects."""
    source, target = Mirror(old).path, Mirror(new).path
    if source.is_dir():
        shutil.copytree(source, target, copy_function=_link_or_copy, dirs_exist_ok=True)
    pairs = [("matches", str(source), str(target)), ("holds", old, new)]
    pairs += [(kind, *subjects) for subjects in runs for kind in ("notes", "answers")]
    for kind, before, after in pairs:
        if record := StateFile(kind, before).read():
            with StateFile(kind, after).editing() as copy:
                copy.update(record)
    save_pin(new, pin)  # Last, so that an interrupted copy is made again.


def _link_or_copy(source: str, target: str) -> None:
    """Hard-link a file, or else copy it. git never edits a file, so two mirrors can share one."""
    with contextlib.suppress(FileExistsError):  # An earlier, interrupted copy made it.
        try:
            os.link(source, target)
        except PermissionError:  # The file system has no hard links.
            shutil.copy(source, target)


def _recorded_key(dirs: WorkspaceDirs) -> str | None:
    """Return the workspace's key if its path and inode are already recorded."""
    locations, path = read_locations(), str(dirs.common_dir)
    key = key_at(path, locations)
    if dirs.common_dir.is_relative_to(state_dir().resolve()):
        return key  # the empty workspace that deck made for a `github:` source
    return key if locations.get(key) == Location(path, _inode(dirs.common_dir)) else None


def _assign_key(dirs: WorkspaceDirs) -> str:
    """Choose the workspace's key, move or copy any matching state, and record its location."""
    key, own, match = _search(dirs)
    path = str(dirs.common_dir)
    here = Location(path, _inode(dirs.common_dir))
    if match and match.moved:
        _move_forge(match)
        replaced = {key: replace(own.location, replaced=True)} if own else {}
        write_locations({**replaced, match.known.key: here})
        return match.known.key
    if match and match.known.pin and match.forge:
        old = match.known.key
        runs = [(run_subject(old, run), run_subject(key, run)) for run in _run_ids(dirs)]
        write_locations({key: Location(path)})
        with pin_lock(key):
            copy_state(old, key, replace(match.known.pin, forge=match.forge), runs)
        with StateFile("keys", "reviewer").editing() as record:
            if signing_key := record.get("workspaces", {}).get(old):
                record["workspaces"].setdefault(key, signing_key)
        write_locations({key: here})
    elif own and own.forge:
        # A pin stays in force at its path whatever is there now, or an agent could drop it.
        if _is_same_project(own, dirs):
            write_locations({key: here})
    elif key != path:
        write_locations({key: Location(path)})  # With no inode, so the search is repeated.
    return key


def _search(dirs: WorkspaceDirs) -> tuple[str, KnownWorkspace | None, Match | None]:
    """Return the key at the workspace's path, the state under it, and any better match."""
    locations = read_locations()
    key = key_at(str(dirs.common_dir), locations)
    known = {each.key: each for each in _known_workspaces(locations)}
    own = known.pop(key, None)
    others = list(known.values())
    if own and own.forge:
        inode = _inode(dirs.common_dir)
        others = [each for each in others if each.location.inode == inode]
    elif own:
        others = [each for each in others if each.forge]
    matches = list(_matches(dirs, others)) if others else []
    if matches and own and own.forge and _is_same_project(own, dirs):
        matches = [each for each in matches if each.same_runs]  # Inodes are reused.
    return key, own, max(matches, key=lambda each: each.rank, default=None)


def _known_workspaces(locations: dict[str, Location]) -> Iterator[KnownWorkspace]:
    pinned = {str(record.get("subject")) for record in stored_records("pins")}
    subjects = (str(record.get("subject")) for record in stored_records("github"))
    followed = {key: url for key, _, url in (each.rpartition(" ") for each in subjects)}
    for key in sorted({*locations, *pinned, *followed, *workspaces_with_keys()}):
        if key.startswith("/") and not Path(key).is_relative_to(state_dir().resolve()):
            with contextlib.suppress(DeckError):  # A broken pin is reported where it is used.
                location = locations.get(key, Location(key))
                yield KnownWorkspace(key, location, load_pin(key), followed.get(key))


def _matches(dirs: WorkspaceDirs, others: list[KnownWorkspace]) -> Iterator[Match]:
    common_dir, origin = dirs.common_dir, _origin(dirs)
    present = commits_in(common_dir, (c for each in others for c in each.audited | each.listed))
    runs = _run_ids(dirs)[-_MAX_RUNS:]
    for known in others:
        old = Path(known.location.path)
        forge = _forge_after_move(known, dirs, origin)
        is_own_forge = forge == str(common_dir)
        same_forge = _is_same_forge(forge, origin)
        same_history = not present.isdisjoint(known.audited | known.listed)
        same_runs = any(StateFile("notes", run_subject(known.key, r)).path.exists() for r in runs)
        # `.git` has become a pointer to another folder.
        same_root = old == dirs.root / ".git"
        if not (same_history or same_runs or same_root or (same_forge and not is_own_forge)):
            continue
        same_inode = known.location.inode == _inode(common_dir)
        moved = same_inode or not _is_in_place(known)
        # A project that merely started from another's history is not a copy of it.
        up_to_date = known.audited <= present or (bool(known.listed) and known.listed <= present)
        is_copy = same_runs or (same_forge and (up_to_date if is_own_forge else same_history))
        if moved or (known.pin and is_copy):
            # Only the path of the old one is left, so this one is also named by its path.
            names = (dirs.name, WorkspaceDirs(common_dir, common_dir).name)
            same_name = WorkspaceDirs(old, old).name in names
            yield Match(known, forge, same_inode, same_runs, moved, same_name, same_forge)


def _forge_after_move(known: KnownWorkspace, dirs: WorkspaceDirs, origin: str | None) -> str | None:
    """Return the known forge's address, or its new one if it moved with the workspace."""
    old, forge = known.location.path, known.forge
    if forge == old:
        return str(dirs.common_dir)
    if forge is None or forge == origin or not forge.startswith("/"):
        return forge
    moved_forge = os.path.normpath(dirs.common_dir / os.path.relpath(forge, old))
    commits = known.audited | known.listed
    if moved_forge == forge or not commits_in(Path(moved_forge), commits):
        return forge
    # While the pinned forge still exists, only a copy of the whole tree gets its own.
    is_copied_tree = moved_forge == origin and _is_in_place(known)
    return moved_forge if is_copied_tree or not commits_in(Path(forge), commits) else forge


def _move_forge(match: Match) -> None:
    with pin_lock(match.known.key):
        if match.forge and (pin := load_pin(match.known.key)):
            save_pin(match.known.key, replace(pin, forge=match.forge))


def _is_in_place(known: KnownWorkspace) -> bool:
    """Whether a known workspace is still at its recorded path."""
    path = Path(known.location.path)
    with contextlib.suppress(DeckError, OSError):  # It counts as moved, which favours a match.
        there = None if known.location.replaced else workspace_at(path)
        return there is not None and there.common_dir == path and _is_same_project(known, there)
    return False


def _is_same_project(known: KnownWorkspace, dirs: WorkspaceDirs) -> bool:
    common_dir = dirs.common_dir
    # `listed` may come from another project that was read at this path, so it needs the inode.
    same_inode = known.location.inode == _inode(common_dir)
    if commits_in(common_dir, known.audited | (known.listed if same_inode else set())):
        return True
    return known.forge != str(common_dir) and _is_same_forge(known.forge, _origin(dirs))


def _is_same_forge(one: str | None, other: str | None) -> bool:
    return one is not None and other is not None and _normalised(one) == _normalised(other)


def _normalised(address: str) -> str:
    """Spell a hosted repository's https and ssh addresses alike. A path stays as it is."""
    hosted = re.fullmatch(
        r"(?:\w+://)?(?:[^/@]+@)?(?:www\.|ssh\.)?([^/:]+)(?::\d+/|[:/])(.+)", address
    )
    if hosted is None:
        return address
    return f"{hosted[1]}/{hosted[2].strip('/').removesuffix('.git')}".casefold()


def commits_in(git_dir: Path, commits: Iterable[str]) -> set[str]:
    """Return those of `commits` that the repository contains."""
    wanted = set(filter(is_hash, commits))
    if not wanted or not os.path.isdir(git_dir):
        return set()
    # With no protocol allowed, a partial clone cannot fetch by a command from its own config.
    git = Git(git_dir).with_env(GIT_ALLOW_PROTOCOL="")
    names = "".join(f"{each}\n" for each in wanted).encode()
    options = ("--no-walk", "--ignore-missing", "--missing=allow-any", "--stdin")
    return wanted & set(git.attempt("rev-list", *options, stdin=names, timeout=10).text.split())


def _origin(dirs: WorkspaceDirs) -> str | None:
    with contextlib.suppress(DeckError):  # No worse than a changed remote, which an agent can set.
        return forge_remote(dirs).remote.address
    return None


def _run_ids(dirs: WorkspaceDirs) -> list[str]:
    """List the runs. An error is raised, since a copy made without them would lose their notes."""
    return files.names(dirs.common_dir, *RUNS)


def _inode(folder: Path) -> str:
    found = folder.stat()
    return f"{found.st_dev}:{found.st_ino}"
