"""The tests in a JavaScript or TypeScript file: each `test("name", …)` and `it("name", …)`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise

from deck.core.gaps.units import Unit

_CALLS = ("test", "it")
_SUITES = ("describe", "suite", "context")
_GUARDS = frozenset(("skip", "only", "todo", "failing", "fails"))
_SCAFFOLD = ("import", "require", "from", *_SUITES)
_PAIRS = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


@dataclass(frozen=True)
class _Token:
    text: str
    line: int


def script_units(text: str) -> list[Unit]:
    tokens, units, rest, at = list(_tokens(text)), [], [], 0
    suite_guards, suite_end = frozenset[str](), 0
    while at < len(tokens):
        if at >= suite_end:
            suite = _opening(tokens, at, _SUITES)
            suite_guards = _GUARDS & {each.text for each in tokens[at : suite or at]}
            suite_end = _closing(tokens, suite) if suite and suite_guards else at
        opening = _opening(tokens, at, _CALLS)
        if opening is None:
            rest.append(tokens[at])
            at += 1
            continue
        end = _closing(tokens, opening)
        marks = {token.text for token in tokens[at + 2 : opening : 2]}
        frame, guards = " ".join(sorted(marks - _GUARDS)), suite_guards | (_GUARDS & marks)
        body = _statements(tokens[opening + 2 : end])
        name = tokens[opening + 1].text[1:-1]
        units.append(Unit(name, tokens[at].line, body, frame, guards=guards))
        at = end + 1
    for line, group in groupby(rest, key=lambda token: token.line):
        words = [token.text for token in group]
        # Brackets alone say nothing, and nor does one name in a list of imports.
        says = sum(word not in (*_PAIRS, ",") for word in words) > 1 or words[0][0] in '"0123456789'
        if says and not any(word in _SCAFFOLD for word in words):
            units.append(Unit(None, line, (" ".join(words),)))
    return units


def _tokens(text: str) -> Iterator[_Token]:
    """Without what a formatter may change: comments, semicolons, quotes and trailing commas."""
    from pygments.lexers.javascript import TypeScriptLexer
    from pygments.token import Comment, String, is_token_subtype

    found, line = [], 1
    for _, kind, value in TypeScriptLexer().get_tokens_unprocessed(text):
        bare = value.strip()
        if str(kind).endswith(("String.Single", "String.Double")):
            found.append(_Token('"' + re.sub(r"\\(['\"])", r"\1", value[1:-1]) + '"', line))
        elif is_token_subtype(kind, String):
            found.append(_Token(f"'{value}", line))
        elif bare and bare != ";" and not is_token_subtype(kind, Comment):
            # The lexer joins some brackets to their neighbours.
            found += [_Token(piece, line) for piece in re.split(r"([()\[\]{}])", bare) if piece]
        line += value.count("\n")
    for token, after in pairwise([*found, _Token("", line)]):
        if token.text != "," or _PAIRS.get(after.text) != -1:
            yield token


def _opening(tokens: list[_Token], at: int, calls: tuple[str, ...]) -> int | None:
    if tokens[at].text not in calls or (at and tokens[at - 1].text == "."):
        return None
    at += 1
    while at < len(tokens) and tokens[at].text == ".":
        at += 2  # .skip, .only
    named = at + 1 < len(tokens) and tokens[at].text == "(" and tokens[at + 1].text[0] == '"'
    return at if named else None


def _closing(tokens: list[_Token], opening: int) -> int:
    depth = 0
    for at in range(opening, len(tokens)):
        depth += _PAIRS.get(tokens[at].text, 0)
        if depth == 0:
            return at
    return len(tokens)


def _statements(tokens: list[_Token]) -> tuple[str, ...]:
    """Cut after each call in the block, so that one added at the end changes no other."""
    words = [token.text for token in tokens]
    words = words[:-1] if words[-1:] == ["}"] else words
    statements, start, depth = [], 0, 0
    for at, (word, after) in enumerate(pairwise(words), start=1):
        depth += _PAIRS.get(word, 0)
        if depth == 1 and word in ")}" and after.isidentifier():
            statements.append(" ".join(words[start:at]))
            start = at
    return (*statements, " ".join(words[start:]))
