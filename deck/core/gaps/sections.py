"""Files that hold harness, settings and much else, such as the version."""

import configparser
import json
import tomllib
from typing import Any, Literal

from deck.core.gaps.commands import Reach, npm_scripts
from deck.core.gaps.texts import Changed

_LINTERS = ("flake8", "mypy", "coverage:run", "coverage:report")
_HARNESS = {
    "pyproject.toml": ("tool/pytest", "project/entry-points/pytest11"),
    "setup.cfg": ("tool:pytest", "options.entry_points/pytest11"),
    "tox.ini": ("pytest",),
    "pytest.ini": ("pytest",),
    "package.json": ("jest", "mocha", "ava", "tap"),
}
_SETTINGS = {
    "pyproject.toml": ("tool/coverage", "tool/ruff", "tool/mypy", "tool/pyright", "tool/pylint"),
    "setup.cfg": _LINTERS,
    "tox.ini": _LINTERS,
    "package.json": ("eslintConfig", "c8", "nyc"),
}
_OF_RUNNERS = {"tox": "tool/tox", "hatch": "tool/hatch/envs", "poe": "tool/poe", "pdm": "tool/pdm"}
MIXED = tuple(_HARNESS)


def changed_section(
    file: Changed, name: str, reach: Reach
) -> Literal["harness", "settings", "source"]:
    if file.old is None or file.new is None:
        return "harness"
    try:
        old, new = _parsed(name, file.old), _parsed(name, file.new)
    except (ValueError, RecursionError, configparser.Error):
        return "harness"
    # Even an empty pytest.ini outranks the other files.
    if name == "pytest.ini" and (file.is_new or file.is_gone):
        return "harness"
    if name == "package.json" and (
        npm_scripts(file.old, reach.words) != npm_scripts(file.new, reach.words)
    ):
        return "harness"
    harness = (*_HARNESS[name], *(key for word, key in _OF_RUNNERS.items() if word in reach.words))
    if any(_at(old, key) != _at(new, key) for key in harness):
        return "harness"
    settings = any(_at(old, key) != _at(new, key) for key in _SETTINGS.get(name, ()))
    return "settings" if settings else "source"


def _parsed(name: str, text: str) -> object:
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
    if isinstance(value, dict):
        # Declaring a marker chooses no test.
        value = {**value, **inner} if isinstance(inner := value.get("ini_options"), dict) else value
        return {key: each for key, each in value.items() if key not in ("markers", "ini_options")}
    return value
