"""Tries each installed hook with one call to deny and one to pass."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from deck.core.diagnostics import DeckError, Diagnostic
from deck.core.risks import TRIAL_KEY
from deck.git.command import Result, run
from deck.lock.document import DocumentError
from deck.setup.tool_hook.settings import FILES, SECONDS, Entry, entries, own_commands, parsed
from deck.store import files

_TO_DENY = "git push --force origin HEAD:main"
_TO_PASS = f"echo '{_TO_DENY}'"


def try_hooks(root: Path) -> Iterator[Diagnostic]:
    """Says nothing of a client that has no hook."""
    for client, places in FILES.items():
        found: list[tuple[str, Entry]] = []
        off_in = None
        for place in places:
            try:
                path = Path(os.path.realpath(root / os.path.expanduser(place)))
                text = (files.read(path.parent, path.name) or b"").decode("utf-8-sig", "replace")
                settings = parsed(text)
            except DeckError:
                continue
            except DocumentError as cause:
                if f"hook {client}" in text:
                    yield _broken(place, client, cause.message, "Mend the file.")
                continue
            found += [(place, entry) for entry in entries(settings, client)]
            if "disableAllHooks" in settings:
                off_in = place if settings["disableAllHooks"] is True else None
        if found and off_in:
            yield _broken(off_in, client, "disableAllHooks turns it off.", "Remove that setting.")
        else:
            yield from (_verdict(root, client, place, entry) for place, entry in found)


def _verdict(root: Path, client: str, place: str, entry: Entry) -> Diagnostic:
    if not _covers_the_shell(entry.matcher):
        return _broken(place, client, "Its matcher leaves out Bash.", "Add Bash to the matcher.")
    program = shutil.which(os.path.expanduser(os.path.expandvars(entry.argv[0])))
    if program is None:
        return _broken(place, client, f"There is no program {entry.argv[0]}.")
    argv = [os.path.abspath(program), *entry.argv[1:]]
    # Agents can write these settings, and doctor runs beside the reviewer's key.
    if argv not in (*own_commands(client), [shutil.which("deck"), "hook", client]):
        message = f"It starts {entry.argv[0]}, which is not this deck, so it was not tried."
        return Diagnostic("tool_hook_untried", place, message, _reinstall(client), "warning")
    try:
        denied, passed = (_call(argv, root, command) for command in (_TO_DENY, _TO_PASS))
    except DeckError as cause:
        return _broken(place, client, cause.diagnostic.message)
    if not _is_denial(denied):
        return _broken(place, client, f"It let a force push through. {denied.complaint}".strip())
    if passed.code or passed.out.strip():
        return _broken(place, client, "It objected to a harmless call.")
    message = (
        f"The tool-call hook for {client} denied one trial call and passed another."
        " It is early feedback, not the lock."
    )
    return Diagnostic("tool_hook_works", place, message, severity="info")


def _covers_the_shell(matcher: object) -> bool:
    if matcher in (None, "", "*"):
        return True
    try:
        return re.search(str(matcher), "Bash") is not None
    except re.error:
        return False


def _call(argv: list[str], root: Path, command: str) -> Result:
    call = {
        "hook_event_name": "PreToolUse",
        "cwd": str(root),
        "tool_name": "Bash",
        "tool_input": {"command": command},
        TRIAL_KEY: True,
    }
    return run(argv, env=os.environ, stdin=json.dumps(call).encode(), timeout=SECONDS)


def _is_denial(result: Result) -> bool:
    try:
        return bool(json.loads(result.out)["hookSpecificOutput"]["permissionDecision"] == "deny")
    except (ValueError, TypeError, KeyError):
        return False


def _broken(place: str, client: str, cause: str, advice: str | None = None) -> Diagnostic:
    message = f"The tool-call hook for {client} does not work. {cause}"
    return Diagnostic("tool_hook_broken", place, message, advice or _reinstall(client), "warning")


def _reinstall(client: str) -> str:
    return f"`deck init --hook {client}` points {FILES[client][-1]} at this deck."
