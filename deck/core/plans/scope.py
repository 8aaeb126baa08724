"""`scope.yml`, in LexRunner's format: which pull requests a plan is made from."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from deck.core.authored import (
    Authored,
    FirstVersion,
    Text,
    as_list,
    build,
    check_version,
    read_document,
)
from deck.core.plans.model import Branch, Name

Labels = Annotated[tuple[Name, ...], BeforeValidator(as_list)]


class Search(Authored):
    query: Name


class _Section(Authored):
    @model_validator(mode="before")
    @classmethod
    def _left_empty(cls, value: Any) -> Any:
        return {} if value is None or value == [] else value


class Selectors(_Section):
    include_labels: Labels = Field(default=(), alias="include_labels")
    exclude_labels: Labels = Field(default=(), alias="exclude_labels")


class Defaults(_Section):
    strategy: Text | None = None  # deck always merges
    base: Branch | None = None


class Scope(Authored):
    version: FirstVersion = 1
    target: Branch | None = None
    sources: Annotated[tuple[Search, ...], BeforeValidator(as_list)] = ()
    selectors: Selectors = Field(default_factory=Selectors)
    defaults: Defaults = Field(default_factory=Defaults)
    pin_commits: bool = Field(default=False, alias="pin_commits")  # deck always pins

    @property
    def chooses_github(self) -> bool:
        return bool(self.sources or self.selectors.include_labels)


def parse_scope(data: bytes, path: str = "scope.yml") -> Scope:
    """Raises DeckError with every fault found."""
    document = read_document(data, path)
    check_version(document, path, 1)
    return build(Scope, document, path)
