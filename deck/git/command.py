"""Runs git and other programs: no shell, no terminal, no inherited git variables, a timeout."""

import contextlib
import os
import re
import signal
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, NamedTuple

from deck.model.diagnostics import error
from deck.storage.tokens import received_tokens

_PLAIN_VARIABLES = ("PATH", "HOME", "USER", "LOGNAME", "TMPDIR", "TZ")
_FIXED_VARIABLES = {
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
# Variables that say how to reach a host. Other GIT_ variables could redirect git, and are dropped.
_TRANSPORT = ("GIT_SSH", "GIT_SSL", "GIT_ASKPASS", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM")
_DISABLED_FEATURES = (
    f"core.hooksPath={os.devnull}",
    f"core.attributesFile={os.devnull}",
    f"core.excludesFile={os.devnull}",
    "core.fsmonitor=false",
    "gc.auto=0",
    "maintenance.auto=false",
)

_DISK_FULL = re.compile(r"^(?!remote:).*(No space left on device|quota exceeded)", re.MULTILINE)


@dataclass(frozen=True)
class CommandResult:
    """A finished program's exit code, standard output and standard error."""

    code: int
    out: bytes
    err: str

    @property
    def text(self) -> str:
        return os.fsdecode(self.out).removesuffix("\n")

    @property
    def complaint(self) -> str:
        """Standard error on one line, without git's hints."""
        lines = (line.strip() for line in self.err.splitlines() if not line.startswith("hint:"))
        return " ".join(line.removeprefix("fatal: ") for line in lines if line)[:1000]


def scrubbed_env() -> dict[str, str]:
    """Return an environment with no tokens, no SSH agent and none of the user's git config."""
    inherited = {name: os.environ[name] for name in _PLAIN_VARIABLES if name in os.environ}
    return {**inherited, **_FIXED_VARIABLES, **_NO_CONFIG}


def network_env() -> dict[str, str]:
    """Return an environment with the user's credentials and config, to reach another host."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(_TRANSPORT)
    }
    # A credential helper may read a token, and a detached worker has none in its environment.
    return {**received_tokens(), **inherited, **_FIXED_VARIABLES, "SSH_ASKPASS_REQUIRE": "never"}


def run(
    argv: Sequence[str],
    *,
    env: Mapping[str, str],
    cwd: Path | None = None,
    stdin: bytes = b"",
    stdout: IO[bytes] | None = None,
    timeout: float = 120,
) -> CommandResult:
    """Run a program in its own session, so that it cannot prompt over the screen.

    Raises DeckError if it cannot start or times out, but not for a nonzero exit code.
    """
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
            message = f"It did not finish within {timeout:g} seconds."
            raise error("program_timeout", argv[0], message, "Try again.") from None
    return CommandResult(process.returncode, out or b"", err.decode(errors="replace"))


@dataclass(frozen=True)
class Git:
    """Runs git in one repository, with hooks and background work off."""

    git_dir: Path | None
    env: Mapping[str, str] = field(default_factory=scrubbed_env)
    cwd: Path | None = None
    # Given git's error output. True means that the repository was repaired, so git runs again.
    recover: Callable[[str], bool] | None = field(default=None, compare=False)

    def argv(self, *args: str) -> list[str]:
        settings = [word for setting in _DISABLED_FEATURES for word in ("-c", setting)]
        place = [f"--git-dir={self.git_dir}"] if self.git_dir else []
        return ["git", *place, *settings, *args]

    def attempt(
        self, *args: str, stdin: bytes = b"", stdout: IO[bytes] | None = None, timeout: float = 120
    ) -> CommandResult:
        """Run git and return its result, even after a failure. A full disk raises DeckError."""
        argv, start = self.argv(*args), stdout.tell() if stdout and self.recover else 0
        result = run(argv, env=self.env, cwd=self.cwd, stdin=stdin, stdout=stdout, timeout=timeout)
        # Callers would report a wrong cause. In a push, the full disk is the remote's.
        if result.code != 0 and "push" not in args and _DISK_FULL.search(result.err):
            place = self.git_dir or self.cwd or "git"
            raise error("disk_full", place, "The disk is full.", "Free some space and try again.")
        if result.err and self.recover and self.recover(result.err):
            if stdout:
                stdout.seek(start)
                stdout.truncate()
            once = replace(self, recover=None)
            return once.attempt(*args, stdin=stdin, stdout=stdout, timeout=timeout)
        return result

    def __call__(
        self, *args: str, stdin: bytes = b"", stdout: IO[bytes] | None = None, timeout: float = 120
    ) -> CommandResult:
        """Run git and return its result. Raises DeckError if it fails."""
        result = self.attempt(*args, stdin=stdin, stdout=stdout, timeout=timeout)
        if result.code != 0:
            place = self.git_dir or self.cwd or "git"
            raise error("git_failed", place, f"git {args[0]} failed: {result.complaint}")
        return result

    def with_env(self, **variables: str) -> "Git":
        return replace(self, env={**self.env, **variables})


class Excerpt(NamedTuple):
    """The start of a git command's output."""

    out: bytes
    code: int | None  # None if git was stopped before it had finished


def excerpt(git: Git, *args: str, limit: int, seconds: float, memory: int = 0) -> Excerpt:
    """Run git for at most `limit` bytes of output, `seconds` and `memory`. Raises DeckError."""
    if seconds <= 0:
        return Excerpt(b"", None)
    capped = ["sh", "-c", f'ulimit -d {memory >> 10}; exec "$@"', "sh"] if memory else []
    try:
        process = subprocess.Popen(
            [*capped, *git.argv(*args)],
            env=git.env,
            cwd=git.cwd or "/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except (OSError, ValueError) as cause:
        raise error("program_failed", "git", f"It could not start: {cause}.") from None

    def stop() -> None:
        with contextlib.suppress(OSError):
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)

    timer = threading.Timer(seconds, stop)
    timer.daemon = True
    timer.start()
    try:
        with process:
            assert process.stdout
            assert process.stderr
            if len(out := process.stdout.read(limit + 1)) > limit:
                stop()
            complaint = process.stderr.read().decode(errors="replace")
    finally:
        timer.cancel()
    if complaint and git.recover and git.recover(complaint):
        once = replace(git, recover=None)
        return excerpt(once, *args, limit=limit, seconds=seconds, memory=memory)
    complete = len(out) <= limit and process.returncode >= 0
    return Excerpt(out[:limit], process.returncode if complete else None)
