"""Turns a file that a person wrote into a model, or into every diagnostic at once."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from deck.core.diagnostics import DeckError, Diagnostic, closest, unknown_name
from deck.lock.document import Document, DocumentError, load

M = TypeVar("M", bound=BaseModel)
Place = tuple[str | int, ...]


class Authored(BaseModel):
    """camelCase keys, and no unknown ones: a misspelt rule must not be ignored."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", alias_generator=to_camel, defer_build=True
    )


def matching(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(advice)
        return text

    return AfterValidator(check)


def as_list(value: object) -> object:
    """One item may be written without its list."""
    return [] if value is None else value if isinstance(value, list) else [value]


def _as_text(value: object) -> object:
    """YAML reads `run: true` as a boolean and `PORT: 80` as a number."""
    if isinstance(value, bool | int | float):
        return str(value).lower()
    if isinstance(value, str) and "\0" in value:
        raise ValueError("Text cannot hold a NUL character. Remove it.")
    return value


def _as_seconds(value: object) -> object:
    if not isinstance(value, str | bool):
        return value
    unit = r"s|sec(?:ond)?s?|m|min(?:ute)?s?|h|hours?|"
    if not (found := re.fullmatch(rf"(\d{{1,9}}(?:\.\d+)?)\s*({unit})", str(value).strip())):
        raise ValueError("This is not a length of time. Write seconds, or 90s, 10m or 1h.")
    return float(found[1]) * {"m": 60, "h": 3600}.get(found[2][:1], 1)


def _as_whole(value: object) -> object:
    """Python counts `true` as 1."""
    if isinstance(value, bool):
        raise ValueError("This should be a whole number.")
    return 1 if value == "1" else value


Text = Annotated[str, BeforeValidator(_as_text)]
Seconds = Annotated[float, BeforeValidator(_as_seconds)]
Whole = Annotated[int, BeforeValidator(_as_whole)]
FirstVersion = Annotated[Literal[1], BeforeValidator(_as_whole)]


def read_document(data: bytes, path: str) -> Document:
    try:
        return load(data)
    except DocumentError as cause:
        found = Diagnostic(cause.code, path, cause.message, cause.suggestion, line=cause.line)
        comment = re.search(rb"^[ \t]*/[/*]", data, re.MULTILINE)
        if comment and cause.code == "bad_syntax" and path.lower().endswith(".json"):
            line = data.count(b"\n", 0, comment.start()) + 1
            found = replace(
                found, message="JSON has no comments.", suggestion="Remove it.", line=line
            )
        raise DeckError(found) from None


def check_version(document: Document, path: str, known: int) -> None:
    """A newer file may be valid, so it gets one clear message instead of a list of unknown keys."""
    version = document.value.get("version") if isinstance(document.value, dict) else None
    if type(version) is int and version > known:
        message = f"This is format version {version}, and this deck reads version {known}."
        line = document.line_of(("version",))
        raise DeckError(Diagnostic("newer_version", path, message, "Upgrade deck.", line=line))


def build(model: type[M], document: Document, path: str) -> M:
    try:
        return model.model_validate(content_of(document))
    except ValidationError as cause:
        found = [fault.diagnostic for fault in faults_in(model, cause, document, path)]
        raise DeckError(*sorted(found, key=lambda each: each.line or 0)) from None


def content_of(document: Document) -> object:
    """`$schema` is how a JSON file tells an editor what it is."""
    value = {} if document.value is None else document.value
    return {k: v for k, v in value.items() if k != "$schema"} if isinstance(value, dict) else value


def as_written(document: Document, place: Place) -> Place:
    """Where a place in a model lies in the file, whose short forms leave steps out."""
    value, found = document.value, []
    for part in place:
        held = range(len(value)) if isinstance(value, list) else value
        if isinstance(held, dict | range) and part in held:
            value = value[part]
            found.append(part)
        elif part not in (0, "oneOf"):
            break
    return tuple(found)


def keys_of(model: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


class Fault(NamedTuple):
    diagnostic: Diagnostic
    place: Place  # as written
    meant: str | None  # for an unknown key, the one that it resembles


def faults_in(
    model: type[BaseModel], cause: ValidationError, document: Document, path: str
) -> list[Fault]:
    """One for each mistake, and none for what only follows from another."""
    details = cause.errors()
    parents = {detail["loc"][:-1] for detail in details}
    meant = {
        place: closest(str(place[-1]), _keys_at(model, place[:-1]))
        for place in (d["loc"] for d in details if d["type"] == "extra_forbidden")
    }
    misspelt = {(*place[:-1], key) for place, key in meant.items()}
    return [
        Fault(_explain(model, d, document, path), as_written(document, loc), meant.get(loc))
        for d in details
        for loc in [d["loc"]]
        if not (d["type"] == "too_short" and loc in parents)
        and not (d["type"] == "missing" and loc in misspelt)
    ]


def _explain(
    model: type[BaseModel], detail: ErrorDetails, document: Document, path: str
) -> Diagnostic:
    place = as_written(document, detail["loc"])
    line, last = document.line_of(place), str(detail["loc"][-1:] and detail["loc"][-1])
    name = ".".join(map(str, place)) or "the file"
    if detail["type"] == "extra_forbidden":
        known = _keys_at(model, detail["loc"][:-1])
        return unknown_name("unknown_key", path, "key here", last, known, line)
    if detail["type"] == "missing":
        name = ".".join(map(str, (*place, last)))
        return Diagnostic("missing_key", path, f"{name} is missing.", "Add it.", line=line)
    if detail["input"] is None and detail["type"] != "value_error":
        advice = 'Give it one ("" for empty text), or remove the line.'
        return Diagnostic("bad_value", path, f"{name} has no value.", advice, line=line)
    reason = detail["msg"].removeprefix("Value error, ").removesuffix(".")
    if detail["type"] in ("model_type", "dict_type"):
        reason = "Input should be a mapping of keys to values"
    elif detail["type"] == "string_type":
        reason = "Input should be text. Quote it if it holds `: ` or starts with [ or {"
    elif detail["type"] == "too_short":
        reason = "Input should not be empty"
    reason = reason.replace("Input should", "This should").replace("a valid tuple", "a list")
    actual = repr(detail["input"])[:80]
    choices = re.findall(r"'(\w+)'", reason) if detail["type"] == "literal_error" else []
    if isinstance(word := detail["input"], str) and closest(word[:80], choices):
        found = unknown_name("bad_value", path, "choice", word[:80], choices, line)
        return replace(found, message=f"{name} cannot be {actual}.")
    return Diagnostic("bad_value", path, f"{name}: {reason}.", line=line, actual=actual)


def _keys_at(model: type[BaseModel], place: Place) -> list[str]:
    """The keys of the model that sits at `place`. Names and indexes on the way are stepped over."""
    skip = 0
    for part in place:
        if skip:
            skip -= 1
            continue
        fields = {field.alias or name: field for name, field in model.model_fields.items()}
        if isinstance(part, str) and part in fields:
            model, skip = next(_models_in(fields[part].annotation, 0), (model, 0))
    return keys_of(model)


def _models_in(annotation: Any, depth: int) -> Iterator[tuple[type[BaseModel], int]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation, depth
    holds_many = getattr(annotation, "__origin__", None) in (dict, list, tuple)
    for inner in getattr(annotation, "__args__", ()):
        yield from _models_in(inner, depth + holds_many)
