"""The hook's entry in a client's settings. Claude Code and Codex nest it alike."""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deck.lock.document import DocumentError

# In rising order of precedence. Each is below the project, unless it begins with `~/`.
FILES = {
    "claude": ("~/.claude/settings.json", ".claude/settings.json", ".claude/settings.local.json"),
    "codex": ("~/.codex/hooks.json", ".codex/hooks.json"),
}
SECONDS = 10  # the client's limit; the hook gives up sooner
_MATCHER = "^(Bash|Edit|MultiEdit|Write|apply_patch|mcp__.*)$"


@dataclass(frozen=True)
class Entry:
    matcher: object
    handler: dict[str, Any]
    argv: list[str]


def own_commands(client: str) -> list[list[str]]:
    """The ways to start this very deck's hook by absolute path, the best first."""
    scripts = (os.path.abspath(sys.argv[0]), str(Path(sys.executable).with_name("deck")))
    found = [[path] for path in scripts if Path(path).name == "deck" and os.path.isfile(path)]
    # -P keeps a project's own `deck` folder from standing in for the package.
    return [[*start, "hook", client] for start in (*found, [sys.executable, "-P", "-m", "deck"])]


def parsed(text: str) -> dict[str, Any]:
    """Raises DocumentError."""
    try:
        settings = json.loads(text if text.strip() else "{}")
    except (ValueError, RecursionError) as cause:
        line = getattr(cause, "lineno", None)
        raise DocumentError("bad_syntax", "This is not JSON.", "Mend it.", line) from None
    match settings:
        case {"hooks": {"PreToolUse": list()}}:
            return dict(settings)
        case {"hooks": dict(hooks)} if "PreToolUse" not in hooks:
            return dict(settings)
        case dict() if "hooks" not in settings:
            return settings
    raise DocumentError(
        "bad_value", "It has another shape.", 'Write {"hooks": {"PreToolUse": []}}.'
    )


def entries(settings: dict[str, Any], client: str) -> Iterator[Entry]:
    """Those that start some deck's hook."""
    for group in settings.get("hooks", {}).get("PreToolUse", ()):
        handlers = group.get("hooks") if isinstance(group, dict) else None
        for handler in handlers if isinstance(handlers, list) else ():
            argv = _argv(handler)
            if len(argv) > 2 and [Path(argv[-3]).name, *argv[-2:]] == ["deck", "hook", client]:
                yield Entry(group.get("matcher"), handler, argv)


def with_hook(text: str, client: str) -> str:
    """An entry for another deck is pointed at this one. Raises DocumentError."""
    settings, own = parsed(text), own_commands(client)
    present = list(entries(settings, client))
    if present and all(entry.argv in own for entry in present):
        return text
    # One line for a shell: a client that knew no `args` would start the TUI.
    command = shlex.join(own[0])
    for entry in present:
        entry.handler.pop("args", None)
        entry.handler["command"] = command
    if not present:
        handler = {"type": "command", "command": command, "timeout": SECONDS}
        groups = settings.setdefault("hooks", {}).setdefault("PreToolUse", [])
        groups.append({"matcher": _MATCHER, "hooks": [handler]})
    indent = re.search(r'(?m)^([ \t]+)"', text)
    written = json.dumps(settings, indent=indent[1] if indent else 2, ensure_ascii=False)
    # Half a surrogate pair can be written only as an escape.
    return re.sub("[\ud800-\udc7f\udd00-\udfff]", lambda odd: ascii(odd[0])[1:-1], written) + "\n"


def _argv(handler: object) -> list[str]:
    match handler:
        case {"command": str(command), "args": list(args)}:
            return [command, *map(str, args)]
        case {"command": str(command)}:
            try:
                return shlex.split(command)
            except ValueError:
                pass
    return []
