"""The one way that deck runs git: no shell, no terminal, no inherited git variables, a deadline."""

import contextlib
import os
import re
import signal
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from deck import pace
from deck.core.diagnostics import error

_PLAIN_VARIABLES = ("PATH", "HOME", "USER", "LOGNAME", "TMPDIR", "TZ")
_ALWAYS = {
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_GRAFT_FILE": os.devnull + "/none",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ALLOW_PROTOCOL": "file:ssh:https:http:git",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_LITERAL_PATHSPECS": "1",
    "LC_ALL": "C",
}
_NO_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
# The user's way of reaching a host, as opposed to variables that point git at another repository.
_TRANSPORT = ("GIT_SSH", "GIT_SSL", "GIT_ASKPASS", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM")
_OFF = (
    f"core.hooksPath={os.devnull}",
    f"core.attributesFile={os.devnull}",
    f"core.excludesFile={os.devnull}",
    "core.fsmonitor=false",
    "gc.auto=0",
    "maintenance.auto=false",
)

_DISK_FULL = re.compile(r"^(?!remote:).*(No space left on device|quota exceeded)", re.MULTILINE)


@dataclass(frozen=True)
class Result:
    code: int
    out: bytes
    err: str

    @property
    def text(self) -> str:
        return os.fsdecode(self.out).removesuffix("\n")

    @property
    def complaint(self) -> str:
        """What the program said, on one line."""
        lines = (line.strip() for line in self.err.splitlines() if not line.startswith("hint:"))
        return " ".join(line.removeprefix("fatal: ") for line in lines if line)[:1000]


def scrubbed_env() -> dict[str, str]:
    """No tokens, no SSH agent, and none of the user's git config."""
    kept = {name: os.environ[name] for name in _PLAIN_VARIABLES if name in os.environ}
    return {**kept, **_ALWAYS, **_NO_CONFIG}


def network_env() -> dict[str, str]:
    """The user's own credentials and config, which reaching another host needs."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(_TRANSPORT)
    }
    return {**kept, **_ALWAYS, "SSH_ASKPASS_REQUIRE": "never"}


def run(
    argv: Sequence[str],
    *,
    env: Mapping[str, str],
    cwd: Path | None = None,
    stdin: bytes = b"",
    stdout: IO[bytes] | None = None,
    timeout: float = 120,
) -> Result:
    """Run a program in a session of its own, so that it cannot prompt over the screen."""
    pace.give_way()
    try:
        process = subprocess.Popen(
            argv,
            env=env,
            cwd=cwd or "/",
            stdin=subprocess.PIPE,
            stdout=stdout or subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except (OSError, ValueError) as cause:
        advice = "deck needs git 2.38+ and OpenSSH on PATH."
        raise error("program_failed", argv[0], f"It could not start: {cause}.", advice) from None
    with process:
        try:
            out, err = process.communicate(stdin, timeout)
        except BaseException as cause:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            if not isinstance(cause, subprocess.TimeoutExpired):
                raise
            message = f"It gave no answer within {timeout:g} seconds."
            raise error("program_timeout", argv[0], message, "Try again.") from None
    return Result(process.returncode, out or b"", err.decode(errors="replace"))


@dataclass(frozen=True)
class Git:
    """git in one repository, with hooks and background work off."""

    git_dir: Path | None
    env: Mapping[str, str] = field(default_factory=scrubbed_env)
    cwd: Path | None = None

    def argv(self, *args: str) -> list[str]:
        settings = [word for setting in _OFF for word in ("-c", setting)]
        place = [f"--git-dir={self.git_dir}"] if self.git_dir else []
        return ["git", *place, *settings, *args]

    def attempt(
        self, *args: str, stdin: bytes = b"", stdout: IO[bytes] | None = None, timeout: float = 120
    ) -> Result:
        argv = self.argv(*args)
        result = run(argv, env=self.env, cwd=self.cwd, stdin=stdin, stdout=stdout, timeout=timeout)
        # Each caller would otherwise blame something else. A push fills the other side's disk.
        if result.code != 0 and "push" not in args and _DISK_FULL.search(result.err):
            place = self.git_dir or self.cwd or "git"
            raise error("disk_full", place, "The disk is full.", "Free some space and try again.")
        return result

    def __call__(
        self, *args: str, stdin: bytes = b"", stdout: IO[bytes] | None = None, timeout: float = 120
    ) -> Result:
        """Like `attempt`, but a failure raises."""
        result = self.attempt(*args, stdin=stdin, stdout=stdout, timeout=timeout)
        if result.code != 0:
            place = self.git_dir or self.cwd or "git"
            raise error("git_failed", place, f"git {args[0]} failed: {result.complaint}")
        return result

    def with_env(self, **variables: str) -> "Git":
        return Git(self.git_dir, {**self.env, **variables}, self.cwd)
