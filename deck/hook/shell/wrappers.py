"""Programs whose job is to start another."""

import os

from deck.hook.options import Options
from deck.hook.shell.syntax import UNKNOWN

SHELLS = ("sh", "bash", "zsh", "dash", "ksh", "ash")
# Each one's options, and how many operands of its own come before the command.
_WRAPPERS = {
    "builtin": ("", 0),
    "caffeinate": ("t= w=", 0),
    "command": ("", 0),
    "doas": ("u= C=", 0),
    "env": ("u,unset= C,chdir= S,split-string=", 0),
    "exec": ("a=", 0),
    "flock": ("w,timeout= E,conflict-exit-code=", 1),
    "gtimeout": ("s,signal= k,kill-after=", 1),
    "ionice": ("c,class= n,classdata=", 0),
    "nice": ("n,adjustment=", 0),
    "nohup": ("", 0),
    "setsid": ("", 0),
    "ssh": ("b= c= D= E= e= F= I= i= J= L= l= m= O= o= p= R= S= W= w=", 1),
    "stdbuf": ("i,input= o,output= e,error=", 0),
    "sudo": ("u,user= g,group= h,host= p,prompt= C,close-from= D,chdir= r,role= t,type= T= U=", 0),
    "time": ("f,format= o,output=", 0),
    "timeout": ("s,signal= k,kill-after=", 1),
    "watch": ("n,interval=", 0),
    "xargs": ("I= i,replace? n,max-args= P,max-procs= L= s= d,delimiter= a,arg-file= E=", 0),
}
_RUNNERS = ("uv", "poetry", "pipenv", "pdm")  # `uv run COMMAND`
_RUN_OPTIONS = "with= p,python= project= directory= extra= group= package= env-file="


def unwrapped(argv: list[str], stdin: str) -> tuple[list[list[str]], str] | None:
    """The commands that a wrapper starts, and their folder. None if this is no wrapper."""
    program = os.path.basename(argv[0])
    if program in _RUNNERS and argv[1:2] == ["run"]:
        given = Options(_RUN_OPTIONS, argv[2:], leading=True)
        return [given.operands], given.value("directory") or "."
    if program == "find" and "-exec" in argv and "-delete" not in argv:
        inner = argv[argv.index("-exec") + 1 :]
        end = next((at for at, word in enumerate(inner) if word in (";", "+")), None)
        return [[word.replace("{}", UNKNOWN) for word in inner[:end]]], "."
    if program not in _WRAPPERS:
        return None
    spec, own = _WRAPPERS[program]
    given = Options(spec, argv[1:], leading=True)
    inner, folder = given.operands[own:], given.value("chdir") or "."
    if program == "command" and given.has("v", "V"):
        return [], folder
    if program == "xargs":
        return _filled(inner, given, stdin), folder
    if program == "ssh":
        return [["sh", "-c", " ".join(inner)] if inner else ["sh"]], UNKNOWN
    if program == "watch":
        inner = ["sh", "-c", " ".join(inner)]
    elif program == "flock" and inner[:1] == ["-c"]:
        inner = ["sh", *inner]
    elif split := given.value("split-string"):
        inner = ["sh", "-c", f'{split} "$@"', "sh", *inner]
    return [inner], folder


def shell_script(argv: list[str], stdin: str) -> tuple[str, list[str]]:
    """The text that a shell is given, and its arguments from `$0` on. Files are not read."""
    args = [f"-{word[1:]}" if word.startswith("+") else word for word in argv[1:]]
    given = Options("o= O= rcfile= init-file=", args, leading=True)
    if given.has("n"):
        return "", []
    if given.has("c"):
        return "".join(given.operands[:1]), given.operands[1:]
    reads_input = given.has("s") or given.operands in ([], ["-"])
    return stdin if reads_input else "", [argv[0], *given.operands]


def _filled(inner: list[str], given: Options, stdin: str) -> list[list[str]]:
    mark = given.value("I", "replace")
    if mark is None:
        return [[*inner, *stdin.split()]] if inner else []
    return [[word.replace(mark or "{}", line) for word in inner] for line in stdin.splitlines()]
