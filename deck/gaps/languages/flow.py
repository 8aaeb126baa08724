"""The part of a `Language` that says how values flow through source, and how it can spot a test."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

Child = str | int  # a field's name, or a position among the named children


class Flow(NamedTuple):
    """Kinds of node, and regexes for code, that the rules in `deck.gaps.source` read."""

    branches: Mapping[str, tuple[Child, Child]]  # a kind -> its condition, and what it then does
    arms: Collection[str]  # of a switch or a match
    returns: Collection[str]
    blocks: Collection[str]  # kinds that give the value of their last child
    bindings: Mapping[str, tuple[Child, Child]]  # a kind -> its name and its value
    collections: Collection[str]
    pairs: Collection[str]  # a key and its value, in a collection
    equality_method: str  # the name of a method that decides whether two values are equal
    runner_probe: str  # code that asks whether a test runner is running
    caller_probe: str  # code that asks who called it, or how the process was started
    patched_check: str = r"(?!)"  # code that replaces an assertion or a comparison
    attributes: Collection[str] = ()  # kinds whose values are for the compiler
