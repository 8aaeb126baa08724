"""Other hosts: how a source names one, how ssh is told to reach it, and how its link stands."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from deck.core.diagnostics import Diagnostic, error

_WORD = r"[A-Za-z0-9_][A-Za-z0-9_.+-]*"
LOGIN = rf"({_WORD}(@{_WORD})?@)?({_WORD}|\[[0-9a-fA-F:.]+\])"

# Options on the command line outrank the user's config. The far side belongs to agents, so it gets
# no agent, display, ticket, port or tunnel.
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


class FarPath(NamedTuple):
    host: str  # [USER@]HOST
    path: str

    def __str__(self) -> str:
        return f"{self.host}:{self.path}"


@dataclass(frozen=True)
class Host:
    """One link, for the screen."""

    name: str
    connecting: bool = False  # nothing has come of the first attempt yet
    fault: Diagnostic | None = None
    heard_at: float | None = None  # while it is down: how old its rows are


def far_path(spec: str) -> FarPath | None:
    """None unless a colon comes before the first slash, as with scp. Raises DeckError."""
    if ":" not in spec.partition("/")[0] or spec.startswith("github:"):
        return None
    found = re.fullmatch(rf"(?P<host>{LOGIN}):(?!//)(?P<path>[^\x00-\x1f\x7f]+)", spec)
    if found is None:
        advice = "Write [USER@]HOST:PATH, with any port in your SSH config, or ./PATH for a folder."
        raise error("unknown_source", spec, "This is neither a folder nor a host's path.", advice)
    return FarPath(found["host"], found["path"].rstrip("/") or "/")


def destination(host: str) -> str:
    """As ssh takes it."""
    return host.replace("[", "").replace("]", "")
