"""Checks the JSON Schemas that an author wrote. Only this needs jsonschema, which loads slowly."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import unquote, urlsplit

from deck.core.authored import Place
from deck.core.diagnostics import DeckError, Diagnostic, closest
from deck.core.procedures import responses
from deck.core.procedures.lint.sheet import Sheet, doubtful
from deck.core.procedures.model import Param, Schema
from deck.core.procedures.validators import NO_PATTERN_PROPERTIES, UnsafeSchemaError, compiled

_ANNOTATIONS = (
    *("$comment", "$defs", "$schema", "default", "definitions", "deprecated", "description"),
    *("else", "examples", "maxContains", "minContains", "readOnly", "then", "title", "writeOnly"),
)
_ONE_OR_LIST = (
    *("additionalItems", "additionalProperties", "allOf", "anyOf", "contains", "else", "if"),
    *("items", "not", "oneOf", "prefixItems", "propertyNames", "then", "unevaluatedItems"),
    "unevaluatedProperties",
)
_BY_NAME = ("$defs", "definitions", "dependentSchemas", "patternProperties", "properties")
_TYPES = ("array", "boolean", "integer", "null", "number", "object", "string")


def faults(schema: Schema | None, place: Place, sheet: Sheet) -> Iterator[Diagnostic]:
    if schema is None or sheet.trusted or sheet.lexrunner:
        return
    invalid = _invalid(json.dumps(schema))
    for within, message, advice in invalid:
        yield sheet.fault("invalid_schema", (*place, *within), message, advice)
    for within, part in _parts(schema, ()):
        yield from _doubts(part, (*place, *within), sheet, valid=not invalid)


def param_faults(param: Param, place: Place, sheet: Sheet) -> Iterator[Diagnostic]:
    if sheet.trusted:
        return
    found = list(faults(param.value_schema, (*place, "schema"), sheet))
    yield from found
    unsound = sheet.lacks(*place, "schema") or any(each.severity == "error" for each in found)
    if param.default is None or unsound:
        return
    default = "any task" if param.default == "{task}" else param.default
    if param.default == "{task}" and "string" in param.value_schema.get("type", "string"):
        return
    if why := _refusal(param.value_schema, default):
        message = f"The default of {place[-1]} fails its schema: {why}"
        advice = "Change one of them. A parameter with no schema is text, so quote a number."
        yield sheet.fault("invalid_param", (*place, "default"), message, advice)


@lru_cache(maxsize=512)
def _invalid(text: str) -> tuple[tuple[Place, str, str], ...]:
    from jsonschema import Draft202012Validator, FormatChecker
    from jsonschema.exceptions import best_match
    from jsonschema.validators import validator_for

    schema = json.loads(text)
    for key in ("$schema", "$id"):
        if not _is_address(schema.get(key, "")):
            return (((key,), f"{key} is not an address.", "Remove it."),)
    kind = validator_for(schema, Draft202012Validator)
    checker = kind(kind.META_SCHEMA, format_checker=FormatChecker(["regex"]))
    found: dict[Place, tuple[Place, str, str]] = {}
    try:
        for error in checker.iter_errors(schema):
            nearest = best_match([error])
            within, advice = tuple(nearest.absolute_path), _advice(error.path, nearest.instance)
            message = f"This is not a valid JSON Schema: {nearest.message[-200:]}."
            found.setdefault(within, (within, message, advice))
    except (RecursionError, OverflowError):
        return (((), "This schema, or a pattern in it, is too large to check.", "Simplify it."),)
    return tuple(found.values()) or tuple(_loose_ends(schema))


def _is_address(value: object) -> bool:
    try:
        return isinstance(value, str) and urlsplit(value) is not None
    except ValueError:
        return False


def _advice(within: Any, written: object) -> str:
    key = within[-1] if within else None
    if key == "type":
        meant = isinstance(written, str) and closest(written, _TYPES, 0.5)
        return f'Did you mean "{meant}"?' if meant else f"Use one of: {', '.join(_TYPES)}."
    if key == "required":
        return "List the required names beside `properties`, as in `required: [name]`."
    return f"Correct {key}."


def _loose_ends(schema: Schema) -> Iterator[tuple[Place, str, str]]:
    """deck fetches nothing, so a reference must lead to a part of the same schema."""
    for within, part in _parts(schema, ()):
        for key in part.keys() & {"$ref", "$dynamicRef"}:
            if target_of(schema, part[key]) is None:
                message = f"{part[key][:200]} is not a part of this schema."
                yield (*within, key), message, "Put it under $defs here, and write '#/$defs/NAME'."
            elif _circular(schema, part):
                yield (*within, key), "This reference leads only back to itself.", "Remove it."
        if "patternProperties" in part:
            yield (*within, "patternProperties"), f"{NO_PATTERN_PROPERTIES}.", "Replace it."
        try:
            compiled(part.get("pattern", ""))
        except UnsafeSchemaError as cause:
            yield (*within, "pattern"), f"This cannot be used: {cause}.", "Simplify it."
        if within and "$id" in part:
            yield (*within, "$id"), "deck follows no $id inside a schema.", "Remove it."


def target_of(schema: Schema, reference: object) -> Any:
    """The part that a local reference names, or None."""
    if not isinstance(reference, str) or not reference.startswith("#"):
        return None
    if reference[1:2] not in ("", "/"):
        named = (part for _, part in _parts(schema, ()))
        anchors = ("$anchor", "$dynamicAnchor")
        return next((part for part in named if reference[1:] in map(part.get, anchors)), None)
    found: Any = schema
    for step in unquote(reference).split("/")[1:]:
        held = {str(at): each for at, each in enumerate(found)} if type(found) is list else found
        key = step.replace("~1", "/").replace("~0", "~")
        found = held.get(key) if isinstance(held, dict) else None
    return found if isinstance(found, dict | bool) else None


def _circular(schema: Schema, start: Schema) -> bool:
    ahead, seen = [start], set()
    while ahead:
        part = ahead.pop()
        branches = (part.get(key) for key in ("allOf", "anyOf", "oneOf"))
        inner = [each for listed in branches if isinstance(listed, list) for each in listed]
        for each in (target_of(schema, part.get("$ref")), *inner):
            if each is start:
                return True
            if isinstance(each, dict) and id(each) not in seen:
                seen.add(id(each))
                ahead.append(each)
    return False


def _doubts(part: Schema, place: Place, sheet: Sheet, *, valid: bool) -> Iterator[Diagnostic]:
    """JSON Schema ignores a keyword that it does not know, so a typo turns a rule off."""
    from jsonschema import Draft202012Validator

    keywords = [*Draft202012Validator.VALIDATORS, *_ANNOTATIONS]
    for key in part:
        if key not in keywords and closest(key, keywords, 0.8):
            yield doubtful(sheet.unknown("unknown_key", (*place, key), "keyword", key, keywords))
    if not valid:
        return
    fields, required = part.get("properties"), part.get("required")
    if isinstance(fields, dict) and isinstance(required, list):
        for at, name in enumerate(required):
            if name not in fields and closest(name, fields, 0.8):
                here = (*place, "required", at)
                yield doubtful(sheet.unknown("unknown_fact", here, "property", name, fields))
    for at, value in enumerate(part.get("enum", ()) if "type" in part else ()):
        if why := _refusal({"type": part["type"]}, value):
            message, advice = f"This value can never be given: {why}", "Quote it, or change `type`."
            yield sheet.doubt("no_effect", (*place, "enum", at), message, advice)


def _refusal(schema: Schema, value: object) -> str | None:
    try:
        responses.check(schema, value, "invalid_param", "")
    except DeckError as cause:
        return cause.diagnostic.message
    return None


def _parts(schema: object, place: Place) -> Iterator[tuple[Place, Schema]]:
    """The schema and every schema inside it."""
    if isinstance(schema, list):
        for at, each in enumerate(schema):
            yield from _parts(each, (*place, at))
    if not isinstance(schema, dict):
        return
    yield place, schema
    for key, inner in schema.items():
        if key in _ONE_OR_LIST:
            yield from _parts(inner, (*place, key))
        elif key in _BY_NAME and isinstance(inner, dict):
            for name, each in inner.items():
                yield from _parts(each, (*place, key, name))
