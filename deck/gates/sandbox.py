"""Finds a way to isolate gates: the user's own command, or else bubblewrap."""

import errno
import os
import shlex
import shutil
import stat
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from deck.config.loading import load_config
from deck.gates.layers import Layers
from deck.gates.mounts import RESOLVER, HiddenPaths, mount_options, plan_mounts
from deck.gates.scratch import scratch_folder, scratch_root
from deck.git.command import run
from deck.model.diagnostics import DeckError
from deck.storage.paths import config_file

NEW_SESSION = "--new-session"
# Without --cap-drop, a gate that root starts could remount what is read-only.
_BUBBLEWRAP = ("--unshare-all", "--die-with-parent", NEW_SESSION, "--cap-drop", "ALL")
_INSIDE = Path("/deck")
_OBJECTS_INSIDE = Path("/deck-objects")
APPARMOR_LIMIT = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


@dataclass(frozen=True)
class Sandbox:
    """A program that isolates gates, and how to call it."""

    isolation: Literal["bubblewrap", "command"]
    argv: tuple[str, ...]

    @property
    def needs_privileges(self) -> bool:
        """Whether it may gain privileges as it starts, which a Landlock rule would prevent."""
        return self.isolation == "command" or bool(os.stat(self.argv[0]).st_mode & stat.S_ISUID)

    def inside(self, scratch: Path) -> Path:
        """Return the path of the writable folder, as a command in the sandbox sees it."""
        return _INSIDE if self.isolation == "bubblewrap" else scratch

    @property
    def objects_inside(self) -> Path | None:
        """Where the mirror's objects are mounted. deck can add no mount to the user's command."""
        return _OBJECTS_INSIDE if self.isolation == "bubblewrap" else None

    def prefix(
        self,
        layers: Layers,
        *,
        network: bool,
        mounts: Sequence[Path],
        privacy: HiddenPaths,
        objects: Path | None = None,
    ) -> list[str]:
        """Return the arguments that go before a command to run it in the checkout."""
        if self.isolation == "command":
            return [
                word.replace("{scratch}", str(layers.live))
                .replace("{checkout}", str(layers.checkout))
                .replace("{network}", "host" if network else "none")
                for word in self.argv
            ]
        writable = ["--bind", str(layers.live)]
        if layers.lower:
            writable = [word for folder in layers.lower for word in ("--overlay-src", str(folder))]
            writable += ["--overlay", str(layers.live), str(layers.temp / "overlay")]
        return [
            *self.argv,
            *_BUBBLEWRAP,
            *(["--share-net"] if network else []),
            *("--proc", "/proc", "--dev", "/dev"),
            # On disk, since a RAM disk would let temporary files use up the memory.
            *("--bind", str(layers.temp / "tmp"), "/tmp"),
            *("--bind", str(layers.temp / "var-tmp"), "/var/tmp"),
            *mount_options(plan_mounts([*mounts, *(RESOLVER if network else ())], privacy)),
            *(("--ro-bind", str(objects), str(_OBJECTS_INSIDE)) if objects else ()),
            *(*writable, str(_INSIDE), "--chdir", str(_INSIDE / "checkout"), "--"),
        ]

    @property
    def has_overlays(self) -> bool:
        """Whether it can mount an overlay, which needs bubblewrap 0.11 and Linux 5.11."""
        return self.isolation == "bubblewrap" and _probe(self, overlay=True) is None


def find_sandbox() -> Sandbox | None:
    """Return a sandbox that works, or None. Each is probed once in each process."""
    result = _sandbox_or_reason()
    return result if isinstance(result, Sandbox) else None


def probe_bubblewrap_early() -> None:
    """Probe bubblewrap before a job's variables are known. Only a success is kept."""
    if (program := shutil.which("bwrap")) and _probe(_bubblewrap(program)):
        _probe.cache_clear()


def why_no_sandbox() -> str | None:
    """Return the cause and the next step, or None if there is a sandbox."""
    result = _sandbox_or_reason()
    return result if isinstance(result, str) else None


def _sandbox_or_reason() -> Sandbox | str:
    try:
        command = load_config().sandbox
    except DeckError as refusal:
        return str(refusal.diagnostic)
    if command:
        failure = _probe(sandbox := Sandbox("command", command))
        advice = f"Fix `sandbox` in {config_file()}."
        return f"The sandbox command failed: {failure}. {advice}" if failure else sandbox
    advice = f"name an isolation command as `sandbox` in {config_file()}."
    if (program := shutil.which("bwrap")) is None:
        if sys.platform != "linux":
            return f"bubblewrap runs only on Linux, so {advice}"
        return f"bubblewrap is not installed. Install it, or {advice}"
    if failure := _probe(sandbox := _bubblewrap(program)):
        if os.strerror(errno.ENOSPC) in failure and "namespace" not in failure:
            _probe.cache_clear()  # It will work once there is space.
            return f"The disk of {scratch_root()} is full. Free some space."
        if _is_on(APPARMOR_LIMIT):
            remedy = apparmor_remedy(os.path.realpath(program))
            return f"AppArmor keeps bubblewrap from making a user namespace. Allow it: {remedy}"
        return f"bubblewrap cannot run here: {failure}. Allow user namespaces, or {advice}"
    return sandbox


def _bubblewrap(program: str) -> Sandbox:
    return Sandbox("bubblewrap", (os.path.realpath(program),))


def apparmor_remedy(program: str) -> str:
    """Return the command that lifts Ubuntu's limit on user namespaces for bubblewrap alone."""
    profile = f'abi <abi/4.0>, profile deck-bwrap "{program}" flags=(unconfined) {{ userns, }}'
    file = "/etc/apparmor.d/deck-bwrap"
    return f"echo {shlex.quote(profile)} | sudo tee {file} && sudo apparmor_parser -r {file}"


def _is_on(setting: Path) -> bool:
    return os.access(setting, os.R_OK) and setting.read_text().strip() == "1"


@cache
def _probe(sandbox: Sandbox, *, overlay: bool = False) -> str | None:
    """Run a trivial command in the sandbox, and return the error, if any."""
    try:
        with scratch_folder() as scratch:
            layers = Layers(scratch)
            layers.create()
            (layers.checkout / "old").mkdir(parents=True)
            layers.add_cached([], overlay=overlay)
            layers.reset_temp()
            prefix = sandbox.prefix(layers, network=False, mounts=(), privacy=HiddenPaths())
            env = {"PATH": os.environ.get("PATH", os.defpath), "HOME": str(Path.home())}
            # An overlay can replace a folder only if the file system has extended attributes.
            script = "rmdir old && mkdir old && : > ran" if overlay else ": > ran"
            result = run([*prefix, "/bin/sh", "-c", script], env=env, cwd=layers.checkout)
            if result.code != 0:
                return result.complaint.removesuffix(".") or f"it exited with {result.code}"
            ran = (layers.checkout / "ran").exists()
            return None if ran else "it did not run its arguments in {checkout}"
    except DeckError as refusal:
        return refusal.diagnostic.message.removesuffix(".")
    except OSError as cause:
        return str(cause)
