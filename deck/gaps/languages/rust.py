"""Rust, with `cargo test`, and the test attributes of tokio, rstest and the like."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from deck.gaps.languages.flow import Flow
from deck.gaps.languages.literals import number, unescape
from deck.gaps.languages.syntax import Language, Parts, SourceFile, parse_as
from deck.gaps.languages.unit_reader import Table, UnitReader, UnitSyntax, acts
from deck.gaps.languages.units import (
    TOP,
    UNREPORTED,
    CodeUnit,
    InlinePart,
    doctest_name,
    import_unit,
)

if TYPE_CHECKING:
    from tree_sitter import Node

_COMMENTS = ("line_comment", "block_comment")
_TEST_ATTRIBUTE = re.compile(r"#\[\s*(\w+::)*(\w*test|test_case|quickcheck)\b")
_FOR_TESTS = re.compile(r"#\[\s*cfg\(\s*(all\(([^()]*,)?\s*)?test\b")
_SCOPES = ("mod_item", "impl_item", "trait_item")
_MAX_SCOPES = 20
# These attributes, in tokens, cannot change whether a test runs or passes.
_INERT = re.compile(
    r"(allow|warn|deny|expect|doc|inline|track_caller|rustfmt|macro_use)\b|cfg \( test \)$"
)
# Macros, by the number of arguments that come before the message.
_ARGUMENT_COUNTS = {"panic": 0, "unreachable": 0, "assert": 1, "assert_eq": 2, "assert_ne": 2}
_FENCE = re.compile(r"^[ \t]*(```+|~~~+)([^\n`]*)\n(.*?)(?:^[ \t]*\1|\Z)", re.MULTILINE | re.DOTALL)
_FENCE_MARKS = {
    "ignore": "ignore",
    "no_run": f"{UNREPORTED}no_run",
    "should_panic": f"{UNREPORTED}should_panic",
    "compile_fail": f"{UNREPORTED}compile_fail",
}
_FENCE_WORD = re.compile(r"rust|edition\d+|E\d+|test_harness|standalone_crate|ignore-.*")
_EMPTY_VALUES = {
    r"(\(\))?": "()",
    r"bool": "false",
    r"[iu](\d+|size)": "0",
    r"f(32|64)": "0.0",
    r"&('\w+)?str": '""',
    r"&('\w+)?\[[^;]*\]": "&[]",
    r"Option<.*>": "None",
    r"char|String|PathBuf|Duration|(Vec|VecDeque|(Hash|BTree)(Map|Set))<.*>": "Default::default()",
}


def _number(text: str) -> int | float:
    suffix = r"[iu](\d+|size)$" if text.startswith("0x") else r"[iuf](\d+|size)$"
    return number(re.sub(r"^0+(?=\d)", "", re.sub(suffix, "", text)))


def _string(text: str) -> str:
    text = text.lstrip("bc")
    if text.startswith("r"):
        return text[1:].strip("#")[1:-1].replace("\r\n", "\n")
    return unescape(re.sub(r"(\\\\)|\\\r?\n\s*", r"\1", text[1:-1]))


def _normalise(source: SourceFile, node: Node) -> Parts | None:
    """Drop the braces and commas that rustfmt adds to a long closure or match arm."""
    if node.type not in ("closure_expression", "match_arm"):
        return None
    *head, last = (each for each in node.children if each.type != ",")
    inner = source.children(last) if last.type == "block" else []
    return ["(", *head, inner[0] if len(inner) == 1 else last, ")"]


def _scope_name(source: SourceFile, node: Node) -> str | None:
    if node.type == "impl_item":
        return source.field_text(node, "type").partition("<")[0]
    is_scope = node.type in ("function_item", "mod_item", "trait_item")
    return source.field_text(node, "name") if is_scope else None


def _emptied_body(source: SourceFile, node: Node) -> str | None:
    written = re.sub(r"\s|\b(\w+::)+", "", source.field_text(node, "return_type"))
    result = re.fullmatch(r"Result(?:<(\(\)|[^,<]*(?:<.*?>)?)(?:,.*)?>)?", written)
    inner = (result[1] or "") if result else written
    value = next((v for pattern, v in _EMPTY_VALUES.items() if re.fullmatch(pattern, inner)), None)
    if value is None:
        return None
    return _starting_with(f"return Ok({value})" if result else f"return {value}", source, node)


def _starting_with(statement: str, source: SourceFile, function: Node) -> str:
    """Keep the old body behind `statement`, since a crate may deny unused names."""
    return f"{{ if true {{ {statement}; }} {source.field_text(function, 'body')[1:]}"


def _attributes(node: Node) -> list[Node]:
    """Return the attributes of an item, which the grammar puts before it."""
    found, each = [], node.prev_named_sibling
    while each and each.type in ("attribute_item", *_COMMENTS):
        found += [each] if each.type == "attribute_item" else []
        each = each.prev_named_sibling
    return found[::-1]


def _test_name(source: SourceFile, node: Node) -> str | None:
    attributes = _attributes(node) if node.type == "function_item" else []
    is_test = any(_TEST_ATTRIBUTE.match(source.text(each)) for each in attributes)
    return source.field_text(node, "name") if is_test else None


def _pieces(tree: Node, separators: Collection[str]) -> list[list[Node]]:
    """Split what is between a macro's brackets. A "{" among the separators ends after a block."""
    pieces: list[list[Node]] = [[]]
    for each in tree.children[1:-1]:
        if each.type not in (*separators, *_COMMENTS):
            pieces[-1].append(each)
        if (each.children[0] if each.type == "token_tree" else each).type in separators:
            pieces.append([])
    return [piece for piece in pieces if piece]


