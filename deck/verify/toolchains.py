"""Finds what the programs on PATH need in order to run, without their owner's other files."""

import contextlib
import os
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

from deck.store.workspace import Workspace
from deck.verify.mounts import SYSTEM, Privacy, homes, real, within, worktrees

# The parts of an install root that hold programs. Its settings and credentials are not among them.
_PARTS = """
    bin sbin lib lib64 libexec include share pyvenv.cfg conda-meta ssl/cacert.pem ssl/cert.pem
    shims versions version plugins installs pyenv.d rbenv.d nodenv.d Cellar opt
"""
# A file that marks a kind of install root, and the further parts that this kind needs.
_MARKED_PARTS = {
    "pkg/tool": "pkg src api go.env VERSION",
    "release": "release conf jmods",
    "bin/volta-shim": "tools",
}
_ROOT_VARIABLES = {
    "pyenv": "PYENV_ROOT",
    "rbenv": "RBENV_ROOT",
    "nodenv": "NODENV_ROOT",
    "asdf": "ASDF_DATA_DIR",
    "mise": "MISE_DATA_DIR",
    "volta": "VOLTA_HOME",
}
_CHOICES = ("PYENV_VERSION", "RBENV_VERSION", "NODENV_VERSION", "RUSTUP_TOOLCHAIN", "JAVA_HOME")
_SYSTEM = tuple(map(Path, SYSTEM))


def own_environment(workspace: Workspace) -> list[Path]:
    """deck's own virtualenv, if it lies in the workspace.

    Any other one there is the agent's uncommitted word on what `pytest` means, so it stays out.
    Whoever can write this one can rewrite deck itself, so using it gives nothing more away.
    """
    prefix, trees = real(sys.prefix), worktrees(workspace)
    return [prefix] if within(prefix, trees) and prefix not in trees else []


def outside_path(workspace: Workspace) -> list[Path]:
    """PATH, less what an agent can fill: relative entries, and those in the workspace."""
    privacy = Privacy(tuple(worktrees(workspace)), tuple(own_environment(workspace)))
    entries = dict.fromkeys(map(Path, os.get_exec_path()))
    return [entry for entry in entries if entry.is_absolute() and not privacy.hides(entry)]


@dataclass
class Toolchains:
    privacy: Privacy
    path: list[Path] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    mounts: list[Path] = field(default_factory=list)
    roots: list[Path] = field(default_factory=list)
    _seen: set[Path] = field(default_factory=set)

    @classmethod
    def find(cls, path: list[Path], privacy: Privacy) -> "Toolchains":
        found = cls(privacy, [entry for entry in path if os.path.isdir(entry)])
        found.env = {name: os.environ[name] for name in _CHOICES if name in os.environ}
        if found._has("uv"):
            found.path += _uv_pythons()
        for entry in found.path:
            found._add_programs(entry)
            found._follow_links(entry)
        if found._has("rustup"):
            found._add_rustup()
        return found

    def _has(self, program: str) -> bool:
        return any(os.path.isfile(entry / program) for entry in self.path)

    def _add_programs(self, folder: Path) -> None:
        if folder in self._seen or self.privacy.hides(folder):
            return
        self._seen.add(folder)
        self.mounts.append(folder)
        self._add_programs(real(folder))
        if folder.name in ("bin", "sbin", "shims", "libexec"):
            self._add_root(folder.parent)
        elif folder.name == ".bin":
            self.mounts.append(folder.parent)

    def _add_root(self, root: Path) -> None:
        if root in self.roots or root == root.parent or real(root) in homes():
            return
        self.roots.append(root)
        if root.name == ".local":  # Its share/ holds every application's data.
            packages = list(root.glob("lib/python*"))
            self.mounts += [*packages, root / "lib/node_modules"]
            self.env |= {"PYTHONUSERBASE": str(root)} if packages else {}
            return
        more = [parts for mark, parts in _MARKED_PARTS.items() if os.path.exists(root / mark)]
        self.mounts += [root / part for part in " ".join([_PARTS, *more]).split()]
        if variable := _ROOT_VARIABLES.get(root.name.lstrip(".")):
            self.env.setdefault(variable, str(root))
        with contextlib.suppress(OSError, ValueError):
            settings = (root / "pyvenv.cfg").read_text()
            self._follow(root / "bin/python")
            if base := re.search(r"^home\s*=\s*(/.*?)\s*$", settings, re.MULTILINE):
                self._add_interpreter(Path(base[1]))

    def _add_interpreter(self, folder: Path) -> None:
        if any(folder.glob("python*")) or any(folder.glob("pypy*")):
            self._add_programs(folder)

    def _follow_links(self, folder: Path) -> None:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_symlink() and not within(real(entry.path), _SYSTEM):
                    self._follow(Path(entry.path))

    def _follow(self, link: Path) -> None:
        """Mount every step on the way from a link to its program."""
        if not (os.path.isfile(link) and os.access(link, os.X_OK)):
            return
        while os.path.islink(link):
            link = Path(os.path.normpath(real(link.parent) / os.readlink(link)))
            if self.privacy.hides(link):
                return
            if packages := [folder for folder in link.parents if folder.name == "node_modules"]:
                self.mounts.append(packages[-1])
            elif link.parent.name in ("bin", "libexec"):
                self._add_programs(link.parent)
            else:
                self.mounts.append(link)

    def _add_rustup(self) -> None:
        named = [Path(os.environ["RUSTUP_HOME"])] if "RUSTUP_HOME" in os.environ else []
        for root in (*named, *(home / ".rustup" for home in homes())):
            if os.path.isdir(root / "toolchains"):
                self.mounts += [root / "toolchains", root / "settings.toml"]
                self.env["RUSTUP_HOME"] = str(root)
                return


def _uv_pythons() -> list[Path]:
    """uv finds these on PATH, and so stays free to download another into the gate's own home."""
    stores = [home / ".local/share/uv/python" for home in homes()]
    if named := os.environ.get("UV_PYTHON_INSTALL_DIR"):
        stores = [Path(named)]
    return [folder for store in stores for folder in sorted(store.glob("*/bin"), reverse=True)]
