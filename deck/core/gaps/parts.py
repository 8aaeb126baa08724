"""What part a changed file plays in the checking of a change."""

import configparser
import json
import re
import tomllib
from collections.abc import Collection, Iterable
from typing import Any, Literal

from deck.core.changes import role_of
from deck.core.gaps.texts import Changed

Part = Literal[
    "rules",  # says who may merge, and what checks it
    "harness",  # decides which tests run, and how their outcome is read
    "test",
    "settings",  # of a linter, a type checker or coverage
    "source",
]

_RULES = re.compile(
    r"""^\.deck/ | (^|/)(
        \.github/(workflows|actions|hooks|rulesets)/ | \.gitlab-ci | \.circleci/ | \.ci/
      | \.buildkite/ | \.husky/ | \.githooks/ | \.claude/(settings|hooks) | \.codex/
      | (jenkinsfile|codeowners|\.?mcp\.json|\.pre-commit-config\.yaml|lefthook\.ya?ml
         |\.travis\.yml|azure-pipelines\.yml)$
    )""",
    re.VERBOSE | re.IGNORECASE,
)
_HARNESS = re.compile(
    r"""(^|/)(
        _pytest/ | node_modules/ | [^/]*\.(dist|egg)-info/entry_points\.txt$
      | (conftest\.py|(site|user)customize\.py|[^/]*\.pth|\.?pytest\.(ini|toml)|tox\.(ini|toml)
         |noxfile\.py|(jest|vitest|playwright|ava|karma)\.(config|setup|workspace)\.\w+
         |\.mocharc(\.\w+)?|\.taprc|\.npmrc|\.rspec|phpunit\.xml(\.dist)?|nextest\.toml)$
    )""",
    re.VERBOSE | re.IGNORECASE,
)
_SETTINGS = re.compile(
    r"(^|/)(\.?(mypy\.ini|ruff\.toml)|\.flake8|\.coveragerc|\.?pylintrc|pyrightconfig\.json"
    r"|\.(eslint|nyc|c8)rc[.\w]*|\.eslintignore|eslint\.config\.\w+|biome\.jsonc?|tsconfig[^/]*\.json"
    r"|\.?codecov\.ya?ml|\.golangci\.\w+|\.?clippy\.toml)$",
    re.IGNORECASE,
)
# Files that hold harness, settings and much else, such as the version.
_SECTIONS: dict[str, dict[Part, tuple[str, ...]]] = {
    "pyproject.toml": {
        "harness": ("tool/pytest", "tool/tox", "tool/hatch/envs", "project/entry-points/pytest11"),
        "settings": ("tool/coverage", "tool/ruff", "tool/mypy", "tool/pyright", "tool/pylint"),
    },
    "setup.cfg": {
        "harness": ("tool:pytest", "options.entry_points/pytest11"),
        "settings": ("flake8", "mypy", "coverage:run", "coverage:report"),
    },
    "package.json": {
        "harness": ("jest", "mocha", "ava", "tap"),
        "settings": ("eslintConfig", "c8", "nyc"),
    },
}
_NOT_TEST_DATA = re.compile(
    r"(^|/)(readme[^/]*|requirements[^/]*\.txt|\.gitignore)$", re.IGNORECASE
)
_PROSE = (".md", ".rst", ".adoc")
_INTERPRETER = r"(?:\S*/)?(?:(?:ba|z|da)?sh|python[\d.]*|node|ruby|perl|deno run|bun|source|\.)"
_RUNS = re.compile(
    rf"(?:^|[;&|(\n]|\bexec\s|\brun\s)\s*(?:\w+=\S*\s+)*(?:{_INTERPRETER}\s+(?:-[^m\s]\S*\s+)*)?"
    r"(-m\s+)?[\"']?([\w./-]+)"
)
_TASK_FILES = {"make": ("Makefile", "makefile", "GNUmakefile"), "just": ("justfile", "Justfile")}


def scripts_of(commands: Iterable[str]) -> frozenset[str]:
    """The paths that would be run by these commands, were they to exist in the tree."""
    found: set[str] = set()
    for command in commands:
        for module, word in _RUNS.findall(command):
            folder = word.replace(".", "/")
            found |= {f"{folder}.py", f"{folder}/__main__.py"} if module else {word}
            found.update(_TASK_FILES.get(word, ()))
    return frozenset(path.removeprefix("./") for path in found)


def part_at(path: str, scripts: Collection[str]) -> Part:
    if _RULES.search(path):
        return "rules"
    if _HARNESS.search(path):
        return "harness"
    # A folder named spec or testing may hold prose.
    prose = path.lower().endswith(_PROSE) and not re.search(r"(^|/)_*(tests?|snap\w*)_*/", path)
    if role_of(path) == "test" and not (prose or _NOT_TEST_DATA.search(path)):
        return "test"
    if path in scripts:
        return "harness"
    return "settings" if _SETTINGS.search(path) else "source"


def part_of(file: Changed, scripts: Collection[str], commands: str) -> Part:
    """A file that is renamed out of its part still counts in it."""
    parts = {part_at(file.path, scripts), part_at(file.change.old_path, scripts)}
    name = file.path.rpartition("/")[2]
    if name in _SECTIONS:
        parts.add(_mixed_part(file, name, commands))
    order: tuple[Part, ...] = ("rules", "harness", "test", "settings", "source")
    return min(parts, key=order.index)


def _mixed_part(file: Changed, name: str, commands: str) -> Part:
    try:
        old, new = _parsed(name, file.old), _parsed(name, file.new)
    except (ValueError, RecursionError, configparser.Error):
        return "harness"
    sections = dict(_SECTIONS[name])
    if name == "package.json":
        sections["harness"] += _scripts_run(old, commands) + _scripts_run(new, commands)
    changed = (
        part for part, keys in sections.items() if any(_at(old, k) != _at(new, k) for k in keys)
    )
    return next(changed, "source")


def _scripts_run(package: object, commands: str) -> tuple[str, ...]:
    """The npm scripts that a gate or the setup reaches."""
    scripts = _at(package, "scripts")
    scripts = scripts if isinstance(scripts, dict) else {}
    reached, texts = {"test", "install", "prepare"}, [commands, str(scripts.get("test"))]
    for text in texts:
        for word in set(re.findall(r"[\w:-]+", text)) & scripts.keys() - reached:
            reached.add(word)
            texts.append(str(scripts[word]))
    return tuple(f"scripts/{stage}{name}" for name in reached for stage in ("", "pre", "post"))


def _parsed(name: str, text: str | None) -> object:
    if text is None:
        raise ValueError("unreadable")
    if name.endswith(".toml"):
        return tomllib.loads(text)
    if name.endswith(".json"):
        return json.loads(text or "{}")
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    return {section: dict(parser[section]) for section in parser.sections()}


def _at(value: Any, keys: str) -> Any:
    for key in keys.split("/"):
        value = value.get(key) if isinstance(value, dict) else None
    return value
