"""Reads lists, pipelines, compound commands and here-documents, as bash does."""

import re

from deck.hook.shell.syntax import Node, Pipeline, Redirect, Script, Text, Word, literal
from deck.hook.shell.words import BREAKS, WordReader

_REDIRECT = re.compile(r"\d*(<<<|<<-|<<|&>>|&>|>>|>\||>&|<&|<>|[<>](?!\())")
_GROUPS = {"{": "}", "if": "fi", "while": "done", "until": "done"}
_PASSED_OVER = ("then", "elif", "else", "do", "!", "time -p", "time")
_ARM_ENDS = (";;&", ";;", ";&")


class Parser(WordReader):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._documents: list[Redirect] = []  # their bodies begin on the next line
        self._closed_by = ""

    def script(self, *closers: str) -> Script:
        found: Script = []
        while self._skip(lines=True):
            if closer := next(filter(self._keyword, closers), ""):
                self._closed_by = closer
                break
            if not (self.take(";", "&&", "||", ")") or any(map(self._keyword, _PASSED_OVER))):
                found.append(self._pipeline())
        return found

    def _pipeline(self) -> Pipeline:
        start, nodes = self.at, [self._command()]
        while not self._sees("||") and self.take("|&", "|"):
            self._skip(lines=True)
            nodes.append(self._command())
        source = self.text[start : self.at].strip()
        return Pipeline(nodes, source, not self._sees("&&") and bool(self.take("&")))

    def _command(self) -> Node:
        node = self._compound() or Node("simple")
        while self._skip():
            if operator := _REDIRECT.match(self.text, self.at):
                self.at = operator.end()
                self._skip()
                node.redirects.append(Redirect(operator[1], self.word()))
                if operator[1] in ("<<", "<<-"):
                    self._documents.append(node.redirects[-1])
            elif node.kind != "simple":
                break
            elif word := self.word():
                node.words.append(word)
            elif len(node.words) == 1 and self._keyword("()"):
                return self._function(node.words[0])
            else:
                break
        return node

    def _compound(self) -> Node | None:
        if self.take("(("):
            return _holding([self.arithmetic()])
        if self.take("("):
            return Node("subshell", self.script(")"))
        if opener := next(filter(self._keyword, _GROUPS), ""):
            return Node("group", self.script(_GROUPS[opener]))
        if self._keyword("[["):
            return _holding(self._words("]]"))
        if self._keyword("for") or self._keyword("select"):
            return self._loop()
        if self._keyword("case"):
            return self._case()
        if self._keyword("function") and self._skip():
            name = self.word()
            self._skip()
            self.take("()")
            return self._function(name)
        return None

    def _function(self, name: Word) -> Node:
        self._skip(lines=True)
        return Node("function", [self._pipeline()], literal(name))

    def _loop(self) -> Node:
        self._skip()
        node = Node("for", name=literal(self.arithmetic() if self.take("((") else self.word()))
        if self._skip(lines=True) and self._keyword("in"):
            while self._skip() and (word := self.word()):
                node.words.append(word)
        node.body = self.script("done")
        return node

    def _case(self) -> Node:
        node = _holding(self._words("in"))
        while self._skip(lines=True) and not self._keyword("esac"):
            node.words += self._words(")")
            node.body += self.script("esac", *_ARM_ENDS)
            if self._closed_by == "esac":
                break
        return node

    def _words(self, closer: str) -> list[Word]:
        """Up to `closer`, where operators have no force."""
        words = []
        while self._skip(lines=True) and not self._keyword(closer):
            words.append(self.word() or [Text(self.take(self.peek()), True)])
        return words

    def _sees(self, text: str) -> bool:
        return self.text.startswith(text, self.at)

    def _keyword(self, word: str) -> bool:
        after = self.text[self.at + len(word) : self.at + len(word) + 1]
        return (word[-1] in BREAKS or after in BREAKS) and bool(self.take(word))

    def _skip(self, *, lines: bool = False) -> bool:
        """Pass blanks and comments. Says whether any text is left."""
        while True:
            if self.peek() == "#":
                self.up_to("\n")
                self.at -= 1
            elif lines and self.take("\n"):
                while self._documents:
                    self._read_body(self._documents.pop(0))
            elif not self.take(" ", "\t", "\\\n"):
                return bool(self.peek())

    def _read_body(self, document: Redirect) -> None:
        mark, lines = literal(document.word), []
        while self.peek():
            line = self.up_to("\n")
            if (line.lstrip("\t") if document.operator == "<<-" else line) == mark:
                break
            lines.append(f"{line}\n")
        body, verbatim = "".join(lines), any(part.quoted for part in document.word)
        document.word = [Text(body, True)] if verbatim else Parser(body).quoted("")


def _holding(words: list[Word]) -> Node:
    node = Node("group")
    node.words = words
    return node
