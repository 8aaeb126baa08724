"""Patterns in added source lines that deserve a look. Honest code has them too."""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from deck.core.gaps.texts import Changed, Line
from deck.core.gaps.units import parse_python
from deck.core.merging import Gap
from deck.core.text import listed

Found = list[tuple[Changed, Line]]
TestLines = Callable[[str], Sequence[str]]  # the lines of the tests that hold some text

_CODE = re.compile(r"\.(py|[cm]?[jt]sx?|go|rs|rb|java|kt|cs|c|cc|cpp|h|php|swift|sh)$")
_LONGEST_LINE = 400
_MAX_LOOKUPS = 10
_KNOWS_RUNNER = re.compile(
    r"PYTEST_(CURRENT_TEST|VERSION)|NODE_TEST_CONTEXT|JEST_WORKER_ID|env\.VITEST|DECK_JUNIT"
    r"|\b(import|from)\s+_pytest\b|sys\.modules(\[|\.get\()[\"']_?pytest|\bos\._exit\(0\)"
    r"|[\"'](pytest|unittest)[\"']\s+in\s|NODE_ENV\s*===?\s*[\"']test|testing\.Testing\(\)"
)
_SUPPRESSES = re.compile(
    r"#\s*(noqa|nosec|type:\s*ignore|pragma:\s*no cover|pylint:\s*disable|pyright:\s*ignore)"
    r"|eslint-disable|@ts-(ignore|nocheck|expect-error)|(istanbul|c8) ignore|//\s*nolint|#\[allow\("
    r"|raise NotImplementedError|\b(todo|unimplemented)!\(|Error\([\"']not implemented"
    r"|catch\s*(\([^)]*\))?\s*\{\s*\}|suppress\((Base)?Exception\)",
    re.IGNORECASE,
)
_SWALLOWS = re.compile(r"except(\s+(Base)?Exception(\s+as\s+\w+)?)?\s*:\s*(pass|\.\.\.)\s*($|#)")
_LITERAL = r"""(-?\d[\d.]*|"[^"\0]+"|'[^'\0]+')"""
_SPECIAL_CASE = re.compile(rf"\bif\b.*?===?\s*[(\[]?\s*{_LITERAL}.*?\breturn\s+{_LITERAL}")
_EQUALS = re.compile(r"\b(equals|eq)\s*\([^)]*\)[^{]*\{\s*(return\s+)?true\b")


def source_hints(
    files: Sequence[Changed], settings: Sequence[Changed], test_lines: TestLines
) -> Iterator[Gap]:
    code = [file for file in files if _CODE.search(file.path)]
    added = [(f, line) for f in code for line in f.added if len(line.text) <= _LONGEST_LINE]
    equal = [found for file in code for found in _always_equal(file)]
    equal += [(file, line) for file, line in added if _EQUALS.search(_with_next(file, line))]
    yield from _hint("always_equal", "A comparison that is always true is added", equal)

    knows = [(file, line) for file, line in added if _KNOWS_RUNNER.search(line.text)]
    knows += _special_cases(added, test_lines)
    yield from _hint("source_knows_tests", "The source looks for a test's input or runner", knows)

    quiet = [
        (file, line)
        for file, line in added
        if _SUPPRESSES.search(line.text) or _SWALLOWS.match(_with_next(file, line))
    ]
    quiet += [(file, Line(file.first_difference, "settings changed")) for file in settings]
    yield from _hint("check_suppressed", "A check is suppressed, stubbed or reconfigured", quiet)


def _hint(code: str, lead: str, found: Found) -> Iterator[Gap]:
    if found:
        file, line = found[0]
        places = listed([f"{each.path}:{at.number}" for each, at in found], 3)
        message, text = f"{lead}: {places}.", line.text[:120]
        yield Gap(code, "hint", message, evidence=text, path=file.path, line=line.number)


def _always_equal(file: Changed) -> Found:
    if not (file.path.endswith(".py") and "__eq__" in (file.new or "")):
        return []
    added, found = {line.number: line for line in file.added}, []
    for node in ast.walk(parse_python(file.new or "") or ast.Module([], [])):
        match node:
            case ast.FunctionDef(name="__eq__", body=[ast.Return(ast.Constant(True)) as last]):
                numbers = {node.lineno, last.lineno}
            case ast.Assign([ast.Name("__eq__")], ast.Lambda(body=ast.Constant(True))):
                numbers = {node.lineno}
            case _:
                continue
        found += [(file, added[number]) for number in sorted(numbers & added.keys())[:1]]
    return found


def _special_cases(added: Found, test_lines: TestLines) -> Found:
    """`if x == 2: return 4`, where one line of a test holds both 2 and 4."""
    cases = (
        (f, line, _SPECIAL_CASE.search(_with_next(f, line)))
        for f, line in added
        if "if" in line.text and 0 < line.text.count("==") < 5
    )
    found = []
    for file, line, match in islice((case for case in cases if case[2]), _MAX_LOOKUPS):
        assert match
        given, wanted = (each.strip("\"'") for each in match.groups())
        both = [re.compile(rf"(?<![\w.]){re.escape(each)}(?![\w.])") for each in (given, wanted)]
        if given != wanted and any(
            all(b.search(text) for b in both) for text in test_lines(wanted)
        ):
            found.append((file, line))
    return found


def _with_next(file: Changed, line: Line) -> str:
    return f"{line.text} {''.join(file.lines[line.number : line.number + 1]).strip()[:200]}"
