"""A JSON Schema validator that an agent's schema cannot stall, or send to the network."""

import time
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from deck.core.procedures.model import Schema

if TYPE_CHECKING:
    from jsonschema.protocols import Validator
    from pydantic_core import SchemaValidator

MAX_PATTERN = 1000
MAX_SECONDS = 2.0
NO_PATTERN_PROPERTIES = "deck does not follow patternProperties; use propertyNames with a pattern"


class UnsafeSchemaError(Exception):
    """Its text is a clause that says why."""


def validator_of(schema: Schema) -> "Validator":
    """Checking with it may raise UnsafeSchemaError. Use it at once: its time is running."""
    from jsonschema import Draft202012Validator, ValidationError
    from jsonschema.validators import extend, validator_for
    from referencing import Registry

    stock, deadline = validator_for(schema, Draft202012Validator), time.monotonic() + MAX_SECONDS

    def timed(keyword: Any) -> Any:
        def check(*given: Any) -> Any:
            if time.monotonic() > deadline:
                raise UnsafeSchemaError(f"checking takes more than {MAX_SECONDS:g} seconds")
            return keyword(*given)

        return check

    def pattern(_: object, wanted: str, value: object, __: object) -> Iterator[ValidationError]:
        if isinstance(value, str):
            text = value.encode(errors="replace").decode()
            if not compiled(wanted).isinstance_python(text):
                yield ValidationError(f"{value!r} does not match {wanted!r}")

    keywords = {
        name: timed(each) for name, each in {**stock.VALIDATORS, "pattern": pattern}.items()
    }
    kind = extend(stock, keywords)  # type: ignore[no-untyped-call]
    validator: Validator = kind(_plain(schema), registry=Registry())
    return validator


@lru_cache(maxsize=256)
def compiled(pattern: str) -> "SchemaValidator":
    """With pydantic's engine, whose time is linear. Python's can take years on a short text."""
    from pydantic_core import SchemaError, SchemaValidator, core_schema

    if len(pattern) > MAX_PATTERN:
        raise UnsafeSchemaError(f"a pattern is longer than {MAX_PATTERN} characters")
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
    except (SchemaError, UnicodeError):
        why = "is too large, or uses a look-around or a back-reference"
        raise UnsafeSchemaError(f"the pattern {pattern[:80]!r} {why}") from None


def _plain(part: Any) -> Any:
    """Without `$schema`, which would bring the stock validator back."""
    if isinstance(part, list):
        return list(map(_plain, part))
    if not isinstance(part, dict):
        return part
    if isinstance(part.get("patternProperties"), dict):
        raise UnsafeSchemaError(NO_PATTERN_PROPERTIES)
    kept = (each for each in part.items() if each[0] != "$schema" or not isinstance(each[1], str))
    return {key: _plain(value) for key, value in kept}
