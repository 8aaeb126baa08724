"""Packs the lock into one file that needs only a Python, and finds a Python that will last."""

import functools
import importlib.metadata
import importlib.util
import io
import marshal
import os
import sys
import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path

import yaml

import deck.lock
from deck.core.diagnostics import error
from deck.git.command import run, scrubbed_env

# Neither the environment nor anything installed beside the interpreter has a say.
ISOLATED = ("-I", "-S")
_SYSTEM_PYTHONS = ("/usr/bin/python3", "/usr/local/bin/python3", "/opt/homebrew/bin/python3")


def build_zipapp(lock_id: str, root: str, anchors: Iterable[str]) -> bytes:
    call = f"main({lock_id!a}, {root!a}, {sorted(anchors)!a})"
    members = {
        "__main__.py": f"from deck.lock.hook import main\nraise SystemExit({call})\n".encode(),
        "deck/__init__.py": b"",
        "yaml/LICENSE": _yaml_licence(),
    }
    for folder, package in (("deck/lock", deck.lock), ("yaml", yaml)):
        for source in Path(package.__path__[0]).glob("*.py"):
            members[f"{folder}/{source.name}"] = source.read_bytes()
    members.pop("yaml/cyaml.py", None)
    sources = {name: source for name, source in members.items() if name.endswith(".py")}
    members.update({f"{name}c": _compiled(name, source) for name, source in sources.items()})
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name in sorted(members):
            archive.writestr(zipfile.ZipInfo(name), members[name])
    return packed.getvalue()


def find_interpreter(zipapp: bytes, repo: Path) -> str:
    """The first Python that really runs the hook in `repo`. Never a virtual environment's."""
    base = Path(sys.base_prefix, "bin")
    own = (str(base / "python3"), str(base / f"python3.{sys.version_info.minor}"))
    said = "none was found"
    with tempfile.NamedTemporaryFile(prefix="deck-", suffix=".pyz") as file:
        file.write(zipapp)
        file.flush()
        for python in dict.fromkeys((*_SYSTEM_PYTHONS, *own)):
            if os.access(python, os.X_OK):
                # A push of nothing still reads the refs and the policy.
                result = run([python, *ISOLATED, file.name], env=scrubbed_env(), cwd=repo)
                if result.code == 0:
                    return python
                said = f"{python} said: {result.complaint}"
    message = f"No Python outside a virtual environment can run the hook ({said})."
    raise error("no_interpreter", repo, message, "Install the system's python3, 3.9 or later.")


@functools.cache
def _compiled(name: str, source: bytes) -> bytes:
    """Spares each push the compiling (PEP 552, unchecked). Another Python reads the source."""
    header = importlib.util.MAGIC_NUMBER + b"\1\0\0\0" + importlib.util.source_hash(source)
    return header + marshal.dumps(compile(source, name, "exec", dont_inherit=True))


def _yaml_licence() -> bytes:
    installed = importlib.metadata.distribution("PyYAML")
    text = installed.read_text("licenses/LICENSE") or installed.read_text("LICENSE")
    # Some systems package the text apart from the code.
    return (text or "PyYAML is under the MIT licence: https://pyyaml.org\n").encode()
