"""Conditions and placeholders. Both see only what the journal holds, so a replay never differs."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from deck.core.authored import Authored

Facts = Mapping[str, Any]
ROOTS = (
    "task",
    "params",
    "response",
    "answers",
    "attempt",
    "visits",
    "gates",
    "faults",
    "grounding",
)
PLACEHOLDER = re.compile(r"\{((?:" + "|".join(ROOTS) + r")(?:[.|][\w-]+)*)\}")


class Test(Authored):
    __test__ = False  # pytest would collect it

    one_of: tuple[Any, ...] | None = None
    none_of: tuple[Any, ...] | None = None
    at_least: float | None = None
    below: float | None = None
    empty: bool | None = None

    def passes(self, value: object) -> bool:
        size = len(value) if isinstance(value, list) else value
        number = size if isinstance(size, int | float) else None
        return (
            (self.one_of is None or value in self.one_of)
            and (self.none_of is None or value not in self.none_of)
            and (self.at_least is None or (number is not None and number >= self.at_least))
            and (self.below is None or (number is not None and number < self.below))
            and (self.empty is None or self.empty == (value in (None, "", [], {})))
        )


def _as_test(value: object) -> object:
    if isinstance(value, dict):
        return value
    return {"oneOf": value if isinstance(value, list) else [value]}


Condition = Annotated[
    dict[str, Annotated[Test, BeforeValidator(_as_test)]],
    Field(
        description="Every fact, such as response.verdict, must have its value or pass its test."
    ),
]


def holds(condition: Mapping[str, Test], facts: Facts) -> bool:
    return all(test.passes(look_up(path, facts)) for path, test in condition.items())


def look_up(path: str, facts: Facts) -> Any:
    value: Any = facts
    for part in steps_of(path):
        value = value.get(part) if isinstance(value, Mapping) else None
    return value


def steps_of(path: str) -> list[str]:
    """A gate's name may itself hold dots."""
    return path.split(".", 1 if path.startswith("gates.") else -1)


def fill(text: str, facts: Facts) -> str:
    """Replace each `{params.name}`. `{a|b}` takes the first that has a value."""

    def worded(found: re.Match[str]) -> str:
        values = (look_up(path, facts) for path in found[1].split("|"))
        return in_words(next((each for each in values if each not in (None, "", [])), "none"))

    return PLACEHOLDER.sub(worded, text)


def in_words(value: object) -> str:
    if isinstance(value, list):
        return "; ".join(map(in_words, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
