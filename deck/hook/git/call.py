"""One git command: where it runs, with which settings, and what it is asked to do."""

from __future__ import annotations

import os

from deck.hook.options import Options
from deck.hook.scene import Scene
from deck.hook.shell.walk import Shell

TYPE_CHECKING = False  # in place of typing's, whose import is slow
if TYPE_CHECKING:
    from deck.hook.repository import Repository

_GLOBAL = "C= c= git-dir= work-tree= namespace= config-env= attr-source= h,help v,version"
# Of each command's options: those that a rule reads, and all that take a value.
_HOOKS = "no-verify v,verbose h,help S,gpg-sign?"
_MERGING = f"{_HOOKS} s,strategy= X,strategy-option= cleanup= abort quit continue skip"
_FETCHING = "depth= deepen= shallow-since= shallow-exclude= upload-pack= j,jobs= o,server-option="
_PUSHING = (
    f"{_HOOKS} f,force force-with-lease force-if-includes follow-tags d,delete n,dry-run all"
    " branches mirror tags repo= exec,receive-pack= o,push-option= recurse-submodules="
)
_SPECS = {
    "am": f"{_MERGING} n,no-verify show-current-patch",
    "branch": "f,force d,delete D m,move M c,copy C r,remotes l,list u,set-upstream-to= format=",
    "checkout": "b= B= orphan= d,detach t,track? p,patch conflict= pathspec-from-file=",
    "cherry-pick": f"{_MERGING} m,mainline=",
    "commit": (
        f"{_HOOKS} n,no-verify m,message= F,file= C,reuse-message= c,reedit-message= t,template="
        " author= date= fixup= squash= trailer= cleanup= pathspec-from-file= u,untracked-files?"
        " dry-run"
    ),
    "config": (
        "f,file= blob= t,type= default= comment= value= get get-all get-regexp get-urlmatch l,list"
        " unset unset-all"
    ),
    "fetch": f"{_FETCHING} refmap= filter= dry-run",
    "merge": f"{_MERGING} m,message= F,file= into-name=",
    "pull": f"{_MERGING} {_FETCHING} r,rebase? dry-run",
    "push": _PUSHING,
    "rebase": f"{_MERGING} onto= x,exec= C= whitespace= empty= edit-todo show-current-patch root",
    "reset": "p,patch pathspec-from-file=",
    "send-pack": _PUSHING,
    "switch": "c,create= C,force-create= f,force orphan= d,detach t,track? conflict=",
    "update-ref": "m= d stdin",
}


class GitCall:
    def __init__(self, scene: Scene, shell: Shell, args: list[str], stdin: str) -> None:
        self.scene, self.stdin = scene, stdin
        before = Options(_GLOBAL, args, leading=True)
        self.name, *self.args = before.operands or [""]
        self.leading = args[: len(args) - len(before.operands)]
        self.given = Options(_SPECS.get(self.name, ""), self.args)
        self.asks_for_help = before.has("help", "version") or self.given.has("help")
        git_dir = before.value("git-dir") or shell.variables.get("GIT_DIR") or ""
        self.folder = shell.path(os.path.join("", *before.values("C"), git_dir))
        self.settings = _settings(before, shell.variables)

    @property
    def repository(self) -> Repository:
        return self.scene.repository(self.folder)

    def config(self, key: str) -> list[str]:
        own = [value for name, value in self.settings if name.lower() == key.lower()]
        return [*self.repository.config.get(key.lower(), ()), *own]

    def setting(self, key: str) -> str:
        return "".join(self.config(key)[-1:])


def _settings(before: Options, variables: dict[str, str]) -> list[tuple[str, str]]:
    """Those given to this one command, by option or by variable."""
    found = [
        (key, variables.get(name.replace("_KEY_", "_VALUE_"), ""))
        for name, key in variables.items()
        if name.startswith("GIT_CONFIG_KEY_")
    ]
    packed = variables.get("GIT_CONFIG_PARAMETERS", "").replace("'='", "=").split("'")[1::2]
    found += [each.partition("=")[::2] for each in (*packed, *before.values("c"))]
    named = (each.partition("=") for each in before.values("config-env"))
    return found + [(key, variables.get(name, "")) for key, _, name in named]
