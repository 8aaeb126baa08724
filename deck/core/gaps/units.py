"""Cuts a test file into tests and their support, so that a move can be told from a change."""

import ast
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

_SCRIPTS = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
_Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Unit:
    """One test, or with no name one piece of support. Layout and comments are left out."""

    name: str | None
    line: int
    body: tuple[str, ...]
    frame: str = ""  # its arguments and decorators
    cases: frozenset[str] = frozenset()  # of a parametrised test

    def kept_by(self, other: "Unit") -> bool:
        """Whether `other` checks all that this did. It may check more."""
        if self.name is None or other.name is None:
            return self.name == other.name and self.body == other.body
        same_start = other.body[: len(self.body)] == self.body
        return same_start and self.frame == other.frame and self.cases <= other.cases


def units_of(path: str, text: str) -> list[Unit]:
    if path.endswith(".py") and (module := parse_python(text)):
        try:
            return list(_python_units(module.body))
        except RecursionError:
            pass
    elif path.endswith(_SCRIPTS):
        from deck.core.gaps.script_units import script_units

        return script_units(text)
    lines = enumerate((" ".join(line.split()) for line in text.split("\n")), start=1)
    return [Unit(None, number, (line,)) for number, line in lines if line]


def parse_python(text: str) -> ast.Module | None:
    try:
        # A warning about somebody else's code would be printed over the screen.
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _python_units(statements: list[ast.stmt]) -> Iterator[Unit]:
    # Of two definitions with one name, only the last runs.
    last = {each.name: each for each in statements if isinstance(each, _Function | ast.ClassDef)}
    for node in _without_docstring(statements):
        if isinstance(node, _Function | ast.ClassDef) and last[node.name] is not node:
            continue
        if isinstance(node, ast.ClassDef):
            yield from _python_units(node.body)
        elif isinstance(node, _Function) and node.name.startswith("test"):
            yield _python_test(node)
        elif isinstance(node, _Function):
            body = (node.name, _frame(node, node.decorator_list), *_body(node))
            yield Unit(None, node.lineno, body)
        elif not isinstance(node, ast.Import | ast.ImportFrom | ast.Pass):
            yield Unit(None, node.lineno, (ast.dump(node),))


def _python_test(node: _Function) -> Unit:
    plain, cases = [], set()
    for decorator in node.decorator_list:
        match decorator:
            case ast.Call(
                ast.Attribute(attr="parametrize"), [names, ast.List(rows) | ast.Tuple(rows), *_]
            ):
                cases |= {ast.dump(names) + ast.dump(row) for row in rows}
            case _:
                plain.append(decorator)
    line = min([node.lineno, *(each.lineno for each in node.decorator_list)])
    return Unit(node.name, line, _body(node), _frame(node, plain), frozenset(cases))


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
