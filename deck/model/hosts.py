"""SSH hosts: how a source names one, the options for ssh, and the status of a link."""

import re
from typing import NamedTuple

from deck.model.diagnostics import Diagnostic, error

_WORD = r"[A-Za-z0-9_][A-Za-z0-9_.+-]*"
LOGIN = rf"({_WORD}(@{_WORD})?@)?({_WORD}|\[[0-9a-fA-F:.]+\])"

# Options on the command line outrank the user's config. The remote host belongs to agents, so it
# gets no SSH agent, display, ticket, port or tunnel.
NO_FORWARDING = ("-a", "-x", "-k", "-o", "ClearAllForwardings=yes", "-o", "Tunnel=no")
_UNATTENDED = (
    "BatchMode=yes",
    "ConnectTimeout=10",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
    "ControlMaster=no",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
)
SSH = ("ssh", "-T", *NO_FORWARDING, *(word for each in _UNATTENDED for word in ("-o", each)))


class RemotePath(NamedTuple):
    """A source on another host."""

    host: str  # [USER@]HOST
    path: str

    def __str__(self) -> str:
        return f"{self.host}:{self.path}"


class HostStatus(NamedTuple):
    """The state of one SSH link, for the screen."""

    name: str
    connecting: bool = False  # the first attempt has not finished
    fault: Diagnostic | None = None
    last_message_at: float | None = None  # while it is down: the time of its last message


def remote_path(spec: str) -> RemotePath | None:
    """Parse `[USER@]HOST:PATH`. Raises DeckError if it is malformed.

    As with scp, a spec is local, and gives None, unless a colon comes before the first slash.
    """
    if ":" not in spec.partition("/")[0] or spec.startswith("github:"):
        return None
    match = re.fullmatch(rf"(?P<host>{LOGIN}):(?!//)(?P<path>[^\x00-\x1f\x7f]+)", spec)
    if match is None:
        advice = "Write [USER@]HOST:PATH, with any port in your SSH config, or ./PATH for a folder."
        raise error("unknown_source", spec, "This is neither a folder nor a host's path.", advice)
    return RemotePath(match["host"], match["path"].rstrip("/") or "/")


def destination(host: str) -> str:
    """Return a host as ssh's argument, without the brackets of an IPv6 address."""
    return host.replace("[", "").replace("]", "")
