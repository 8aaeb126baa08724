"""A push that tests the hook and can change nothing, and what the hook says of its own forge.

git cannot make a ref beneath an existing branch's name, so the push fails with or without a hook.
"""

from __future__ import annotations

import os
import pwd
import stat
from pathlib import Path

LEAF = "deck-probe"
SEALED = "This forge's account has git-shell only, and no other account can write its files."


def probe_ref(branch: str) -> str:
    return f"refs/heads/{branch}/{LEAF}"


def is_sealed(git_dir: str) -> bool:
    """Whether a push is the only way in, short of being root."""
    try:
        account = pwd.getpwuid(os.geteuid())
        home, repo = Path(account.pw_dir), Path(git_dir).resolve()
        if Path(account.pw_shell).name != "git-shell" or (home / "git-shell-commands").exists():
            return False
        inside = [repo, *repo.glob("*"), *repo.glob("objects/*"), *repo.glob("objects/info/*")]
        for name in ("hooks", "deck-lock", "refs"):
            inside += (repo / name).rglob("*")
        login = [home, *home.glob(".*"), *home.glob(".ssh/*")]
        return not any(_open(place, account) for place in (*inside, *login)) and not any(
            _open(place, account, above=True) for place in (*repo.parents, *home.parents)
        )
    except (OSError, KeyError):
        return False


def _open(place: Path, account: pwd.struct_passwd, *, above: bool = False) -> bool:
    found = place.stat()
    if found.st_uid not in (account.pw_uid, 0):
        return True
    # In a sticky folder such as /tmp, others cannot rename what is not theirs.
    if above and found.st_mode & stat.S_ISVTX:
        return False
    # An access control list that lets anyone write shows in the group's bit too.
    return bool(found.st_mode & (stat.S_IWGRP | stat.S_IWOTH))
