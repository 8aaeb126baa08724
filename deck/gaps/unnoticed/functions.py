"""Finds the functions that a change adds or edits, in the order in which they are emptied."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from deck.gaps.languages.syntax import Function, SourceFile, encode
from deck.gaps.source.constants import Scope
from deck.model.digests import digest

if TYPE_CHECKING:
    from tree_sitter import Node

Tokens = tuple[str, ...]

_LAYOUT = ("{", "}", "(", ")", ";")
_STUB = re.compile(
    r"|pass|return( (None|nil|undefined))?|raise NotImplementedError\b.*|(todo|unimplemented) !.*"
    r"|(throw new Error|panic( !)?) '(?i:todo|not (yet )?implemented|unimplemented)[^']*'"
)
_ACCEPTS = re.compile(r"(return )?(True|Ok)")  # `true` is read as True
_DECLARES = re.compile(r"@(\w+\.)*(abstract\w+|overload)\b")


class ChangedFunction(NamedTuple):
    """A function whose body is new or has other tokens than on the base."""

    source: SourceFile
    function: Function
    body: Tokens
    is_new: bool

    @property
    def is_stub(self) -> bool:
        """Whether it does nothing or accepts any argument, so emptying it would show nothing."""
        code = " ".join(each for each in self.body if each not in _LAYOUT)
        if _ACCEPTS.fullmatch(code):
            return bool(Scope(self.source, self.function).parameters)
        return bool(_STUB.fullmatch(code))

    @property
    def body_digest(self) -> str:
        return digest(self.body)[:16]

    def emptied_file(self) -> bytes:
        """Return its file with a body that returns at once, or throws if its type has no zero."""
        body = self.function.emptied_body or self.function.throwing_body
        return encode(self.source.with_body(self.function, body))


def changed_functions(
    files: Sequence[tuple[SourceFile | None, SourceFile | None]],
) -> list[ChangedFunction]:
    """Return the changed functions of these old and new files: new ones first, then long ones.

    A function that was only moved, renamed, formatted or commented is not changed.
    """
    old = [(at, *each) for at, (source, _) in enumerate(files) for each in _bodies(source)]
    new = [(at, *each) for at, (_, source) in enumerate(files) for each in _bodies(source)]
    old_names, new_names = ({(at, f.name) for at, f, _ in side} for side in (old, new))
    unchanged = {(at, function.name, body) for at, function, body in old}
    moved = {body for at, function, body in old if (at, function.name) not in new_names}
    found = [
        ChangedFunction(source, function, body, (at, function.name) not in old_names)
        for at, function, body in new
        if (source := files[at][1]) and (at, function.name, body) not in unchanged
        if body not in moved
    ]
    return sorted(found, key=lambda each: (not each.is_new, -len(each.body)))


def _bodies(source: SourceFile | None) -> Iterator[tuple[Function, Tokens]]:
    """Yield each function with its body's tokens, without a docstring or its nested functions."""
    if source is None:
        return
    nodes = {each.node for each in source.functions}
    inline = source.language.inline_parts(source)
    tests = [range(e.start, e.end) for e in inline if e.start < e.end and not e.is_documentation]

    def own_part(_: SourceFile, node: Node) -> Tokens | None:
        is_text = node.type == "expression_statement" and node.children[0].type == "string"
        return () if is_text else ("function",) if node in nodes else None

    for function in source.functions:
        node = function.node
        if node.has_error or any(node.start_byte in each for each in tests):
            continue
        body = source.tokens(function.body, own_part)
        if body != ("{", "...", "}") and not _is_declaration(source, node):
            yield function, body


def _is_declaration(source: SourceFile, function: Node) -> bool:
    """Whether a decorator says that the function's body is never meant to run."""
    parent = function.parent
    decorators = parent.children[:-1] if parent and parent.type == "decorated_definition" else ()
    return any(_DECLARES.match(source.text(each)) for each in decorators)
