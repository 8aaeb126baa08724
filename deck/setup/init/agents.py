"""Registers the server with agents' clients, and tells agents about deck in AGENTS.md."""

import os
import shutil
from pathlib import Path

from deck.core.diagnostics import DeckError, unknown_name
from deck.setup.clients import CLIENTS, GUIDE, Client
from deck.setup.clients.editing import amendment
from deck.setup.init.context import Context, Options


def clients_asked(options: Options) -> list[Client]:
    """Those that the flags name. Raises DeckError."""
    names = [name.strip().lower() for each in options.register for name in each.split(",")]
    for name in names:
        if name not in CLIENTS:
            raise DeckError(unknown_name("bad_value", "--register", "client", name, CLIENTS))
    return [CLIENTS[name] for name in dict.fromkeys(names)] + [GUIDE] * options.agents_md


def tell_agents(context: Context) -> None:
    talk, asked = context.talk, clients_asked(context.options)
    offered = [*CLIENTS.values(), GUIDE] if talk.interactive else []
    written = []
    for client in asked or offered:
        try:
            if _add(context, client, ask=not asked):
                written.append(client)
        except DeckError as cause:
            if asked:
                context.failed += cause.diagnostics
            else:
                talk.say(f"warning: {cause.diagnostic}")
    if any(client is not GUIDE for client in written) and not shutil.which("deck"):
        talk.say("  Clients start `deck`, which is not on your PATH. Install it with pipx or uv.")


def _add(context: Context, client: Client, *, ask: bool) -> bool:
    talk, change = context.talk, amendment(context.workspace.root, client)
    if change is None:
        talk.say(f"{client.path} has deck already, and is left as it is.")
        return False
    if client is GUIDE:
        question, done = "Tell agents how to use deck", "Told agents how to use deck"
    else:
        question, done = (f"{verb} deck with {client.title}" for verb in ("Register", "Registered"))
    if ask and not talk.confirm(f"{question}, in {client.path}?", default=_in_use(context, client)):
        return False
    change.write()
    talk.say(f"{done}, in {client.path}.")
    if client.note:
        talk.say(f"  {client.note}")
    return True


def _in_use(context: Context, client: Client) -> bool:
    places = (top / sign for top in (context.workspace.root, Path.home()) for sign in client.signs)
    return not client.signs or any(map(os.path.exists, places))
