"""The token. It shows in no repr, and reaches git through the environment alone."""

import base64
import hmac
import os
import re
import subprocess
from collections.abc import Mapping
from typing import SupportsIndex

from deck.core.diagnostics import error
from deck.core.github.addresses import Host

_VARIABLES = ("GH_TOKEN", "GITHUB_TOKEN")
_handed: dict[str, str] = {}  # by variable, in a process that was started without them
_PIPE_HOLDS = 4096


class _Hidden(str):
    """A crash report prints the repr of each local, and of the start of a long one."""

    def __repr__(self) -> str:
        return "'***'"

    def __getitem__(self, key: SupportsIndex | slice) -> str:
        return _Hidden(super().__getitem__(key))


class Token:
    """Bound to its host, so that no caller can pair it with another."""

    def __init__(self, host: Host, secret: str, source: str) -> None:
        """`source` says where it came from. Raises DeckError."""
        self.host, self.source = host, source
        self.secret: str = _Hidden(secret.strip())
        del secret
        if not re.fullmatch(r"[!-~]+", self.secret):
            message = "This cannot be a token: it is empty, or holds a space or an odd character."
            raise error("github_bad_token", source, message, login_advice(host))

    def __repr__(self) -> str:
        return f"Token(for {self.host.name}, from {self.source})"

    def fingerprint(self) -> str:
        """Tells this identity on this host from any other, and gives nothing of it away."""
        return hmac.digest(self.secret.encode(), self.host.api.encode(), "sha256").hex()

    def redact(self, text: str) -> str:
        # A placeholder such as "x" is no secret, and occurs in every answer.
        return text.replace(self.secret, "***") if len(self.secret) >= 8 else text

    def git_env(self) -> dict[str, str]:
        """Add it to the environment of a git that fetches from or pushes to `host.git_url`."""
        basic = _Hidden(base64.b64encode(f"x-access-token:{self.secret}".encode()).decode())
        scope = f"http.{self.host.server}/"
        settings = (
            (f"{scope}.extraHeader", ""),  # drops any that the user's config adds
            (f"{scope}.extraHeader", _Hidden(f"Authorization: Basic {basic}")),
            # After a redirect, git would send the header to the new host.
            (f"{scope}.followRedirects", "false"),
        )
        variables = {"GIT_CONFIG_COUNT": str(len(settings))}
        for index, (key, value) in enumerate(settings):
            variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        return variables


def without_tokens(environment: Mapping[str, str]) -> dict[str, str]:
    """For a process that runs an agent's code, where a child could read its parent's variables."""
    secret = re.compile(r"(GH|GITHUB|DECK)_(\w+_)?TOKEN")
    return {name: value for name, value in environment.items() if not secret.fullmatch(name)}


def token_pipe() -> int:
    """For a child that needs the token, and must not have it in its environment or in a file."""
    out, into = os.pipe()
    with open(into, "wb") as pipe:
        if name := next(filter(_variable, _VARIABLES), None):
            pipe.write(os.fsencode(f"{name}={_variable(name)}")[:_PIPE_HOLDS])
    return out


def take_token(descriptor: int) -> None:
    """From the parent's `token_pipe`, which this closes."""
    with open(descriptor, "rb") as pipe:
        name, _, secret = os.fsdecode(pipe.read()).partition("=")
    _handed[name] = _Hidden(secret)


def _variable(name: str) -> str:
    return _Hidden(os.environ.get(name, "").strip() or _handed.get(name, ""))


def login_advice(host: Host) -> str:
    return f"Run `gh auth login --hostname {host.name}`, or set GH_TOKEN."


def find_token(host: Host) -> Token:
    """Raises DeckError, with the code `github_no_token` if there is none."""
    for name in _VARIABLES:
        if _variable(name):
            return Token(host, _variable(name), name)
    if secret := _ask_gh(host):
        return Token(host, secret, "gh auth token")
    raise error("github_no_token", host.name, "deck has no token for GitHub.", login_advice(host))


def _ask_gh(host: Host) -> str | None:
    try:
        answer = subprocess.run(
            ["gh", "auth", "token", "--hostname", host.name],
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=10,
            start_new_session=True,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return None if answer.returncode else _Hidden(answer.stdout.decode(errors="replace").strip())
