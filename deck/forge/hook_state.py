"""Reads what `deck protect` installed in a forge, and checks that git would still run the hook."""

import contextlib
import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from deck.forge.lock_rules import HookState
from deck.git.command import Git, network_env, run, scrubbed_env
from deck.git.mirror import Mirror
from deck.git.remote import Remote
from deck.lock.probe import SEALED, probe_ref
from deck.model.diagnostics import DeckError, error, newer_version, too_new

# Paths are relative to the forge, so that moving it does not turn the lock off.
LOCK_FOLDER = "deck-lock"
RECORD = f"{LOCK_FOLDER}/installed.json"
ZIPAPP = f"{LOCK_FOLDER}/lock.pyz"
RECORD_VERSION = 1
EARLIER_SETTING = "deck.earlierHooksPath"  # what `core.hooksPath` was before deck set it


class Protection(BaseModel, frozen=True, defer_build=True):
    """The record that `deck protect` writes in the forge."""

    version: int = RECORD_VERSION
    id: str
    root: str
    anchors: dict[str, str]  # branch -> commit
    interpreter: str
    hook: str
    digests: dict[str, str]  # path -> SHA-256, of the hook and the zipapp
    gitea_rules: tuple[str, ...] | None = None  # on Gitea, the branches said to have a rule


def read_protection(repo: Path) -> Protection | None:
    """Return the forge's record, or None if it was never protected. Raises DeckError or OSError."""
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
        raise error(
            "bad_value", path, "This file has changed since deck wrote it.", advice
        ) from None


def hooks_setting(repo: Path, *, personal: bool) -> str | None:
    """Return the forge's `core.hooksPath`. `personal` includes the user and system configs."""
    argv = ["git", f"--git-dir={repo}", "config", "--type=path", "--get", "core.hooksPath"]
    found = run(argv, env=network_env() if personal else scrubbed_env())
    if found.code not in (0, 1):
        raise error("git_failed", repo, f"git config failed: {found.complaint}")
    return found.text if found.code == 0 else None


def hook_state(repo: Path) -> HookState:
    """Check the hook of a forge on this machine by reading its files. Nothing in it is run."""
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


class ProbeResult(NamedTuple):
    """What a test push showed about a remote forge's hook."""

    hook: HookState = "unknown"
    sealed: bool = False  # the hook found that a push is the only way to the forge's files


def probe(mirror: Mirror, remote: Remote, branch: str, tip: str) -> ProbeResult:
    """Test a forge's hook with a push that cannot succeed.

    `branch` must be at `tip` on the forge, so that no object is sent and no ref can be created.
    """
    ref = probe_ref(branch)
    options = ("--no-follow-tags", "--no-signed", "--recurse-submodules=no")
    with contextlib.suppress(DeckError):  # The hook's state is then `unknown`, never `ok`.
        push_options = (*options, *remote.program("receive-pack"))
        git = Git(mirror.path, remote.env())
        stderr = git.attempt(
            "push", *push_options, "--", remote.address, f"{tip}:{ref}", timeout=30
        ).err
        if f"deck: Refused {ref}." in stderr and "pre-receive hook declined" in stderr:
            return ProbeResult("ok", SEALED in stderr)
        if "cannot lock ref" in stderr:  # It got past every hook, and only git itself stopped it.
            return ProbeResult("missing")
    return ProbeResult()
