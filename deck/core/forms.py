"""A response schema as the fields of a form, and what was typed into them as a response."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal["line", "text", "number", "choice", "list", "json"]

WHOLE = ""  # in place of a field's name: the response itself
_MOST_FIELDS, _MOST_CHOICES, _LONGEST_LINE = 40, 24, 120
# With one of these, `properties` need not name all that a response must hold.
_BRANCHING = {"allOf", "anyOf", "oneOf", "if", "$ref", "dependentSchemas", "patternProperties"}


@dataclass(frozen=True)
class Field:
    name: str
    kind: Kind
    required: bool
    shape: str  # what it takes, in words
    description: str = ""
    choices: Mapping[str, Any] = field(default_factory=dict)  # by label
    item: "Field | None" = None  # of a list
    default: str = ""

    @property
    def title(self) -> str:
        return self.name or "response"


def fields_of(schema: Mapping[str, Any] | None) -> tuple[Field, ...]:
    """Whatever has no field of its own is taken as JSON, so every schema can be answered."""
    if schema is None:
        return ()
    named, needed = schema.get("properties"), schema.get("required")
    required = [str(name) for name in needed] if isinstance(needed, list) else []
    if not isinstance(named, dict) or _BRANCHING & schema.keys() or _type(schema) != "object":
        return (_field(WHOLE, schema, required=True),)
    named = {str(name): each for name, each in named.items()}
    names = list(dict.fromkeys([*named, *required]))
    if len(names) > _MOST_FIELDS or WHOLE in names:
        return (_field(WHOLE, schema, required=True),)
    return tuple(_field(name, named.get(name), name in required) for name in names)


def read_form(fields: Sequence[Field], typed: Mapping[str, str]) -> tuple[Any, dict[str, str]]:
    """The response, and by field what could not be read. An empty field is left out."""
    values, faults = {}, {}
    for each in fields:
        text = typed.get(each.name, "").strip()
        if text or (each.required and each.kind == "list"):
            try:
                values[each.name] = _value(each, text)
            except ValueError as fault:
                faults[each.name] = str(fault)
        elif each.required:
            faults[each.name] = "Choose one." if each.kind == "choice" else "This is required."
    return values.get(WHOLE, values), faults


def _field(name: str, given: object, required: bool) -> Field:
    schema = given if isinstance(given, dict) else {}
    kind: Kind
    type_, choices, item = _type(schema), _choices(schema), None
    if choices:
        kind, shape = "choice", " | ".join(choices)
    elif type_ in ("number", "integer"):
        kind, shape = "number", _within("number" if type_ == "number" else "whole number", schema)
    elif type_ == "string":
        longest = schema.get("maxLength")
        brief = isinstance(longest, int) and longest <= _LONGEST_LINE
        kind = "line" if brief or schema.keys() & {"format", "pattern"} else "text"
        shape = _within("text", schema)
    elif type_ == "array" and (item := _item(schema)):
        kind, shape = "list", _within(f"list of {item.shape}", schema)
    else:
        kind, shape = "json", f"JSON: {_outline(schema)}"
    default = _spelt(schema["default"], kind) if schema.get("default") is not None else ""
    return Field(
        name, kind, required, shape, str(schema.get("description", "")), choices, item, default
    )


def _item(schema: Mapping[str, Any]) -> Field | None:
    """None unless each item fits on a line."""
    items = schema.get("items", {"type": "string"})
    if not isinstance(items, dict) or _type(items) == "array" or "prefixItems" in schema:
        return None
    item = _field(WHOLE, items, required=True)
    return None if item.kind == "json" else item


def _type(schema: Mapping[str, Any]) -> object:
    """Of several, the first that is not null."""
    given = schema.get("type", "object" if "properties" in schema else None)
    return next((e for e in given if e != "null"), None) if isinstance(given, list) else given


def _choices(schema: Mapping[str, Any]) -> dict[str, Any]:
    values = [schema["const"]] if "const" in schema else schema.get("enum")
    if not isinstance(values, list):
        values = [True, False] if _type(schema) == "boolean" else []
    choices = {_spelt(value, "choice"): value for value in values}
    distinct = len(choices) == len(values) and all(
        each and each == each.strip() for each in choices
    )
    return choices if distinct and len(choices) <= _MOST_CHOICES else {}


def _spelt(value: object, kind: Kind) -> str:
    if kind == "list" and isinstance(value, list):
        return "\n".join(_spelt(each, "choice") for each in value)
    if kind != "json" and isinstance(value, bool):
        return "yes" if value else "no"
    return value if kind != "json" and isinstance(value, str) else json.dumps(value, default=str)


def _within(noun: str, schema: Mapping[str, Any]) -> str:
    if "minimum" in schema and "maximum" in schema:
        return f"{noun}, {schema['minimum']} to {schema['maximum']}"
    words = {
        "minimum": "{} or more",
        "exclusiveMinimum": "above {}",
        "maximum": "up to {}",
        "exclusiveMaximum": "below {}",
        "minItems": "at least {}",
        "maxItems": "at most {}",
        "maxLength": "up to {} characters",
        "format": "as {}",
        "pattern": "matching {}",
    }
    return ", ".join([noun, *(how.format(schema[k]) for k, how in words.items() if k in schema)])


def _outline(schema: object, depth: int = 0) -> str:
    """`[{title, points?}]`. What has no such outline is given as the schema itself."""
    if not isinstance(schema, dict) or not schema.keys() - {"description"} or depth > 4:
        return "anything"
    if _type(schema) == "array" and "items" in schema:
        return f"[{_outline(schema['items'], depth + 1)}]"
    named, needed = schema.get("properties"), schema.get("required")
    if isinstance(named, dict) and not _BRANCHING & schema.keys():
        marks = {name: "" if isinstance(needed, list) and name in needed else "?" for name in named}
        parts = (
            f"{name}{marks[name]}: {_outline(each, depth + 1)}" for name, each in named.items()
        )
        return f"{{{', '.join(parts)}}}"
    if choices := _choices(schema):
        return " | ".join(json.dumps(each, default=str) for each in choices.values())
    rest = {key: value for key, value in schema.items() if key != "description"}
    simple = _type(schema) in ("string", "number", "integer", "object") and "enum" not in schema
    plain = simple and not _BRANCHING & schema.keys()
    return str(_type(schema)) if plain else json.dumps(rest, default=str)


def _value(form_field: Field, text: str) -> Any:
    """Raises ValueError, worded for the reviewer."""
    if item := form_field.item:
        return [_value(item, each.strip()) for each in text.split("\n") if each.strip()]
    if form_field.kind == "choice":
        if text not in form_field.choices:
            raise ValueError(f'"{text}" is not one of {form_field.shape}.')
        return form_field.choices[text]
    if form_field.kind == "number":
        return _number(text)
    if form_field.kind == "json":
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as cause:
            raise ValueError(f"This is not JSON. {cause}.") from None
    return text


def _number(text: str) -> float:
    for read in (int, float):
        try:
            if math.isfinite(number := read(text)):
                return number
        except (ValueError, OverflowError):
            continue
    raise ValueError(f'"{text}" is not a number.')
