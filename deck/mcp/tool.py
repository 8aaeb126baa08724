"""What a tool is made of, and how its arguments are read."""

import contextlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from deck.core.diagnostics import DeckError, Diagnostic, unknown_name
from deck.core.plain_schema import PlainSchema
from deck.core.shapes import Json
from deck.engine.engine import Engine


class Arguments(BaseModel):
    """camelCase names, and no unknown ones: a misspelt argument must not be ignored."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", alias_generator=to_camel, allow_inf_nan=False
    )


def _from_text(value: object) -> object:
    if isinstance(value, str):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value or "{}")
    return value


def _without_nul(value: object) -> object:
    if isinstance(value, str) and "\0" in value:
        raise ValueError("it cannot hold a NUL character")
    return value


# Some clients send an object as its JSON text.
OR_JSON_TEXT = BeforeValidator(_from_text)
Name = Annotated[str, Field(max_length=1_000), BeforeValidator(_without_nul)]
RunId = Annotated[Name, Field(description="From start_run, request_merge or list_runs.")]
A = TypeVar("A", bound=Arguments)


@dataclass(frozen=True)
class Caller:
    engine: Engine
    agent: str | None  # the client's own name for itself


@dataclass(frozen=True)
class Tool(Generic[A]):
    name: str
    title: str
    description: str
    arguments: type[A]
    answer: Callable[[Caller, A], Json]  # may block; raises DeckError to refuse
    read_only: bool = False
    idempotent: bool = False
    open_world: bool = False  # it brings in text from outside the workspace
    # Tried first, on the event loop, so it must not block. None leaves the call to `answer`.
    at_once: Callable[[Caller, A], Json | None] | None = None

    def schema(self) -> Json:
        schema = self.arguments.model_json_schema(schema_generator=PlainSchema)
        return {name: value for name, value in schema.items() if name != "title"}

    def read(self, given: Mapping[str, Any]) -> A:
        """Null counts as left out. Raises DeckError."""
        try:
            return self.arguments.model_validate({n: v for n, v in given.items() if v is not None})
        except ValidationError as cause:
            # A misspelt name is also a missing one, and the first says more.
            faults = sorted(cause.errors(), key=lambda each: each["type"] != "extra_forbidden")
            raise DeckError(*map(self._explain, faults[:10])) from None

    def _explain(self, fault: ErrorDetails) -> Diagnostic:
        path, known = ".".join(map(str, fault["loc"]))[:100], self.schema()["properties"]
        if fault["type"] == "extra_forbidden":
            return unknown_name("unknown_key", path, f"argument of {self.name}", path, known)
        about = known.get(fault["loc"][0], {}).get("description") if fault["loc"] else None
        if fault["type"] == "missing":
            return Diagnostic("missing_key", path, f"{self.name} needs {path}.", about)
        reason = fault["msg"].removeprefix("Value error, ").replace("Input", "it", 1)
        message = f"This value cannot be used: {reason[0].lower()}{reason[1:]}."
        return Diagnostic("bad_value", path, message, about, actual=repr(fault["input"])[:200])
