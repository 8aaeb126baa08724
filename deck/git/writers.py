"""Whether another OS user could plant a hook in a repository."""

import grp
import os
import pwd
import stat
from collections.abc import Iterator
from pathlib import Path

from deck.git.command import Git
from deck.git.protection import EARLIER_SETTING, LOCK_FOLDER


def open_to_others(git_dir: Path) -> Path | None:
    """The first place that decides which hooks run, and that someone else can change."""
    git_dir = git_dir.resolve()
    if git_dir.stat().st_uid != os.geteuid():
        return git_dir
    return next(filter(None, map(_way_in, _deciding(git_dir))), None)


def _deciding(git_dir: Path) -> Iterator[Path]:
    yield from (git_dir, git_dir / "config")
    for folder in (git_dir / "hooks", git_dir / LOCK_FOLDER):
        yield from (folder, *folder.rglob("*"))
    for setting in ("core.hooksPath", EARLIER_SETTING):
        named = Git(git_dir).attempt("config", "--type=path", "--get", setting, timeout=10).text
        if named and (folder := git_dir / named).is_dir():
            yield from (folder, *folder.glob("*"))


def _way_in(place: Path) -> Path | None:
    """`place` if others can write it, else a folder above it where they could swap it."""
    if not (place.is_file() or place.is_dir()):
        return None
    owners = {os.geteuid(), 0}
    if _shared(place.stat(), owners=owners):
        return place
    for parent in place.resolve().parents:
        found = parent.stat()
        # In a sticky folder such as /tmp, others cannot rename what is not theirs.
        if _shared(found, owners=owners, by_mode=not found.st_mode & stat.S_ISVTX):
            return parent
    return None


def _shared(found: os.stat_result, *, owners: set[int], by_mode: bool = True) -> bool:
    if found.st_uid not in owners:
        return True
    by_group = found.st_mode & stat.S_IWGRP and not _is_private(found.st_gid)
    return by_mode and bool(found.st_mode & stat.S_IWOTH or by_group)


def _is_private(group: int) -> bool:
    """Many systems give each user a group of their own, and a umask that lets it write."""
    try:
        members = {pwd.getpwnam(name).pw_uid for name in grp.getgrgid(group).gr_mem}
    except KeyError:
        return False
    members |= {user.pw_uid for user in pwd.getpwall() if user.pw_gid == group}
    return members <= {os.geteuid(), 0}