def _simplify(source: SourceFile, node: Node) -> Parts | None:
    """Drop the messages of assertions, of `panic!` and of `expect`, and an array type's length."""
    if node.type == "array_type" and (element := node.child_by_field_name("element")):
        return ["[", element, "]"]
    callee = source.callee(node)
    if node.type == "call_expression" and callee.endswith((".expect", ".unwrap")):
        value = node.children[0].child_by_field_name("value")
        is_message = all(each.type == "string_literal" for each in source.arguments(node))
        return [value, ".", "unwrap", "(", ")"] if value and is_message else None
    if node.type != "macro_invocation" or (keep := _ARGUMENT_COUNTS.get(callee)) is None:
        return None
    arguments = _pieces(node.children[-1], ",")
    message = [each for argument in arguments[keep:] for each in argument]
    # The comma in `f::<A, B>()` or `|a, b|` does not end an argument.
    is_unclear = keep == 2 and any(e.type in ("<", "|") for first in arguments[:1] for e in first)
    is_text = message and message[0].type.endswith("string_literal")
    if is_text and not is_unclear and not any(acts(source, each) for each in message):
        arguments = arguments[:keep]
    parts: list[Node | str] = []
    for argument in arguments:
        parts += [",", *argument]
    return [callee, "!", "(", *parts[1:], ")"]


def _table(source: SourceFile, node: Node) -> Table | None:
    if node.type == "reference_expression":
        node = node.children[-1]
    elif source.callee(node).endswith((".iter", ".into_iter")):
        node = node.children[0].children[0]
    if source.callee(node) == "vec" and node.type == "macro_invocation":
        return node, _pieces(node.children[-1], ",")
    is_list = node.type == "array_expression" and not node.child_by_field_name("length")
    return (node, [[row] for row in source.children(node)]) if is_list else None


_SYNTAX = UnitSyntax(
    blocks=("block", "field_declaration_list"),
    simplify=_simplify,
    skip=r"(?!)",
    bindings={
        "let_declaration": ("pattern", "value"),
        "const_item": ("name", "value"),
        "static_item": ("name", "value"),
    },
    loop_subject=lambda _, n: (
        n.child_by_field_name("value") if n.type == "for_expression" else None
    ),
    table=_table,
)


