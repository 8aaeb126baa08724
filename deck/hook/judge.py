"""Sends a tool call, and each command in it, to the rule that knows it."""

import os
import re
from collections.abc import Mapping

from deck.hook import forge
from deck.hook.denial import PROTECTION, Denial
from deck.hook.scene import Scene
from deck.hook.shell.syntax import UNKNOWN
from deck.hook.shell.walk import Shell

_EDITORS = ("Edit", "MultiEdit", "Write")
_SHELLS = ("Bash", "shell", "shell_command", "local_shell", "exec_command")
_HTTP_CLIENTS = ("curl", "wget", "http", "https", "xh")


def judge(tool: str, given: Mapping[str, object], folder: str) -> Denial | None:
    """The first objection to a call that an agent makes in `folder`."""
    try:
        _check_call(Scene(folder), tool, given)
    except Denial as denial:
        denial.source = denial.source or tool
        return denial
    return None


def _check_call(scene: Scene, tool: str, given: Mapping[str, object]) -> None:
    def visit(shell: Shell, argv: list[str], stdin: str) -> str:
        try:
            return _check_command(scene, shell, argv, stdin)
        except Denial as denial:
            denial.source, denial.folder = shell.source, denial.folder or shell.folder
            raise

    command = given.get("command") or given.get("cmd")
    if tool.startswith("mcp__"):
        from deck.hook.github import check_tool

        check_tool(scene, tool, given)
    elif tool in _EDITORS:
        forge.check_write(scene, os.path.join(scene.folder, str(given.get("file_path"))))
    elif tool == "apply_patch":
        headers = r"(?m)^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)"
        for path in re.findall(headers, str(command)):
            forge.check_write(scene, os.path.join(scene.folder, path))
    elif tool in _SHELLS:
        if isinstance(command, list):
            import shlex

            command = shlex.join(map(str, command))
        # What the client itself has set for git is not the agent's doing.
        inherited = {name: value for name, value in os.environ.items() if "GIT_CONFIG" not in name}
        shell = Shell(scene.folder, inherited, visit).child(str(given.get("workdir") or "."))
        shell.read(command if isinstance(command, str) else "")


def _check_command(scene: Scene, shell: Shell, argv: list[str], stdin: str) -> str:
    program, args = argv[0], argv[1:]
    if program == "git":
        from deck.hook.git.rules import check_git

        return check_git(scene, shell, args, stdin)
    if program == "gh":
        from deck.hook.github import check_gh

        check_gh(scene, shell.folder, args, stdin)
    elif program in _HTTP_CLIENTS:
        from deck.hook.github import check_http

        check_http(scene, shell.folder, argv, stdin)
    elif program in forge.WRITERS:
        for path in forge.written_by(argv):
            forge.check_write(scene, shell.path(path))
    elif program == "deck" and args[:1] == ["protect"] and "--new-anchor" in args:
        raise Denial(PROTECTION, "a new anchor")
    return UNKNOWN
