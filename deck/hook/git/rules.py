"""Sends a git command to its rule, through any alias."""

from deck.hook.denial import BYPASS, Denial
from deck.hook.git import merges, pushes, switches
from deck.hook.git.call import GitCall
from deck.hook.scene import Scene
from deck.hook.shell.syntax import UNKNOWN
from deck.hook.shell.walk import Shell

_HOOKS_PATH = "core.hookspath"
_RUN_HOOKS = ("am", "cherry-pick", "commit", "merge", "pull", "push", "rebase", "revert")
# git lets no alias replace these, so the config need not be read for them.
_BUILT_IN = (
    "add apply archive bisect blame cat-file check-ignore clean clone commit config describe diff"
    " diff-tree for-each-ref format-patch gc grep help init log ls-files ls-remote ls-tree"
    " merge-base merge-tree mv reflog remote restore rev-list rev-parse revert rm shortlog show"
    " show-ref stash status submodule symbolic-ref tag worktree"
)
_SHOW_BRANCH = (
    "branch --show-current",
    "rev-parse --abbrev-ref HEAD",
    "symbolic-ref --short HEAD",
)
_RULES = {
    "am": merges.check_pick,
    "branch": switches.check_branch,
    "checkout": switches.check_switch,
    "cherry-pick": merges.check_pick,
    "fetch": merges.check_fetch,
    "merge": merges.check_merge,
    "pull": merges.check_pull,
    "push": pushes.check_push,
    "rebase": merges.check_rebase,
    "reset": merges.check_reset,
    "send-pack": pushes.check_push,
    "switch": switches.check_switch,
    "update-ref": merges.check_update_ref,
}


def check_git(scene: Scene, shell: Shell, args: list[str], stdin: str) -> str:
    """Gives what the command would print, where a later one may use it."""
    call = GitCall(scene, shell, args, stdin)
    followed: set[str] = set()
    while call.name and call.name not in (*_RULES, *_BUILT_IN.split(), *followed):
        followed.add(call.name)
        if not (alias := call.setting(f"alias.{call.name}")):
            return UNKNOWN
        if alias.startswith("!"):
            return _shell_alias(call, shell, alias[1:])
        call = GitCall(scene, shell, [*call.leading, *_split(alias), *call.args], stdin)
    if call.asks_for_help or call.given.has("dry-run"):
        return UNKNOWN
    try:
        if rule := _RULES.get(call.name):
            rule(call)
        _check_hooks(call)
    except Denial as denial:
        denial.folder = call.folder
        raise
    typed = " ".join((call.name, *call.args))
    if shell.captured and typed in _SHOW_BRANCH:
        return call.repository.branch or UNKNOWN
    return call.folder if typed == "rev-parse --show-toplevel" else UNKNOWN


def _check_hooks(call: GitCall) -> None:
    if call.name == "config":
        _check_config(call)
    elif call.name in _RUN_HOOKS:
        if call.given.has("no-verify"):
            raise Denial(BYPASS, f"git {call.name} --no-verify")
        keys = [key for key, _ in call.settings] + call.given.values("receive-pack")
        if any(_HOOKS_PATH in key.lower() for key in keys):
            raise Denial(BYPASS, "an override of core.hooksPath")


def _check_config(call: GitCall) -> None:
    words = call.given.operands
    verb = words[0] if words and "." not in words[0] else ""
    key, *values = words[bool(verb) :] or [""]
    key = key.lower()
    if verb in ("get", "list") or call.given.has("get", "get-all", "get-regexp", "get-urlmatch"):
        return
    if key == _HOOKS_PATH and (values or verb == "unset" or call.given.has("unset", "unset-all")):
        raise Denial(BYPASS, "a change of core.hooksPath")
    if values:
        call.scene.later(lambda: call.repository.config.update({key: values[:1]}))


def _shell_alias(call: GitCall, shell: Shell, script: str) -> str:
    child = shell.child(call.folder)
    for number, (key, value) in enumerate(call.settings):
        child.variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return child.read(f'{script} "$@"', [call.name, *call.args])


def _split(alias: str) -> list[str]:
    import shlex

    try:
        return shlex.split(alias)
    except ValueError:
        return []
