"""Tells an edit to a conftest.py that only offers more from one that can steer the tests."""

import ast
from collections.abc import Iterator

from deck.core.gaps.texts import Changed
from deck.core.gaps.units import parse_python

_STEERS = ("pytest_", "collect_ignore")


def only_offers_more(file: Changed) -> bool:
    """A new fixture that tests must ask for can change no other test."""
    if not file.path.endswith("conftest.py") or file.old is None or file.new is None:
        return False
    old, new = parse_python(file.old), parse_python(file.new)
    if not (old and new):
        return False
    try:
        before, after = dict(_pieces(old)), dict(_pieces(new))
        known = {name for node in before.values() for name in _names(node)}
        added = (node for text, node in after.items() if text not in before)
        return before.keys() <= after.keys() and all(_is_inert(node, known) for node in added)
    except RecursionError:
        return False


def _pieces(module: ast.Module) -> Iterator[tuple[str, ast.AST]]:
    for node in module.body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            origin = getattr(node, "module", "")
            yield from ((f"{origin} {ast.dump(alias)}", alias) for alias in node.names)
        elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            yield ast.dump(node), node


def _names(node: ast.AST) -> list[str]:
    """Those that it binds. Whatever does more than bind has none."""
    match node:
        case ast.alias(name, asname):
            return [] if name == "*" else [asname or name]
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return [name]
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return [name]
    return []


def _is_inert(node: ast.AST, known: set[str]) -> bool:
    marks = " ".join(map(ast.unparse, getattr(node, "decorator_list", ())))
    if "autouse" in marks or "hookimpl" in marks:
        return False
    names = _names(node)
    return bool(names) and not any(name in known or name.startswith(_STEERS) for name in names)
