"""Reads JSON leniently: a missing or mistyped value is an empty one, never a crash."""

from typing import Any

from deck.core.github.records import is_commit


def at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text(value: Any, *path: str) -> str:
    return found if isinstance(found := at(value, *path), str) else ""


def number(value: Any, *path: str) -> int | None:
    found = at(value, *path)
    return found if type(found) is int else None


def flag(value: Any, *path: str) -> bool | None:
    return found if isinstance(found := at(value, *path), bool) else None


def items(value: Any, *path: str) -> list[Any]:
    return found if isinstance(found := at(value, *path), list) else []


def commit(value: Any, *path: str) -> str | None:
    return found if is_commit(found := text(value, *path)) else None