class _Item(NamedTuple):
    """An item with the attributes and documentation before it."""

    node: Node
    attributes: list[Node]
    docs: list[Node]

    @property
    def start(self) -> Node:
        return min((self.node, *self.attributes, *self.docs), key=lambda each: each.start_byte)


def _items(body: Node | None) -> Iterator[_Item]:
    attributes: list[Node] = []
    docs: list[Node] = []
    for node in body.named_children if body else ():
        if node.type == "attribute_item":
            attributes.append(node)
        elif node.type in _COMMENTS:
            docs += [node] if node.child_by_field_name("outer") else []
        elif node.type not in ("inner_attribute_item", "empty_statement"):
            yield _Item(node, attributes, docs)
            attributes, docs = [], []


def _imports(source: SourceFile, node: Node) -> list[CodeUnit]:
    units = []
    first = node.child_by_field_name("argument") if node.type == "use_declaration" else None
    stack = [("", first)] if first else []
    while stack:
        prefix, each = stack.pop()
        if each.type in ("scoped_use_list", "use_list"):
            prefix += f"{source.field_text(each, 'path')}::".removeprefix("::")
            rows = source.children(each.child_by_field_name("list") or each)
            stack += ((prefix[-400:], row) for row in rows)
            continue
        alias = source.field_text(each, "alias")
        path = prefix + (source.field_text(each, "path") if alias else source.text(each))
        module, _, name = path.removesuffix("::self").rpartition("::")
        units.append(import_unit(source.line(node), alias or name, module, name))
    return units


def _split(source: SourceFile) -> Iterator[CodeUnit]:
    reader = UnitReader(source, _SYNTAX)
    outer = _attributed(reader, CodeUnit(None, 0, ()), _inner_attributes(source.root))
    return _units(reader, list(_items(source.root)), outer)


def _units(reader: UnitReader, items: list[_Item], around: CodeUnit) -> Iterator[CodeUnit]:
    source = reader.source
    stack = [(item, around) for item in reversed(items)]
    while stack:
        item, outer = stack.pop()
        node, name = item.node, source.field_text(item.node, "name")
        body = node.child_by_field_name("body")
        own = _attributed(reader, outer, [*item.attributes, *_inner_attributes(body)])
        if node.type in ("use_declaration", "extern_crate_declaration"):
            yield from _imports(source, node)
        elif body and node.type in _SCOPES:
            # A method is compared apart from its neighbours, but with the header of its `impl`.
            header = "" if node.type == "mod_item" else reader.text(*node.children[:-1])
            scope = (*outer.scope, header or name)[:_MAX_SCOPES]
            inner = replace(own, scope=scope, signature=header)
            stack += ((each, inner) for each in reversed(list(_items(body))))
        elif _is_test(source, item):
            unit = reader.test(name, item.start, source.children(body))
            parameters = reader.text(node.child_by_field_name("parameters"))
            yield replace(
                own,
                name=name,
                line=unit.line,
                body=tuple(line for line in unit.body if line != f"{TOP} Ok ( ( ) )"),
                signature=f"{own.signature} {parameters}",
                cases=own.cases | unit.cases,
                kind="test",
            )
        else:
            unit = _support_unit(reader, node)
            # The marks of a module whose tests are in another file are all that shows a skip.
            marks = own.skip_marks if unit.kind == "automatic" else frozenset()
            signature, scope = own.signature, own.scope
            yield replace(unit, signature=signature, skip_marks=marks, defines=name, scope=scope)


def _support_unit(reader: UnitReader, node: Node) -> CodeUnit:
    source = reader.source
    node = node.children[0] if node.type == "expression_statement" else node
    if node.type == "macro_invocation" and source.text(tree := node.children[-1])[:1] == "{":
        # Such a macro usually declares a list of tests.
        rows = frozenset(reader.text(*piece) for piece in _pieces(tree, ",;{"))
        body = (f"{TOP} {source.callee(node)} !",)
        return CodeUnit(None, source.line(node), body, cases=rows, kind="automatic")
    unit = reader.support(node)
    is_automatic = node.type in ("mod_item", "macro_invocation")
    return replace(unit, kind="automatic") if is_automatic else unit


