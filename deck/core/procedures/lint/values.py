"""What the schemas say about the values that one fact can have. They may be invalid schemas."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from deck.core.procedures.conditions import Test
from deck.core.procedures.lint.schemas import target_of
from deck.core.procedures.model import Schema

OTHER = "\0"  # text that no condition can name
_KINDS = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array"}
_MAX_ITEMS = 1000


@dataclass(frozen=True)
class Values:
    sources: tuple[tuple[Any, Schema], ...]  # each schema that may apply, with its root
    required: bool = True

    @classmethod
    def of(cls, schemas: Iterable[Schema | None], *, required: bool = True) -> "Values":
        return cls(tuple((each, each) for each in schemas if each is not None), required)

    @cached_property
    def parts(self) -> list[tuple[Schema, Schema]]:
        """The sources with their references and branches spelt out."""
        found, seen, ahead = [], set(), list(self.sources)
        for part, root in ahead:
            if isinstance(part, dict) and id(part) not in seen:
                seen.add(id(part))
                found.append((part, root))
                inner = [each for key in ("allOf", "anyOf", "oneOf") for each in _list(part, key)]
                inner += [part.get("then"), part.get("else"), target_of(root, part.get("$ref"))]
                ahead += [(each, root) for each in inner]
        return found

    @property
    def fields(self) -> list[str]:
        named = (name for part, _ in self.parts for name in _properties(part))
        return [*named, *self._required_fields]

    @property
    def is_open(self) -> bool:
        """Whether it may well have fields that it does not name."""
        keys = ("additionalProperties", "patternProperties")
        if any(part.get(key, False) is not False for part, _ in self.parts for key in keys):
            return True
        return not self.fields and (not self.types or "object" in self.types)

    def field(self, name: str) -> "Values":
        held = ((_properties(part).get(name), root) for part, root in self.parts)
        sources = tuple((schema, root) for schema, root in held if schema is not None)
        return Values(sources, self.required and name in self._required_fields)

    @cached_property
    def types(self) -> set[str]:
        return {each for part, _ in self.parts for each in _types(part)}

    @cached_property
    def choices(self) -> list[Any] | None:
        """Every value, if they can be listed."""
        found: list[Any] = []
        for part, _ in self.parts:
            if "enum" in part or "const" in part:
                found += _list(part, "enum") or [part.get("const")]
            elif not _types(part) <= {"boolean", "null"}:
                return None
            else:
                found += [True, False] * ("boolean" in _types(part))
                found += [None] * ("null" in _types(part))
        return found or None

    def allows(self, value: object) -> bool:
        if value is None:
            return True
        if self.choices is not None:
            return value in self.choices
        kind = _KINDS.get(type(value), "object")
        return (
            not self.types or kind in self.types or (kind == "integer" and "number" in self.types)
        )

    def samples(self, tests: Iterable[Test]) -> list[Any]:
        """A value from each range that the tests tell apart."""
        absent = [None] * (not self.required or "null" in self.types)
        if self.choices is not None:
            return [*self.choices, *absent]
        tests = list(tests)
        named = [each for test in tests for each in (*(test.one_of or ()), *(test.none_of or ()))]
        bounds = [
            each for test in tests for each in (test.at_least, test.below) if each is not None
        ]
        types = self.types or ({"number"} if bounds else {"string"})
        found = [each for each in named if each is not None and not _is_number(each)]
        marks = [each for each in (*bounds, *named) if _is_number(each)]
        if types & {"number", "integer"}:
            found += self._around(marks, "minimum", "maximum", whole="number" not in types)
        if "array" in types:
            sizes = self._around([*marks, 1], "minItems", "maxItems", whole=True)
            found += [[OTHER] * size for size in sizes if 0 <= size <= _MAX_ITEMS]
        if "string" in types:
            found += [OTHER, *([] if self._bound("minLength") else [""])]
        found += [True, False] * ("boolean" in types) + [{OTHER: OTHER}] * ("object" in types)
        return [*found, *absent]

    def _around(self, marks: list[float], low: str, high: str, *, whole: bool) -> Iterator[Any]:
        least, most, step = self._bound(low), self._bound(high), 1 if whole else 0.001
        for mark in sorted({*marks, *(each for each in (least, most) if each is not None)} or {0}):
            for near in (mark, mark - step, mark + step):
                value = math.ceil(near) if whole else round(near, 9)
                if (least is None or value >= least) and (most is None or value <= most):
                    yield value

    def _bound(self, key: str) -> float | None:
        return next((part[key] for part, _ in self.parts if _is_number(part.get(key))), None)

    @property
    def _required_fields(self) -> list[str]:
        listed = (name for part, _ in self.parts for name in _list(part, "required"))
        return [name for name in listed if isinstance(name, str)]


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _list(part: Schema, key: str) -> list[Any]:
    value = part.get(key)
    return value if isinstance(value, list) else []


def _properties(part: Schema) -> dict[str, Any]:
    value = part.get("properties")
    return value if isinstance(value, dict) else {}


def _types(part: Schema) -> set[str]:
    written = _list(part, "type") or [part.get("type")]
    return {each for each in written if each in (*_KINDS.values(), "object", "null")}
