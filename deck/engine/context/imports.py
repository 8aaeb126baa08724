"""Which folder imports what: a rough map, read from lines that look like imports."""

import posixpath
import re
import sys
from collections import Counter, defaultdict

from deck.engine.context.scene import Snapshot
from deck.engine.context.secrets import shown
from deck.engine.context.section import Section

_LIKELY = (
    r"""import |require[ (_]|(^| )from ["']|use |# *include|^[[:space:]]+([a-z_]+ )?"[^ ]+"$"""
)
_BY_SUFFIX = {
    suffix: re.compile(pattern)
    for suffixes, pattern in {
        ".py": r"^\s*(?:from ([\w.]+) import |import ([\w.]+)\s*(?:$|,|as |#))",
        ".js .jsx .mjs .cjs .ts .tsx .vue .svelte": r"""(?:from|import|require\() ?["']([^"' ]+)""",
        ".go": r'^(?:import |\t)(?:\w+ )?"([^" ]+)"$',
        ".rs": r"^\s*(?:pub )?use (\w+(?:::\w+)*)",
        ".java .kt .scala .swift": r"^import (?:static )?([\w.]+)",
        ".c .h .cc .cpp .hpp": r'^#\s*include\s*["<]([^">]+)',
        ".rb": r"""^\s*require ["']([^"']+)""",
    }.items()
    for suffix in suffixes.split()
}


def imports(snap: Snapshot) -> Section:
    own = {"crate"} | {part for path in snap.files() for part in path.split("/")[:-1][:2]}
    standard = sys.stdlib_module_names - own
    used: dict[str, Counter[str]] = defaultdict(Counter)
    for hit in snap.search([_LIKELY], "-E"):
        suffix = posixpath.splitext(hit.path)[1]
        if suffix not in _BY_SUFFIX or not (found := _BY_SUFFIX[suffix].search(hit.text[:300])):
            continue
        name, folder = found[found.lastindex or 0], posixpath.dirname(hit.path)
        if suffix == ".py" and name.partition(".")[0] in standard:
            continue
        if (target := _target(name, folder, suffix, own)) != _shallow(folder):
            used[_shallow(folder)][target] += 1
    items = [
        shown(f"{folder}: {', '.join(f'{name} ({n})' for name, n in names.most_common(15))}", 500)
        for folder, names in sorted(used.items())[:1000]
    ]
    about = f"What each folder imports most, and how often, in {snap.where}. Read from text alone."
    return Section(about, items, most=40)


def _target(name: str, folder: str, suffix: str, own: set[str]) -> str:
    """A folder of the project, or the name of a package."""
    if name.startswith("."):
        if suffix == ".py":
            rest = name.lstrip(".")
            name = "../" * (len(name) - len(rest) - 1) + rest.replace(".", "/")
        return _shallow(posixpath.normpath(posixpath.join(folder, name)))
    if "/" in name:
        parts = name.split("/")
        return "/".join(parts[: 5 if "." in parts[0] else 2 if name[0] == "@" else 1])
    parts = re.split(r"\.|::", name)
    if suffix in (".java", ".kt", ".scala"):
        return ".".join(parts[:-1][:4]) or name
    return _shallow("/".join(parts)) if parts[0] in own else parts[0]


def _shallow(path: str) -> str:
    parts = path.split("/")
    return "/".join(parts[: 3 if parts[0] in ("src", "packages") else 2]) or "."