def _inner_attributes(body: Node | None) -> list[Node]:
    return [e for e in body.named_children if e.type == "inner_attribute_item"] if body else []


def _is_test(source: SourceFile, item: _Item) -> bool:
    is_marked = any(_TEST_ATTRIBUTE.match(source.text(each)) for each in item.attributes)
    return is_marked and item.node.type == "function_item"


def _attributed(reader: UnitReader, unit: CodeUnit, attributes: list[Node]) -> CodeUnit:
    """Add each attribute to the unit's cases, its skip marks or its signature."""
    cases = set()
    for attribute in attributes:
        text = reader.text(*reader.source.children(attribute))
        word = text.partition(" ")[0]
        if word in ("case", "test_case"):
            cases.add(text)
        elif _INERT.match(text) or text == "test":
            continue
        elif word in ("ignore", "cfg") or (word == "cfg_attr" and " ignore" in text):
            unit = replace(unit, skip_marks=unit.skip_marks | {word if word == "ignore" else text})
        elif word != "derive":
            marks = {UNREPORTED + word} if word == "should_panic" else set()
            signature = f"{unit.signature} # {text}"
            unit = replace(unit, signature=signature, skip_marks=unit.skip_marks | marks)
    return replace(unit, cases=unit.cases | cases)


def _inline_parts(source: SourceFile) -> Iterator[InlinePart]:
    """Yield the items that are compiled only for tests, and the documentation of the others."""
    reader = UnitReader(source, _SYNTAX)
    module = source.path.removesuffix(".rs").removesuffix("/mod").rpartition("/")[2]
    bodies: list[tuple[Node, tuple[str, ...], str]] = [(source.root, (), module)]
    for body, scope, owner in bodies:
        end = body.end_byte - 1 if scope else len(source.data)
        yield InlinePart((*scope, ""), end, end)
        if docs := [each for each in body.named_children if each.child_by_field_name("inner")]:
            yield _documentation(source, (*scope, "doc"), owner, docs)
        for item in _items(body):
            node, start = item.node, item.start.start_byte
            name = _scope_name(source, node) or source.field_text(node, "name")
            label = f"{node.type} {name or reader.text(node)} {source.field_text(node, 'trait')}"
            inner = node.child_by_field_name("body") if node.type in _SCOPES else None
            if _is_for_tests(source, item):
                units = _units(reader, [item], CodeUnit(None, 0, (), scope=scope))
                yield InlinePart((*scope, label), start, node.end_byte, tuple(units))
                continue
            if item.docs:
                yield _documentation(source, (*scope, label, "outer doc"), name, item.docs)
            elif name:
                yield InlinePart((*scope, label, "outer doc"), start, start, (), True)
            if inner and len(scope) < _MAX_SCOPES:
                bodies.append((inner, (*scope, label), name))


def _is_for_tests(source: SourceFile, item: _Item) -> bool:
    if any(_FOR_TESTS.match(source.text(each)) for each in item.attributes):
        return True
    if item.node.type != "mod_item":
        return _is_test(source, item)
    # Without `cfg(test)`, a module may also have source in it, unless its name says otherwise.
    return source.field_text(item.node, "name") in ("test", "tests")


