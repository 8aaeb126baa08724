"""YAML's reader keeps `0.50` as text and takes `null` for no value. In a schema, neither is."""

import math
import re
from typing import Any

_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_NUMBER = re.compile(r"[-+]?(\d{1,18}\.?\d{0,30}|\.\d{1,30})([eE][-+]?\d{1,3})?")


def as_meant(value: Any, *, in_schema: bool = False) -> Any:
    """A copy of a definition, in whose schemas numbers are numbers and `null` is a type."""
    if isinstance(value, list):
        return [as_meant(each, in_schema=in_schema) for each in value]
    if not isinstance(value, dict):
        return value
    copy = {k: as_meant(v, in_schema=in_schema or k == "schema") for k, v in value.items()}
    if in_schema and "type" in copy:
        types = copy["type"]
        if isinstance(types, list):
            copy["type"] = ["null" if each is None else each for each in types]
    # A parameter's default stands beside its schema.
    schema = copy if in_schema else copy.get("schema")
    keys: tuple[str, ...] = _BOUNDS if in_schema else ()
    if isinstance(schema, dict) and schema.get("type") == "number":
        keys += ("default", "const", "enum")
    return copy | {key: _number(copy[key]) for key in keys if key in copy}


def _number(value: object) -> object:
    if isinstance(value, list):
        return [_number(each) for each in value]
    if isinstance(value, str) and _NUMBER.fullmatch(value) and math.isfinite(float(value)):
        return float(value)
    return value
