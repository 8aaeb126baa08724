"""Compares two versions of a manifest, and lists the dependencies that differ. It runs no tool."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from defusedxml.ElementTree import fromstring

# A dependency's group (empty for the main one), its name, and its version or source.
_Entry = tuple[str, str, str]

_REQUIREMENTS_FILE = re.compile(
    r"(^|/)(requirements/[^/]+|[^/]*(requirements|constraints)[^/]*)\.(txt|in)$"
)
_REQUIREMENT = re.compile(r"([A-Za-z0-9][A-Za-z0-9._-]*)(\s*(?:[\[(<>=!~;@].*)?)")
_GRADLE_COORDINATE = re.compile(
    r"""^[ \t]*(\w+)[ \t(]+(?:\w+\()?["']([\w.-]+:[\w.-]+)(?::([^"'\n]*))?["']""", re.MULTILINE
)
_NPM_GROUPS = {
    "dependencies": "",
    "devDependencies": "dev",
    "peerDependencies": "peer",
    "optionalDependencies": "optional",
    "overrides": "override",
    "resolutions": "override",
}
_CARGO_GROUPS = {"dependencies": "", "dev-dependencies": "dev", "build-dependencies": "build"}


class DependencyChange(NamedTuple):
    """One dependency that a manifest added, changed or removed."""

    manifest: str
    name: str
    group: str  # such as dev; empty for the main dependencies
    old: str | None  # its version or source: empty if it names none, and None if it is not listed
    new: str | None

    @property
    def kind(self) -> Literal["added", "changed", "removed"]:
        return "added" if self.old is None else "removed" if self.new is None else "changed"

    @property
    def text(self) -> str:
        """The name, versions and group, such as `pytest >=7 → >=8 (dev)`."""
        versions = self.new or self.old
        if self.kind == "changed":
            versions = f"{self.old or 'any'} → {self.new or 'any'}"
        return " ".join(filter(None, [self.name, versions, self.group and f"({self.group})"]))


def is_manifest(path: str) -> bool:
    """Whether `dependency_changes` can read a file of this name."""
    return _parser_for(path) is not None


def dependency_changes(
    path: str, old: bytes | None, new: bytes | None
) -> list[DependencyChange] | None:
    """List the dependencies that differ, or return None if either version cannot be parsed.

    `old` or `new` is None on the side where the file does not exist.
    """
    try:
        before, after = _dependencies(path, old), _dependencies(path, new)
    except (ValueError, SyntaxError, RecursionError):  # An XML ParseError is a SyntaxError.
        return None
    return [
        DependencyChange(path, name, group, before.get((group, name)), after.get((group, name)))
        for group, name in sorted(before.keys() | after.keys())
        if before.get((group, name)) != after.get((group, name))
    ]


def _dependencies(path: str, content: bytes | None) -> dict[tuple[str, str], str]:
    """Map each group and name to its version. A name can be listed once for each platform."""
    if content is None or (parse := _parser_for(path)) is None:
        return {}
    found: dict[tuple[str, str], set[str]] = {}
    for group, name, version in parse(content.decode("utf-8-sig")):
        found.setdefault((group, name), set()).add(version)
    return {key: " | ".join(sorted(versions)) for key, versions in found.items()}


def _parser_for(path: str) -> Callable[[str], Iterator[_Entry]] | None:
    if _REQUIREMENTS_FILE.search(path):
        return _requirements
    return {
        "pyproject.toml": _pyproject,
        "package.json": _package_json,
        "Cargo.toml": _cargo,
        "go.mod": _go_mod,
        "pom.xml": _pom,
        "build.gradle": _gradle,
        "build.gradle.kts": _gradle,
        "libs.versions.toml": _gradle_catalog,
    }.get(path.rpartition("/")[2])


def _table(document: object, *keys: str) -> Mapping[str, Any]:
    """Return the table below `keys`, which is empty if it is missing. Raises ValueError."""
    if not isinstance(document, dict):
        raise ValueError("expected a table")
    return _table(document.get(keys[0], {}), *keys[1:]) if keys else document


def _version_text(value: object) -> str:
    """Return a version, or a table such as `{git = "…", tag = "v1"}`, as one string."""
    if isinstance(value, dict):
        rest = (f"{key}={_version_text(value[key])}" for key in sorted(value) if key != "version")
        return " ".join(filter(None, [_version_text(value.get("version", "")), *rest]))
    if isinstance(value, list):
        return ",".join(sorted(map(_version_text, value)))
    return value if isinstance(value, str) else json.dumps(value, default=str)


def _entries(group: str, table: Mapping[str, Any]) -> Iterator[_Entry]:
    return ((group, name, _version_text(value)) for name, value in table.items())


def _requirement(group: str, text: str) -> _Entry:
    """Split a Python requirement. A bare URL or path is its own name."""
    if not (found := _REQUIREMENT.fullmatch(text.strip())):
        return group, text.strip(), ""
    version, _, marker = found[2].partition(";")
    parts = ["".join(version.split()), " ".join(marker.split())]
    return group, re.sub(r"[-_.]+", "-", found[1]).lower(), "; ".join(parts).removesuffix("; ")


def _requirement_list(group: str, listed: object) -> Iterator[_Entry]:
    if not isinstance(listed, list):
        raise ValueError("expected a list")
    return (_requirement(group, _version_text(each)) for each in listed)


def _requirements(text: str) -> Iterator[_Entry]:
    for row in re.sub(r"\\\r?\n", " ", text).splitlines():
        words = re.sub(r"(^|\s)#.*", "", row).split()
        # An option such as --index-url is listed too, since it decides what is installed.
        if kept := " ".join(word for word in words if not word.startswith("--hash=")):
            yield _requirement("", kept)


def _pyproject(text: str) -> Iterator[_Entry]:
    document = tomllib.loads(text)
    project, uv = _table(document, "project"), _table(document, "tool", "uv")
    lists = [
        ("", project.get("dependencies", [])),
        ("build", _table(document, "build-system").get("requires", [])),
        ("dev", uv.get("dev-dependencies", [])),
        ("override", uv.get("override-dependencies", [])),
        *_table(project, "optional-dependencies").items(),
        *_table(document, "dependency-groups").items(),
    ]
    for group, listed in lists:
        yield from _requirement_list(group, listed)
    yield from _entries("source", _table(uv, "sources"))
    poetry = _table(document, "tool", "poetry")
    yield from _entries("", _table(poetry, "dependencies"))
    yield from _entries("dev", _table(poetry, "dev-dependencies"))
    for group, table in _table(poetry, "group").items():
        yield from _entries(group, _table(table, "dependencies"))


def _package_json(text: str) -> Iterator[_Entry]:
    document = json.loads(text)
    for key, group in _NPM_GROUPS.items():
        yield from _entries(group, _table(document, key))
    yield from _entries("override", _table(document, "pnpm", "overrides"))


def _cargo(text: str) -> Iterator[_Entry]:
    document = tomllib.loads(text)
    scopes = [("", document), ("workspace", _table(document, "workspace"))]
    for scope, table in (*scopes, *_table(document, "target").items()):
        for key, group in _CARGO_GROUPS.items():
            yield from _entries(f"{scope} {group}".strip(), _table(table, key))
    for table in _table(document, "patch").values():
        yield from _entries("patch", _table(table))


def _go_mod(text: str) -> Iterator[_Entry]:
    block = None
    for row in text.splitlines():
        words = row.partition("//")[0].replace("(", " ( ").replace(")", " ) ").split()
        if words[1:] == ["("] or words == [")"]:
            block = words[0] if words[1:] else None
        elif words and words[1:] != ["(", ")"]:
            directive, *rest = [block, *words] if block else words
            if directive in ("require", "replace"):
                if len(rest) < 2:
                    raise ValueError("expected a module and a version")
                yield "" if directive == "require" else directive, rest[0], " ".join(rest[1:])
    if block:
        raise ValueError("a block is not closed")


def _pom(text: str) -> Iterator[_Entry]:
    project = fromstring(text)
    properties = {
        each.tag.rpartition("}")[2]: (each.text or "").strip()
        for each in project.iterfind("{*}properties/*")
    }
    for tag, group in (("dependency", ""), ("plugin", "plugin"), ("parent", "parent")):
        for each in project.iterfind(f".//{{*}}{tag}"):
            owner, name, version, scope = (
                each.findtext(f"{{*}}{field}", "").strip()
                for field in ("groupId", "artifactId", "version", "scope")
            )
            if version.startswith("${"):
                version = properties.get(version[2:-1], version)
            yield scope or group, f"{owner}:{name}".removeprefix(":"), version


def _gradle(text: str) -> Iterator[_Entry]:
    """Yield the coordinates that are written out. A build script can compute others."""
    for configuration, name, version in _GRADLE_COORDINATE.findall(text):
        yield configuration.removeprefix("implementation"), name, version


def _gradle_catalog(text: str) -> Iterator[_Entry]:
    document = tomllib.loads(text)
    for key, group in (("libraries", ""), ("plugins", "plugin"), ("versions", "version")):
        yield from _entries(group, _table(document, key))
