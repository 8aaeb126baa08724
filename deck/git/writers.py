"""Whether another OS user could plant a hook in a repository."""

import grp
import os
import pwd
import stat
from pathlib import Path


def open_to_others(git_dir: Path) -> Path | None:
    """The first place that decides which hooks run, and that someone else can change."""
    git_dir = git_dir.resolve()
    hooks = git_dir / "hooks"
    inside = [git_dir, git_dir / "config", hooks, *(hooks.rglob("*") if hooks.is_dir() else ())]
    for place in inside:
        if place.exists() and _shared(place.stat(), owners={os.geteuid(), 0}):
            return place
    if git_dir.stat().st_uid != os.geteuid():
        return git_dir
    for parent in git_dir.parents:
        found = parent.stat()
        # In a sticky folder such as /tmp, others cannot rename what is not theirs.
        sticky = bool(found.st_mode & stat.S_ISVTX)
        if _shared(found, owners={os.geteuid(), 0}, by_mode=not sticky):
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
