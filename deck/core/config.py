"""The user's own settings. They never come from a workspace."""

import shlex
from typing import Annotated

from pydantic import BeforeValidator, Field

from deck.core.authored import (
    Authored,
    FirstVersion,
    Text,
    Whole,
    build,
    check_version,
    read_document,
)

CONFIG_VERSION = 1


def _as_words(value: object) -> object:
    return shlex.split(value) if isinstance(value, str) else value


Words = Annotated[tuple[Text, ...], Field(min_length=1), BeforeValidator(_as_words)]


class HostSettings(Authored):
    deck: Text = "deck"  # the command that runs deck there, as that login's shell reads it


class Config(Authored):
    version: FirstVersion = 1
    # Isolates gates in place of bubblewrap. The gate's command line is appended, and {scratch},
    # {checkout} and {network} (none or host) are filled in.
    sandbox: Words | None = None
    max_parallel_gates: Whole = Field(default=2, ge=1, le=256)
    hosts: dict[Text, HostSettings] = Field(default_factory=dict)

    def deck_on(self, host: str) -> str:
        """Settings for USER@HOST outrank those for HOST."""
        named = self.hosts.get(host) or self.hosts.get(host.rpartition("@")[2])
        return (named or HostSettings()).deck


def parse_config(data: bytes, path: str) -> Config:
    """Raises DeckError with every fault found."""
    document = read_document(data, path)
    check_version(document, path, CONFIG_VERSION)
    return build(Config, document, path)
