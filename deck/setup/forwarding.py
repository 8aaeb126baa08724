"""Notices that deck runs in an SSH session that brought the user's agent along."""

import contextlib
import os
import re
from collections.abc import Iterator

from deck.core.diagnostics import Diagnostic


def forwarded_agent() -> Iterator[Diagnostic]:
    socket = os.environ.get("SSH_AUTH_SOCK", "")
    if os.path.exists(socket) and _is_forwarded(os.path.basename(os.path.realpath(socket))):
        message = (
            "Your ssh-agent is forwarded to this host, "
            "so whatever runs here as you or as root can sign with its keys."
        )
        advice = "Log in with `ssh -a`, and run `deck HOST:PATH` on the machine that has your key."
        yield Diagnostic("agent_forwarded", socket, message, advice, "warning")


def _is_forwarded(name: str) -> bool:
    """OpenSSH names the socket after the program that made it, or after that one's process."""
    import psutil

    if found := re.fullmatch(r"s\.\w+\.(sshd|agent)\.\w+", name):
        return found[1] == "sshd"
    if found := re.fullmatch(r"agent\.(\d{1,9})", name):
        with contextlib.suppress(psutil.Error):
            return psutil.Process(int(found[1])).name().startswith("sshd")
        return "SSH_CONNECTION" in os.environ and "SSH_AGENT_PID" not in os.environ
    return False
