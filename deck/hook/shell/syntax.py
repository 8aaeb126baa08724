"""The parts of a script."""

from __future__ import annotations

# Stands for text that only running the script would tell. No real argument can hold it.
UNKNOWN = "\0"


class Text:
    def __init__(self, value: str, quoted: bool) -> None:
        self.value, self.quoted = value, quoted


class Variable:
    def __init__(self, name: str, quoted: bool, rest: Word | None = None) -> None:
        self.name, self.quoted = name, quoted
        self.rest = rest or []  # what follows the name between braces


class Substitution:
    def __init__(self, body: Script, quoted: bool) -> None:
        self.body, self.quoted = body, quoted


class Redirect:
    def __init__(self, operator: str, word: Word) -> None:
        self.operator, self.word = operator, word  # a here-document's word is its body


class Node:
    """A `simple` command, `group`, `subshell`, `for` loop or `function`.

    Conditions are not weighed, so `if`, `while` and `case` are groups of all that they hold.
    """

    def __init__(self, kind: str, body: Script | None = None, name: str = "") -> None:
        self.kind, self.body, self.name = kind, body or [], name
        self.words: list[Word] = []
        self.redirects: list[Redirect] = []


class Pipeline:
    def __init__(self, nodes: list[Node], source: str, background: bool) -> None:
        self.nodes, self.source, self.background = nodes, source, background


Word = list[Text | Variable | Substitution]
Script = list[Pipeline]


def literal(word: Word) -> str:
    return "".join(part.value if isinstance(part, Text) else UNKNOWN for part in word)
