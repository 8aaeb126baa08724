"""Cuts a test file into tests and their support, so that a move can be told from a change."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from deck.core.gaps.texts import Line

_SCRIPTS = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
_Function = ast.FunctionDef | ast.AsyncFunctionDef
_SILENCES = re.compile(r"attr='(\w*skip\w*|xfail|expectedFailure)'|id='(skip\w*|expectedFailure)'")


@dataclass(frozen=True, slots=True)
class Unit:
    """One test, or with no name one piece of support. Layout and comments are left out."""

    name: str | None
    line: int
    body: tuple[str, ...]
    frame: str = ""  # its arguments and decorators
    cases: frozenset[str] = frozenset()  # of a parametrised test, or the rows of a table
    guards: frozenset[str] = frozenset()  # the marks that can silence it, its class's too

    def kept_by(self, other: "Unit") -> bool:
        """Whether `other` checks all that this did. It may check more."""
        if self.name is None or other.name is None:
            same = self.name == other.name and self.body == other.body
        else:
            same = other.body[: len(self.body)] == self.body and self.frame == other.frame
        return same and self.cases <= other.cases and other.guards <= self.guards


def can_parse(path: str) -> bool:
    return path.endswith((".py", *_SCRIPTS))


def units_of(path: str, text: str) -> list[Unit]:
    if path.endswith(".py") and (module := parse_python(text)):
        try:
            return list(_python_units(_Untyped().visit(module).body, frozenset()))
        except (RecursionError, ValueError):
            pass
    elif path.endswith(_SCRIPTS):
        from deck.core.gaps.script_units import script_units

        return script_units(text)
    return line_units(Line(*each) for each in enumerate(text.split("\n"), start=1))


def line_units(lines: Iterable[Line]) -> list[Unit]:
    said = ((line.number, " ".join(line.text.split())) for line in lines)
    return [Unit(None, number, (text,)) for number, text in said if text]


def parse_python(text: str) -> ast.Module | None:
    try:
        # A warning about somebody else's code would be printed over the screen.
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


class _Untyped(ast.NodeTransformer):
    """Drops what has no bearing on a test's outcome: annotations, and the `u` of a string."""

    def visit_FunctionDef(self, node: _Function) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        if node.value is None:
            return node
        return ast.copy_location(ast.Assign([node.target], self.visit(node.value)), node)

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        node.kind = None
        return node


def _python_units(statements: list[ast.stmt], guards: frozenset[str]) -> Iterator[Unit]:
    # Of two definitions with one name, only the last runs.
    last = {each.name: each for each in statements if isinstance(each, _Function | ast.ClassDef)}
    guards |= _guards(each for each in statements if _marks_all(each))
    for node in _without_docstring(statements):
        match node:
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name) if (
                last[name] is not node
            ):
                pass
            case ast.ClassDef():
                yield from _python_units(node.body, guards | _guards(node.decorator_list))
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                if name.startswith("test"):
                    yield _python_test(node, guards)
                else:
                    body = (name, _frame(node, node.decorator_list), *_body(node))
                    yield Unit(None, node.lineno, body)
            case ast.Assign([ast.Name(name)], ast.List(rows) | ast.Tuple(rows) | ast.Set(rows)):
                yield Unit(None, node.lineno, (f"{name} =",), cases=frozenset(map(ast.dump, rows)))
            case ast.Import() | ast.ImportFrom() | ast.Pass():
                pass
            case _ if not (_marks_all(node) and _guards([node])):
                yield Unit(None, node.lineno, (ast.dump(node),))


def _python_test(node: _Function, guards: frozenset[str]) -> Unit:
    plain, cases = [], set()
    for decorator in node.decorator_list:
        match decorator:
            case ast.Call(
                ast.Attribute(attr="parametrize"), [names, ast.List(rows) | ast.Tuple(rows), *_]
            ):
                cases |= {ast.dump(names) + ast.dump(row) for row in rows}
            case _ if found := _guards([decorator]):
                guards |= found
            case _:
                plain.append(decorator)
    line = min([node.lineno, *(each.lineno for each in node.decorator_list)])
    return Unit(node.name, line, _body(node), _frame(node, plain), frozenset(cases), guards)


def _marks_all(node: ast.stmt) -> bool:
    match node:
        case ast.Assign([ast.Name("pytestmark")]) | ast.Expr(ast.Call()):
            return True
    return False


def _guards(nodes: Iterable[ast.AST]) -> frozenset[str]:
    return frozenset(filter(_SILENCES.search, map(ast.dump, nodes)))


def _frame(node: _Function, decorators: list[ast.expr]) -> str:
    arguments = [each.arg for each in node.args.args if each.arg != "self"]
    return repr((arguments, list(map(ast.dump, [*node.args.defaults, *decorators]))))


def _body(node: _Function) -> tuple[str, ...]:
    return tuple(map(ast.dump, _without_docstring(node.body)))


def _without_docstring(statements: list[ast.stmt]) -> list[ast.stmt]:
    match statements:
        case [ast.Expr(ast.Constant(str())), *rest]:
            return rest
    return statements
