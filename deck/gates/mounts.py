"""Chooses the host's files that a gate can see: a read-only allow-list."""

import contextlib
import glob
import os
import pwd
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from deck.gates.scratch import scratch_root, warm_root
from deck.storage import files
from deck.storage.paths import WorkspaceDirs, cache_dir, config_file, state_dir

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")
_ETC = """
    alternatives ld.so.cache ld.so.conf ld.so.conf.d ld-musl-* passwd group nsswitch.conf hosts
    localtime timezone os-release debian_version protocols services mime.types locale.alias fonts
    terminfo python3* java* perl ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates
    pki/ca-trust pki/tls/certs pki/tls/cert.pem pki/tls/openssl.cnf crypto-policies
    maven/m2.conf maven/logging groovy php/*/mods-available php/*/cli R clang*
"""
RESOLVER = tuple(map(Path, ("/etc/resolv.conf", "/etc/host.conf", "/etc/gai.conf")))
# Global settings of tools installed under /usr, which can contain registry tokens.
_SYSTEM_SETTINGS = ("/usr/etc", "/usr/local/etc")
_CREDENTIALS = (".ssh", ".gnupg", ".aws", ".docker", ".kube", ".config/gh")
_SHARED = ("/tmp", "/var/tmp", "/run", "/var/run", "/etc", "/dev", "/proc", "/sys")


def real(path: Path | str) -> Path:
    """Resolve every link in a path."""
    return Path(os.path.realpath(path))


def within(path: Path, folders: Iterable[Path]) -> bool:
    """Whether `path` is one of `folders`, or is below one."""
    # Called for every link on PATH, where `is_relative_to` is many times slower.
    parts = path.parts
    return any(parts[: len(folder.parts)] == folder.parts for folder in folders)


def homes() -> list[Path]:
    """Return $HOME, and the account's home if it differs, since toolchains often stay there."""
    paths = [Path.home()]
    with contextlib.suppress(KeyError):  # An account with no passwd entry has no other home.
        paths.append(Path(pwd.getpwuid(os.geteuid()).pw_dir))
    return list(dict.fromkeys(map(real, paths)))


def worktrees(dirs: WorkspaceDirs) -> list[Path]:
    """List the workspace's working trees, which gates must not see.

    Raises DeckError if one cannot be located, since its programs could then reach a gate's PATH.
    """
    common = dirs.common_dir
    trees = [dirs.root, dirs.top]
    for name in files.names(common, "worktrees"):
        record = common / "worktrees" / name
        if os.path.isfile(record):  # A stray file, such as .DS_Store.
            continue
        pointer = files.read(common, "worktrees", name, "gitdir", limit=4096) or b""
        link = record / os.fsdecode(pointer).strip()
        # An agent wrote the pointer, and must not be able to hide an arbitrary folder.
        if link.name == ".git" and os.path.isfile(link):
            trees.append(real(link.parent))
    return list(dict.fromkeys(map(real, trees)))


class HiddenPaths(NamedTuple):
    """Paths that stay out of a sandbox, even inside a mounted folder."""

    hidden: tuple[Path, ...] = ()
    exempt: tuple[Path, ...] = ()  # allowed although below a hidden folder

    @classmethod
    def around(cls, folders: Iterable[Path], exempt: Iterable[Path] = ()) -> "HiddenPaths":
        """Hide `folders`, deck's own folders and the user's credentials."""
        own = (state_dir(), cache_dir(), scratch_root(), warm_root(), config_file().parent)
        secrets = [home / name for home in homes() for name in _CREDENTIALS]
        secrets += map(Path, _path_variable("SSH_AUTH_SOCK"))
        hidden = (*folders, *own, *secrets, *map(Path, _SYSTEM_SETTINGS))
        return cls(tuple(map(real, hidden)), tuple(exempt))

    def hides(self, path: Path) -> bool:
        """Whether `path` is hidden, or passes a hidden link, which an agent could redirect."""
        steps = (path, *path.parents)
        links = [real(step.parent) / step.name for step in steps if os.path.islink(step)]
        places = (real(path), *links)
        return any(within(each, self.hidden) and not within(each, self.exempt) for each in places)


# Each path that is mounted (True) or masked (False). A later entry overrides the one around it.
MountPlan = list[tuple[Path, bool]]


def can_mount(path: Path, privacy: HiddenPaths) -> bool:
    """Whether a sandbox may show `path`: it is not private, and contains no home or /etc."""
    return bool(_mountable([path], privacy))


def _mountable(paths: Iterable[Path], privacy: HiddenPaths) -> list[Path]:
    private = [*homes(), *map(real, (*_SHARED, *_path_variable("XDG_RUNTIME_DIR")))]
    too_wide = {each for folder in private for each in (folder, *folder.parents)}
    return [path for path in paths if real(path) not in too_wide and not privacy.hides(path)]


def plan_mounts(wanted: Iterable[Path], privacy: HiddenPaths) -> MountPlan:
    """Choose what to mount: the system's folders, and the safe ones of `wanted`."""
    system = [*SYSTEM, *(match for name in _ETC.split() for match in glob.glob(f"/etc/{name}"))]
    places = {Path(name) for name in system if os.path.exists(name)}
    present = (p for p in dict.fromkeys(wanted) if os.path.isdir(p) or os.path.isfile(p))
    for path in _mountable(present, privacy):
        places |= {Path(os.path.normpath(path)), real(path)}

    plan: MountPlan = [(Path(name), True) for name in SYSTEM if os.path.islink(name)]
    pending = sorted((place, True) for place in places)
    masked = [place for place in (*privacy.hidden, *homes()) if os.path.exists(place)]
    while pending:
        place, is_mount = pending.pop(0)
        if is_mount == is_visible(place, plan):
            continue
        plan.append((place, is_mount))
        source = real(place)
        inside = [each for each in masked if is_mount and each != source and within(each, [source])]
        pending = sorted(
            [*pending, *((place / each.relative_to(source), False) for each in inside)]
        )
    return plan


def is_visible(path: Path, plan: MountPlan) -> bool:
    """Whether a sandbox with these mounts shows `path`."""
    return next((shown for place, shown in reversed(plan) if within(path, [place])), False)


def mount_options(plan: MountPlan) -> list[str]:
    """Return bubblewrap's options for a plan."""
    options: list[str] = []
    for place, is_mount in plan:
        if str(place) in SYSTEM and os.path.islink(place):
            options += ["--symlink", os.readlink(place), str(place)]
        elif is_mount:
            options += ["--ro-bind", str(real(place)), str(place)]
        else:  # A read-only mount does not stop a connection to a socket.
            blank = ["--tmpfs"] if os.path.isdir(place) else ["--ro-bind", os.devnull]
            options += [*blank, str(place)]
    return options


def _path_variable(variable: str) -> list[str]:
    return [value] if os.path.isabs(value := os.environ.get(variable, "")) else []
