"""The project files that tell agents' clients about deck, and how each is added to."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from deck.setup.clients import guide, jsonc, toml

_COMMAND = {"command": "deck", "args": ["mcp"]}
_STDIO = {"type": "stdio", **_COMMAND}
# Codex hands a server few variables. These find the verifier's key, and reach an SSH forge.
_PASSED_ON = ["XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "SSH_AUTH_SOCK"]


@dataclass(frozen=True)
class Client:
    title: str
    path: str
    # The file's text with deck in it, unchanged if deck is there. Raises DocumentError.
    amend: Callable[[str], str]
    signs: tuple[str, ...] = ()  # files that show that the project or the user has this client
    note: str = ""


CLIENTS = {
    "claude": Client(
        "Claude Code",
        ".mcp.json",
        partial(jsonc.with_entry, table="mcpServers", name="deck", entry=_STDIO),
        (".claude", "CLAUDE.md", ".mcp.json"),
        "Claude Code asks once before it uses a project's server.",
    ),
    "vscode": Client(
        "VS Code",
        ".vscode/mcp.json",
        partial(jsonc.with_entry, table="servers", name="deck", entry=_STDIO),
        (".vscode",),
    ),
    "codex": Client(
        "Codex",
        ".codex/config.toml",
        partial(
            toml.with_entry,
            table="mcp_servers",
            name="deck",
            entry={**_COMMAND, "env_vars": _PASSED_ON},
        ),
        (".codex",),
        "Codex reads it only in a project that you have marked as trusted.",
    ),
}
GUIDE = Client("agents", "AGENTS.md", guide.with_block)
