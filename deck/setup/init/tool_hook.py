"""Offers the tool-call hook to the clients that are in use."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

from deck.core.diagnostics import DeckError, unknown_name
from deck.git.command import Git, network_env
from deck.setup.clients import CLIENTS
from deck.setup.clients.editing import amendment
from deck.setup.init.context import Context, Options
from deck.setup.tool_hook.settings import FILES, with_hook
from deck.store import files

_EXCLUDE = ("info", "exclude")  # below the git common dir
_NOTES = {"codex": "Codex runs it only once you have trusted it under /hooks."}


def hooks_asked(options: Options) -> list[str]:
    """The clients that the flags name. Raises DeckError."""
    names = [name.strip().lower() for each in options.hook for name in each.split(",")]
    for name in names:
        if name not in FILES:
            raise DeckError(unknown_name("bad_value", "--hook", "client", name, FILES))
    return list(dict.fromkeys(names))


def install_hooks(context: Context) -> None:
    talk, asked = context.talk, hooks_asked(context.options)
    offered = [name for name in FILES if talk.interactive and _in_use(context, name)]
    for name in asked or offered:
        try:
            _install(context, name, ask=not asked)
        except DeckError as cause:
            if asked:
                context.failed += cause.diagnostics
            else:
                talk.say(f"warning: {cause.diagnostic}")


def _install(context: Context, name: str, *, ask: bool) -> None:
    talk, place = context.talk, FILES[name][-1]
    client = replace(CLIENTS[name], path=place, amend=partial(with_hook, client=name))
    change = amendment(context.workspace.root, client)
    if change is None:
        talk.say(f"{place} has the tool-call hook already, and is left as it is.")
        return
    question = f"Deny {client.title}'s own merges and force pushes, with a hook in {place}?"
    if ask and not talk.confirm(question, default=True):
        return
    change.write()
    talk.say(f"Installed the tool-call hook for {client.title}, in {place}.")
    talk.say("  It is early feedback, not the lock. `deck doctor` tries it.")
    for note in filter(None, (_NOTES.get(name), _keep_uncommitted(context, place))):
        talk.say(f"  {note}")


def _keep_uncommitted(context: Context, place: str) -> str | None:
    workspace = context.workspace
    git = Git(None, network_env(), workspace.root).with_env(GIT_LITERAL_PATHSPECS="0")
    if git.attempt("ls-files", "--error-unmatch", place, timeout=10).code == 0:
        return "git tracks that file, and it now names a path on this machine. Do not commit that."
    if git.attempt("check-ignore", "-q", place, timeout=10).code == 0:
        return None
    before = files.read(workspace.common_dir, *_EXCLUDE) or b""
    gap = b"\n" if before and not before.endswith(b"\n") else b""
    files.replace(workspace.common_dir, *_EXCLUDE, data=before + gap + f"/{place}\n".encode())
    return "It names a path on this machine, so .git/info/exclude now lists it."


def _in_use(context: Context, name: str) -> bool:
    tops = (context.workspace.root, Path.home())
    return any(os.path.exists(top / sign) for top in tops for sign in CLIENTS[name].signs)
