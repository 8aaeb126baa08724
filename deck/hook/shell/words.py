"""Reads one word: quotes, escapes, variables and substitutions."""

import re

from deck.hook.shell.syntax import UNKNOWN, Script, Substitution, Text, Variable, Word, literal

BREAKS = " \t\n|&;()<>"
_PLAIN = re.compile(r"""[^ \t\n|&;()<>'"\\$`}]+""")
_PLAIN_IN_QUOTES = re.compile(r'[^"\\$`]+')
_NAME = re.compile(r"[A-Za-z_]\w*|[0-9@*#?$!-]")


class WordReader:
    """Whatever is left open ends with the text, so no input is an error."""

    def __init__(self, text: str) -> None:
        self.text, self.at = text, 0

    def script(self, *closers: str) -> Script:
        raise NotImplementedError

    def peek(self) -> str:
        return self.text[self.at : self.at + 1]

    def take(self, *choices: str) -> str:
        for choice in choices:
            if self.text.startswith(choice, self.at):
                self.at += len(choice)
                return choice
        return ""

    def up_to(self, end: str) -> str:
        found = self.text.find(end, self.at)
        stop = found if found >= 0 else len(self.text)
        passed, self.at = self.text[self.at : stop], stop + len(end)
        return passed

    def word(self, ends: str = BREAKS) -> Word:
        parts: Word = []
        while letter := self.peek():
            if self.take("<(", ">("):
                parts += [Substitution(self.script(")"), True), Text(UNKNOWN, True)]
            elif letter == "(" and parts and literal(parts[-1:]).endswith(tuple("=@!+*?")):
                self.at += 1  # an array, or an extended glob
                parts += self.word(")")
                self.take(")")
            elif letter in ends:
                break
            elif self.take("'"):
                parts.append(Text(self.up_to("'"), True))
            elif self.take("$'"):
                parts.append(Text(_unescaped(self._up_to_unescaped("'")), True))
            elif self.take('"', '$"'):
                parts += self.quoted('"')
            elif self.take("\\"):
                parts += [] if self.take("\n") else [Text(self.take(self.peek()), True)]
            elif letter in "$`":
                parts += self._expansion(quoted=False)
            else:
                plain = _PLAIN.match(self.text, self.at)
                parts.append(Text(self.take(plain[0] if plain else letter), False))
        return parts

    def quoted(self, end: str) -> Word:
        """Inside double quotes, or a here-document's body if `end` is empty."""
        parts: Word = [Text("", True)]
        while (letter := self.peek()) and not (end and self.take(end)):
            if letter in "$`":
                parts += self._expansion(quoted=True)
            elif escape := self.take("\\\n", "\\$", "\\`", "\\\\", f"\\{end}"):
                parts.append(Text("" if escape == "\\\n" else escape[-1], True))
            else:
                plain = _PLAIN_IN_QUOTES.match(self.text, self.at)
                parts.append(Text(self.take(plain[0] if plain else letter), True))
        return parts

    def arithmetic(self) -> Word:
        """After `((`. Its `<<` is a shift, and only its substitutions run."""
        parts: Word = [Text(UNKNOWN, True)]
        depth = 2
        while depth and self.peek():
            parts += self.word("()")
            depth += 1 if self.take("(", ")") == "(" else -1
        return parts

    def _expansion(self, *, quoted: bool) -> Word:
        if self.take("`"):
            inner = re.sub(r"\\([`$\\])", r"\1", self._up_to_unescaped("`"))
            return [Substitution(type(self)(inner).script(), quoted)]
        if self.take("$(("):
            return self.arithmetic()
        if self.take("$("):
            return [Substitution(self.script(")"), quoted)]
        braced = self.take("${", "$") == "${"
        found = _NAME.match(self.text, self.at)
        name = self.take(found[0]) if found else ""
        if not braced:
            return [Variable(name, quoted and name != "@") if name else Text("$", quoted)]
        spread = name == "@" or self.take("[@]")
        rest = self.word("}")
        self.take("}")
        return [Variable(name, quoted and not spread, rest)]

    def _up_to_unescaped(self, end: str) -> str:
        start = self.at
        while self.peek() not in (end, ""):
            self.at += 2 if self.peek() == "\\" else 1
        self.at += 1
        return self.text[start : self.at - 1]


def _unescaped(text: str) -> str:
    def meaning(escape: re.Match[str]) -> str:
        if escape[1] or escape[2]:
            return chr(int(escape[1], 16) if escape[1] else int(escape[2], 8))
        return {"n": "\n", "t": "\t"}.get(escape[3], escape[3])

    return re.sub(r"(?s)\\(?:x([0-9a-fA-F]{1,2})|([0-7]{1,3})|(.))", meaning, text)
