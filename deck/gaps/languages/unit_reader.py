"""Turns syntax nodes into `CodeUnit`s, by a language's `UnitSyntax`."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from deck.gaps.languages.syntax import Parts, Rewrite, SourceFile, walk
from deck.gaps.languages.units import TOP, CodeUnit

if TYPE_CHECKING:
    from tree_sitter import Node

Table: TypeAlias = "tuple[Node, Sequence[Sequence[Node]]]"  # a list's node, and each row's nodes

_OPEN, _CLOSE = "\0open", "\0close"
_MAX_LOOP_NODES = 40
_PUNCTUATION = frozenset("(){}];,")
# One more row in such a list checks less.
_EXCEPTIONS = re.compile(r"skip|ignore|xfail|exclude|known|broken|allow|flaky", re.IGNORECASE)
_ACTS = re.compile(r"(skip\w*|xfail|exit|recover)\s*\(|:=", re.IGNORECASE)


class UnitSyntax(NamedTuple):
    """What the reader has to know of a language's test code."""

    blocks: Collection[str]  # the kinds whose children are statements
    simplify: Rewrite  # drops what cannot affect an outcome, such as a failure's message
    skip: str  # a regex for the tokens of a statement that skips its test
    bindings: Mapping[str, tuple[str, str]]  # a kind -> the fields with its name and its value
    loop_subject: Callable[[SourceFile, Node], Node | None]  # what a node loops over
    table: Callable[[SourceFile, Node], Table | None]  # reads an expression that is a list


class UnitReader:
    """Reads the units of one file."""

    def __init__(self, source: SourceFile, syntax: UnitSyntax) -> None:
        self.source, self._syntax = source, syntax

    def text(self, *nodes: Node | None) -> str:
        """Return the tokens of some nodes as one line."""
        simplify = self._syntax.simplify
        return _joined(t for node in nodes if node for t in self.source.tokens(node, simplify))

    def rows(self, label: str, node: Node | None) -> frozenset[str] | None:
        """Return the rows of a list as cases, or None if the node is not a list."""
        table = self._syntax.table(self.source, node) if node else None
        return frozenset(f"{label} {self.text(*row)}" for row in table[1]) if table else None

    def support(self, node: Node, omit: Collection[Node] = ()) -> CodeUnit:
        """Read a helper, a constant or any other statement that is not in a test."""
        is_function = node.child_by_field_name("body") is not None
        body, cases = self._read([node], omit, any_list=not is_function)
        return CodeUnit(None, self.source.line(node), tuple(body), cases=cases)

    def test(
        self, name: str, start: Node, statements: Iterable[Node], omit: Collection[Node] = ()
    ) -> CodeUnit:
        """Read a test. A statement that skips it becomes a mark, together with its condition."""
        lines, cases = self._read(statements, omit, any_list=False)
        body: list[str] = []
        marks = set()
        for at, line in enumerate(lines):
            context, _, text = line.partition(" ")
            if not re.match(self._syntax.skip, text):
                body.append(line)
                continue
            marks.add(line)
            is_last = at + 1 == len(lines) or not lines[at + 1].startswith(f"{context} ")
            if body and is_last and _context_of(body[-1]) == context:
                body.pop()
        unit = CodeUnit(name, self.source.line(start), tuple(body), cases=cases, kind="test")
        return replace(unit, skip_marks=frozenset(marks))

    @cached_property
    def _looped_names(self) -> set[str]:
        subjects = (self._syntax.loop_subject(self.source, n) for n in walk(self.source.root))
        nodes = (node for each in subjects if each for node in islice(walk(each), _MAX_LOOP_NODES))
        return {self.source.text(node) for node in nodes if node.type == "identifier"}

    def _read(
        self, statements: Iterable[Node], omit: Collection[Node], *, any_list: bool
    ) -> tuple[list[str], frozenset[str]]:
        """Return the lines of some statements, and the rows of the tables that are cut from them.

        A table is a list that something loops over, or with `any_list` any that has a name.
        """
        syntax = self._syntax
        tables: set[Node] = set()
        cases: set[str] = set()

        def rewrite(source: SourceFile, node: Node) -> Parts | None:
            if node in omit:
                return ()
            if node in tables:
                return ("[rows]",)
            if (parts := syntax.simplify(source, node)) == ():
                return parts
            if node.type in syntax.blocks:
                return [p for each in source.children(node) for p in (_OPEN, each, _CLOSE)]
            if found := self._table_in(node, any_list=any_list):
                label, (table, rows) = found
                tables.add(table)
                cases.update(f"{label} {self.text(*row)}" for row in rows)
            return parts

        lines = [line for each in statements for line in _lines(self.source.tokens(each, rewrite))]
        return lines, frozenset(cases)

    def _table_in(self, node: Node, *, any_list: bool) -> tuple[str, Table] | None:
        source, syntax = self.source, self._syntax
        if not (fields := syntax.bindings.get(node.type)):
            subject = syntax.loop_subject(source, node)
            table = syntax.table(source, subject) if subject else None
            return ("for", table) if table else None
        name, value = source.field_text(node, fields[0]), node.child_by_field_name(fields[1])
        if not (value and name.isidentifier()) or _EXCEPTIONS.search(name):
            return None
        table = syntax.table(source, value)
        return (name, table) if table and (any_list or name in self._looped_names) else None


def without_message(source: SourceFile, arguments: Sequence[Node], keep: int) -> list[Node | str]:
    """Return an assertion's first `keep` arguments in parentheses, and any other that acts."""
    kept = [*arguments[:keep], *(e for e in arguments[keep:] if acts(source, e))]
    return ["(", *[part for each in kept for part in (",", each)][1:], ")"]


def acts(source: SourceFile, message: Node) -> bool:
    """Return whether building a failure's message could skip the test or end the process."""
    return bool(_ACTS.search(source.text(message))) and message not in source.literals(message)


def _lines(tokens: Iterable[str]) -> Iterable[str]:
    contexts = [TOP]
    pending: list[str] = []
    for token in (*tokens, _CLOSE):
        if token not in (_OPEN, _CLOSE):
            pending.append(token)
            continue
        if not _PUNCTUATION.issuperset(pending):
            yield (line := f"{contexts[-1]} {_joined(pending).removesuffix(' ;')}")
            contexts[-1] = _context_of(line)
        pending = []
        if token == _OPEN:
            contexts.append(contexts[-1])
        else:
            contexts.pop()


def _context_of(line: str) -> str:
    """Return the first word of the lines inside this one. It differs from process to process."""
    return f"#{hash(line):x}"


def _joined(tokens: Iterable[str]) -> str:
    return " ".join(token.replace(" ", "\x1f") for token in tokens)
