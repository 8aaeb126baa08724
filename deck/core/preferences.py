"""The part of the user's config that shapes their deck. It is light enough for the first frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

Theme = Literal["auto", "dark", "light", "terminal"]
Signal = Literal["bell", "osc9", "osc777"]


@dataclass(frozen=True)
class Preferences:
    sources: Sequence[str] = ()
    key: str | None = None
    theme: Theme = "auto"
    notifications: Sequence[Signal] = ()
    window_title: bool = True
    keys: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by action, as written
    filters: Mapping[str, str] = field(default_factory=dict)
