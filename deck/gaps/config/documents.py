"""Parses TOML, INI, JSON and YAML settings, compares them key by key, and writes some back."""

import configparser
import copy
import io
import json
import re
import tomllib
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

import yaml

from deck.lock.decoding import DocumentError
from deck.lock.document import load

Table = dict[str, Any]
Format = Literal["toml", "ini", "json", "yaml"]

_FORMATS: dict[Format, str] = {
    "toml": r"(\.toml|staticcheck\.conf|\.cargo/config)\Z",
    "ini": r"(\.ini|\.cfg|\.flake8|\.coveragerc|pylintrc)\Z",
    "json": r"(\.jsonc?|\.(c8|nyc|eslint|prettier)rc)\Z",
    "yaml": r"\.ya?ml\Z",
}
# Each matches strings too, so that nothing inside one is taken for a comment or a comma.
_JSON_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*"?)|//[^\n]*|/\*[\s\S]*?(?:\*/|\Z)')
_JSON_LAST_COMMA = re.compile(r'("(?:\\.|[^"\\\n])*"?)|,(?=\s*[]}])')
_MAX_DEPTH = 32  # Comparing and copying values is recursive, so a deeper file is not read.


class Setting(NamedTuple):
    """One value that differs between the base and the candidate. None stands for no value."""

    keys: tuple[str, ...]
    old: Any = None
    new: Any = None

    @property
    def name(self) -> str:
        return ".".join(self.keys)


def parse_settings(path: str, text: str | None) -> Table | None:
    """Return a file's settings. Return None if it is unreadable, invalid or in another format."""
    if text is None or (kind := _format_of(path)) is None:
        return None
    try:
        value = _parse(kind, text) if text.strip() else {}
    except (ValueError, RecursionError, configparser.Error, DocumentError):
        return None
    return value if isinstance(value, dict) and not _is_too_deep(value) else None


def value_at(table: Any, *keys: str) -> Any:
    """Return the value under `keys`, or None."""
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def strings_at(table: Any, *keys: str) -> list[str]:
    """Return the strings of the list under `keys`."""
    value = value_at(table, *keys)
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []


def changed_settings(old: Any, new: Any, keys: tuple[str, ...] = ()) -> Iterator[Setting]:
    """Yield each value that differs. A list is one value, and so is a table with nothing in it."""
    if old == new:
        return
    are_tables = all(each is None or isinstance(each, dict) for each in (old, new))
    if are_tables and (names := {**(old or {}), **(new or {})}):
        for name in names:
            yield from changed_settings(value_at(old, name), value_at(new, name), (*keys, name))
    else:
        yield Setting(keys, old, new)


def with_old_values(old: Table, new: Table, settings: Iterable[Setting]) -> Table:
    """Return `new` with the old value of each setting, and without tables that only they needed."""
    restored = copy.deepcopy(new)
    for setting in settings:
        tables = [restored]
        for key in setting.keys[:-1]:
            tables.append(tables[-1].setdefault(key, {}))
        if setting.old is not None:
            tables[-1][setting.keys[-1]] = setting.old
            continue
        tables[-1].pop(setting.keys[-1], None)
        for depth in range(len(tables) - 1, 0, -1):
            if not tables[depth] and value_at(old, *setting.keys[:depth]) is None:
                del tables[depth - 1][setting.keys[depth - 1]]
    return restored


def render_settings(path: str, table: Table, like: str) -> str:
    """Return the text of a file with these settings. JSON gets the indentation of `like`."""
    kind = _format_of(path)
    if kind == "toml":
        import tomlkit

        return tomlkit.dumps(table)
    if kind == "json":
        indent = re.search(r'^([ \t]+)"', like, re.MULTILINE)
        return json.dumps(table, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n"
    if kind == "yaml":
        return yaml.safe_dump(table, sort_keys=False)
    parser, text = _ini_parser(), io.StringIO()
    parser.read_dict(table)
    parser.write(text)
    return text.getvalue()


def _is_too_deep(table: Table) -> bool:
    level: list[Any] = [table]
    for _ in range(_MAX_DEPTH):
        nested = (each.values() if isinstance(each, dict) else each for each in level)
        level = [each for values in nested for each in values if isinstance(each, dict | list)]
    return bool(level)


def _format_of(path: str) -> Format | None:
    return next((kind for kind, pattern in _FORMATS.items() if re.search(pattern, path)), None)


def _parse(kind: Format, text: str) -> object:
    if kind == "toml":
        return tomllib.loads(text)
    if kind == "json":
        return json.loads(_JSON_LAST_COMMA.sub(r"\1", _JSON_COMMENT.sub(r"\1", text)))
    if kind == "yaml":
        return load(text.encode()).value or {}
    if re.search(r"[^\S\n]{200}", text):
        raise ValueError("configparser takes quadratic time over a run of spaces")
    parser = _ini_parser()
    parser.read_string(text)
    return {section: dict(parser[section]) for section in parser.sections()}


class _CaseSensitiveParser(configparser.RawConfigParser):
    def optionxform(self, optionstr: str) -> str:
        return optionstr


def _ini_parser() -> configparser.RawConfigParser:
    """Return a parser for which `[DEFAULT]` is a section like any other."""
    return _CaseSensitiveParser(strict=False, default_section="\0")
