"""What `deck protect` leaves in a forge, and whether git would still run it."""

import hashlib
import os
from pathlib import Path

from pydantic import BaseModel, ValidationError

from deck.core.diagnostics import DeckError, error
from deck.core.strength import HookState
from deck.core.versions import newer_version, too_new
from deck.git.command import network_env, run, scrubbed_env

# Paths are relative to the forge, so that moving it does not turn the lock off.
LOCK_FOLDER = "deck-lock"
RECORD = f"{LOCK_FOLDER}/installed.json"
ZIPAPP = f"{LOCK_FOLDER}/lock.pyz"
RECORD_VERSION = 1
EARLIER_SETTING = "deck.earlierHooksPath"  # what `core.hooksPath` was before deck set it


class Protection(BaseModel, frozen=True):
    version: int = RECORD_VERSION
    id: str
    root: str
    anchors: dict[str, str]  # branch -> commit
    interpreter: str
    hook: str
    digests: dict[str, str]  # path -> SHA-256, of the hook and the zipapp


def read_protection(repo: Path) -> Protection | None:
    """None if the forge was never protected. Raises DeckError or OSError."""
    path = repo / RECORD
    if not path.exists():
        return None
    data = path.read_bytes() if path.is_file() else b""
    if version := newer_version(data, RECORD_VERSION):
        raise too_new(path, version)
    try:
        return Protection.model_validate_json(data)
    except ValidationError:
        advice = "Remove it and run `deck protect`, which then sets new anchors."
        raise error("bad_value", path, "This is not as deck wrote it.", advice) from None


def hooks_setting(repo: Path, *, personal: bool) -> str | None:
    """`core.hooksPath` as a push sees it, with or without the user's and the system's config."""
    asking = ["git", f"--git-dir={repo}", "config", "--type=path", "--get", "core.hooksPath"]
    found = run(asking, env=network_env() if personal else scrubbed_env())
    if found.code not in (0, 1):
        raise error("git_failed", repo, f"git config failed: {found.complaint}")
    return found.text if found.code == 0 else None


def hook_state(repo: Path) -> HookState:
    """Reads the forge's files, and runs none of them."""
    try:
        return _state(repo)
    except DeckError as cause:
        return "changed" if cause.diagnostic.code == "bad_value" else "unknown"
    except (OSError, ValueError):
        return "unknown"


def _state(repo: Path) -> HookState:
    protection = read_protection(repo)
    if protection is None or not (hook := repo / protection.hook).is_file():
        return "missing"
    for personal in (False, True):
        setting = hooks_setting(repo, personal=personal)
        folder = repo / ("hooks" if setting is None else setting)
        if os.path.realpath(folder) != os.path.realpath(hook.parent):
            return "missing"
    for name, expected in protection.digests.items():
        if not (repo / name).is_file():
            return "changed"
        with (repo / name).open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != expected:
                return "changed"
    if not os.access(hook, os.X_OK):
        return "not_executable"
    return "ok" if os.access(protection.interpreter, os.X_OK) else "interpreter_gone"
