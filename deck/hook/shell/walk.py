"""Follows a script's folder and variables, and shows each command that it might run."""

import os
import re
from collections.abc import Callable

from deck.hook.shell.parser import Parser
from deck.hook.shell.syntax import UNKNOWN, Node, Script, Substitution, Text, Variable, Word
from deck.hook.shell.wrappers import SHELLS, shell_script, unwrapped

_DEEPEST = 12
_LONGEST = 1 << 20  # A value that doubles in a loop must not fill the memory.
_DECLARERS = ("export", "declare", "local", "readonly", "typeset")
_WRITING = (">", ">>", ">|", "&>", "&>>", "<>")


class Shell:
    def __init__(self, folder: str, variables: dict[str, str], visit: "Visit") -> None:
        self.folder, self.variables = folder, variables
        self.source = ""  # the pipeline in hand, as typed
        self.captured = False  # whether another command reads the output
        self._visit = visit
        self._functions: dict[str, Script] = {}
        self._earlier_folders: list[str] = []
        self._depth = 0

    def path(self, name: str) -> str:
        whole = os.path.join(self.folder, name)
        return whole if UNKNOWN in whole else os.path.normpath(whole)

    def child(self, folder: str = ".") -> "Shell":
        child = Shell(self.path(folder), dict(self.variables), self._visit)
        child.source, child.captured, child._depth = self.source, self.captured, self._depth
        child._functions = dict(self._functions)
        return child

    def read(self, text: str, args: list[str] | None = None) -> str:
        """Follow a script in this shell. Gives what it would print, as far as that is known."""
        return self._enter(Parser(text).script(), args)

    def start(self, argv: list[str], stdin: str = UNKNOWN) -> str:
        """Follow one command, whose words are expanded already."""
        if argv and _is_assignment(argv[0]):
            child = self.child()
            while argv and _is_assignment(argv[0]):
                child._assign(argv[0])
                argv = argv[1:]
            if not argv:
                self.variables = child.variables
            return child.start(argv, stdin)
        if not argv:
            return ""
        program = os.path.basename(argv[0])
        if argv[0] in self._functions:
            body = self._functions.pop(argv[0])  # Its own name then means the program.
            printed = self._enter(body, argv)
            self._functions[argv[0]] = body
            return printed
        if program in SHELLS:
            return self.child().read(*shell_script(argv, stdin))
        if wrapped := unwrapped(argv, stdin):
            shell = self if program in ("builtin", "command") else self.child(wrapped[1])
            return "".join(shell.start(inner, stdin) for inner in wrapped[0])
        output = self._builtin(program, argv[1:], stdin)
        return self._visit(self, [program, *argv[1:]], stdin) if output is None else output

    def _builtin(self, program: str, args: list[str], stdin: str) -> str | None:
        operands = [word for word in args if word == "-" or not word.startswith("-")]
        if program in ("cd", "pushd", "popd"):
            self._change_folder(["-"] if program == "popd" else operands)
            return ""
        if program in _DECLARERS:
            for word in filter(_is_assignment, args):
                self._assign(word)
            return ""
        if program in ("unset", "read"):
            self.variables.update(dict.fromkeys(operands, "" if program == "unset" else UNKNOWN))
            return ""
        if program == "eval":
            return self.read(" ".join(args))
        if program == "echo":
            return " ".join(args[args[:1] in (["-n"], ["-e"]) :]) + "\n"
        if program == "printf" and args:
            form = args[0].replace("\\n", "\n")
            return "".join(form.replace("%s", word) for word in args[1:] or [""])
        known = {"pwd": self.folder, "which": "".join(operands[:1])}
        return stdin if program == "cat" and not args else known.get(program)

    def _change_folder(self, operands: list[str]) -> None:
        wanted = operands[0] if operands else self.variables.get("HOME", UNKNOWN)
        if wanted == "-":
            self.folder = self._earlier_folders.pop() if self._earlier_folders else UNKNOWN
        else:
            self._earlier_folders.append(self.folder)
            self.folder = self.path(wanted)

    def _assign(self, word: str) -> None:
        name, _, value = word.partition("=")
        self.variables[name] = value if len(value) < _LONGEST else UNKNOWN

    def _enter(self, script: Script, args: list[str] | None) -> str:
        if self._depth >= _DEEPEST:
            return UNKNOWN
        if args is not None:
            numbered = {str(at): "".join(args[at : at + 1]) for at in range(10)}
            self.variables.update(numbered | dict.fromkeys("@*", " ".join(args[1:])))
        self._depth += 1
        printed = self._script(script, UNKNOWN)
        self._depth -= 1
        return printed

    def _script(self, script: Script, stdin: str) -> str:
        printed = []
        for pipeline in script:
            # Deeper text has had its variables filled in, and they may hold secrets.
            if self._depth == 1:
                self.source = pipeline.source
            flow, apart = stdin, pipeline.background or len(pipeline.nodes) > 1
            for node in pipeline.nodes:
                shell = self.child() if apart else self
                shell.captured |= node is not pipeline.nodes[-1]
                flow = shell._node(node, flow)
            printed.append(flow)
        return "".join(printed)

    def _node(self, node: Node, stdin: str) -> str:
        words = [field for word in node.words for field in self._fields(word)]
        for redirect in node.redirects:
            target = " ".join(self._fields(redirect.word))
            if redirect.operator in _WRITING:
                self._visit(self, ["tee", "--", target], UNKNOWN)
            elif redirect.operator.startswith("<"):
                stdin = target if redirect.operator.startswith("<<") else UNKNOWN
        if node.kind == "simple":
            return self.start(words, stdin)
        if node.kind == "function":
            self._functions[node.name] = node.body
            return ""
        if node.kind == "for":
            for value in words or [UNKNOWN]:
                self.variables[node.name] = value
                self._script(node.body, stdin)
            return UNKNOWN
        return (self.child() if node.kind == "subshell" else self)._script(node.body, stdin)

    def _fields(self, word: Word) -> list[str]:
        """Only what an unquoted expansion gives is split at blanks."""
        first = word[0] if word else None
        start = first.value if isinstance(first, Text) and not first.quoted else ""
        fields: list[list[str]] = [[]]
        for part in word:
            value = self._value(part)
            if part is first and start.partition("/")[0] == "~":
                value = self.variables.get("HOME", UNKNOWN) + value[1:]
            if part.quoted or isinstance(part, Text) or _is_assignment(start):
                fields[-1].append(value)
            else:
                head, *others = re.split(r"[ \t\n]+", value)
                fields[-1] += [head] if head else []
                fields += [[other] if other else [] for other in others]
        whole = ["".join(field) for field in fields if field]
        if all(isinstance(part, Text) and not part.quoted for part in word):
            return [choice for field in whole for choice in _choices(field)]
        return whole

    def _value(self, part: Text | Variable | Substitution) -> str:
        if isinstance(part, Text):
            return part.value
        if isinstance(part, Substitution):
            child = self.child()
            child.captured = True
            return child._script(part.body, UNKNOWN).rstrip("\n")
        value = self.folder if part.name == "PWD" else self.variables.get(part.name)
        rest = "".join(map(self._value, part.rest))
        if rest.startswith((":-", ":=", "-", "=")):
            return value or rest.removeprefix(":")[1:]
        return UNKNOWN if value is None or rest else value


# Sees a command's words and its input, and gives what it would print.
Visit = Callable[[Shell, list[str], str], str]


def _choices(word: str) -> list[str]:
    """`a{b,c}` stands for `ab` and `ac`."""
    start, _, rest = word.partition("{")
    inner, closed, end = rest.partition("}")
    if not closed or "," not in inner or _is_assignment(word):
        return [word]
    return [start + choice + end for choice in inner.split(",")]


def _is_assignment(word: str) -> bool:
    name, equals, _ = word.partition("=")
    return bool(equals) and name.isidentifier()
