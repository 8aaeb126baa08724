"""Finds what the programs on PATH need in order to run, without their owner's other files."""

import contextlib
import os
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

from deck.gates.mounts import SYSTEM, HiddenPaths, homes, real, within, worktrees
from deck.storage.paths import WorkspaceDirs

# The parts of an install root that contain programs. Settings and credentials are left out.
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
_VERSION_VARIABLES = (
    "PYENV_VERSION",
    "RBENV_VERSION",
    "NODENV_VERSION",
    "RUSTUP_TOOLCHAIN",
    "JAVA_HOME",
)
VARIABLES = (*_VERSION_VARIABLES, "RUSTUP_HOME", "UV_PYTHON_INSTALL_DIR")  # all that are read here
_SYSTEM = tuple(map(Path, SYSTEM))


def own_environment(dirs: WorkspaceDirs) -> list[Path]:
    """Return deck's own virtualenv, if it is in the workspace.

    Any other virtualenv there stays hidden, since an agent could replace `pytest` in it without a
    commit. Whoever can write this one can rewrite deck itself, so using it adds no risk.
    """
    prefix, trees = real(sys.prefix), worktrees(dirs)
    return [prefix] if within(prefix, trees) and prefix not in trees else []


def trusted_path(dirs: WorkspaceDirs) -> list[Path]:
    """Return PATH without the entries that an agent can write: relative or in the workspace."""
    privacy = HiddenPaths(tuple(worktrees(dirs)), tuple(own_environment(dirs)))
    entries = dict.fromkeys(map(Path, os.get_exec_path()))
    return [entry for entry in entries if entry.is_absolute() and not privacy.hides(entry)]


@dataclass
class Toolchains:
    """The PATH, variables and mounts that let a gate run the user's programs."""

    privacy: HiddenPaths
    path: list[Path] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    mounts: list[Path] = field(default_factory=list)
    roots: list[Path] = field(default_factory=list)
    _visited: set[Path] = field(default_factory=set)

    @classmethod
    def find(cls, path: list[Path], privacy: HiddenPaths) -> "Toolchains":
        """Collect what the programs on `path` need, apart from hidden paths."""
        tools = cls(privacy, [entry for entry in path if os.path.isdir(entry)])
        tools.env = {name: os.environ[name] for name in _VERSION_VARIABLES if name in os.environ}
        if tools._has("uv"):
            tools.path += _uv_pythons()
        searched: set[Path] = set()  # /bin is often /usr/bin, which has hundreds of links.
        for entry in tools.path:
            tools._add_programs(entry)
            if (folder := real(entry)) not in searched:
                searched.add(folder)
                tools._follow_links(entry)
        if tools._has("rustup"):
            tools._add_rustup()
        return tools

    def _has(self, program: str) -> bool:
        return any(os.path.isfile(entry / program) for entry in self.path)

    def _add_programs(self, folder: Path) -> None:
        if folder in self._visited or self.privacy.hides(folder):
            return
        self._visited.add(folder)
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
        if root.name == ".local":  # Its share/ contains every application's data.
            packages = list(root.glob("lib/python*"))
            self.mounts += [*packages, root / "lib/node_modules"]
            self.env |= {"PYTHONUSERBASE": str(root)} if packages else {}
            return
        more = [parts for mark, parts in _MARKED_PARTS.items() if os.path.exists(root / mark)]
        self.mounts += [root / part for part in " ".join([_PARTS, *more]).split()]
        if variable := _ROOT_VARIABLES.get(root.name.lstrip(".")):
            self.env.setdefault(variable, str(root))
        with contextlib.suppress(OSError, ValueError):  # The gate only gets fewer mounts.
            settings = (root / "pyvenv.cfg").read_text()
            self._follow(root / "bin/python")
            if base := re.search(r"^home\s*=\s*(/.*?)\s*$", settings, re.MULTILINE):
                self._add_interpreter(Path(base[1]))

    def _add_interpreter(self, folder: Path) -> None:
        if any(folder.glob("python*")) or any(folder.glob("pypy*")):
            self._add_programs(folder)

    def _follow_links(self, folder: Path) -> None:
        is_system = within(real(folder), _SYSTEM)
        with (
            contextlib.suppress(OSError),  # The gate only gets fewer mounts.
            os.scandir(folder) as entries,
        ):
            for link in (entry.path for entry in entries if entry.is_symlink()):
                if is_system and "/" not in os.readlink(link):
                    continue  # It names another entry here. Resolving hundreds of them is slow.
                if not within(real(link), _SYSTEM):
                    self._follow(Path(link))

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