def _documentation(
    source: SourceFile, key: tuple[str, ...], owner: str, docs: list[Node]
) -> InlinePart:
    text = "".join(source.field_text(each, "doc") for each in docs)
    units = []
    for _, info, code in _FENCE.findall(re.sub(r"(?m)^[ \t]*\* ", "", text)):
        words = re.findall(r"[\w-]+", info)
        if not all(word in _FENCE_MARKS or _FENCE_WORD.fullmatch(word) for word in words):
            continue
        shown = re.sub(r"(?m)^[ \t]*#( |$)", "", code)
        if example := parse_as(RUST, ".rs", f"fn main() {{\n{shown}\n}}"):
            main = example.root.children[0].child_by_field_name("body")
            nodes = [example.root] if example.has_errors else example.children(main)
            checks = [each for each in nodes if each.type != "use_declaration"]
            unit = UnitReader(example, _SYNTAX).test(doctest_name(owner), example.root, checks)
            marks = frozenset(_FENCE_MARKS[word] for word in words if word in _FENCE_MARKS)
            inverted = " ".join(w for w in words if w in ("should_panic", "compile_fail"))
            unit = replace(unit, line=source.line(docs[0]), signature=inverted)
            units.append(replace(unit, skip_marks=marks, kind="doctest"))
    end = docs[-1].end_byte - source.text(docs[-1]).endswith("\n")
    return InlinePart(key, docs[0].start_byte, end, tuple(units), True)


_FLOW = Flow(
    branches={"if_expression": ("condition", "consequence")},
    arms=("match_arm",),
    returns=("return_expression",),
    blocks=("block", "expression_statement", "parenthesized_expression"),
    bindings={
        **dict.fromkeys(
            ("let_declaration", "let_condition", "for_expression"), ("pattern", "value")
        ),
        **dict.fromkeys(("const_item", "static_item"), ("name", "value")),
        **dict.fromkeys(("assignment_expression", "compound_assignment_expr"), ("left", "right")),
    },
    collections=("array_expression", "tuple_expression", "token_tree"),
    pairs=(),
    attributes=("attribute_item", "inner_attribute_item"),
    equality_method=r"eq|(partial_)?cmp",
    runner_probe=r"\bcfg!\s*\([^;{]{0,200}\b(doc)?test\b(?!\"|-)"
    r"|#\[cfg\([^\]]{0,200}\bnot\(\s*test\s*\)"
    r"|#\[cfg\(test\)\]\s*(return\b|let\b|if\b|\{)"
    r"|\"(RUST_TEST_|NEXTEST|CARGO_TARGET_TMPDIR)",
    caller_probe=r"\bcurrent\(\)\s*\.name\b|\b(current_exe|env::args|Backtrace|Location::caller)\b",
)

RUST = Language(
    grammars={".rs": "tree_sitter_rust:language"},
    comments=_COMMENTS,
    directive=r"(?!)",
    operators=(
        "binary_expression",
        "unary_expression",
        "reference_expression",
        "range_expression",
        "type_cast_expression",
    ),
    optional_parentheses=("parenthesized_expression",),
    normalise=_normalise,
    literals={
        "integer_literal": _number,
        "float_literal": _number,
        "char_literal": _string,
        "string_literal": _string,
        "raw_string_literal": _string,
        "boolean_literal": lambda text: text == "true",
    },
    functions=("function_item",),
    scope_name=_scope_name,
    emptied_body=_emptied_body,
    flow=_FLOW,
    throwing_body=lambda source, node: _starting_with('panic!("emptied")', source, node),
    test_name=_test_name,
    calls={"call_expression": "function", "macro_invocation": "macro"},
    definitions=dict.fromkeys(
        (
            *("function_item", "function_signature_item", "macro_definition", "mod_item"),
            *("struct_item", "enum_item", "trait_item", "type_item", "const_item", "static_item"),
            *("field_declaration", "enum_variant"),
        ),
        "name",
    ),
    imports=_imports,
    split=_split,
    inline_parts=_inline_parts,
    inline_marker=r"```|~~~|#\[[^\]\n]{0,80}test",
    runs_single_files=False,
    test_file=r"(^|/)tests/\w+\.rs$",
    runner_files=(r"nextest\.toml", r"\.cargo/config(\.toml)?"),
    checker_files=(r"\.?clippy\.toml", r"\.?rustfmt\.toml", r"\.?tarpaulin\.toml", r"deny\.toml"),
)
