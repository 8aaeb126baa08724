"""Asks a forge on another host whether it runs deck's hook, with a push that cannot succeed."""

import contextlib
from dataclasses import dataclass

from deck.core.diagnostics import DeckError
from deck.core.strength import HookState
from deck.git.command import Git
from deck.git.mirror import Mirror
from deck.git.remote import Remote
from deck.lock.probe import SEALED, probe_ref


@dataclass(frozen=True)
class Probed:
    hook: HookState = "unknown"
    sealed: bool = False  # the hook found that a push is the only way to the forge's files


def probe(mirror: Mirror, remote: Remote, branch: str, tip: str) -> Probed:
    """`branch` must exist there, at `tip`, so that no object is sent and no ref can be made."""
    ref = probe_ref(branch)
    options = ("--no-follow-tags", "--no-signed", "--recurse-submodules=no")
    with contextlib.suppress(DeckError):
        how = (*options, *remote.program("receive-pack"))
        git = Git(mirror.path, remote.env())
        said = git.attempt("push", *how, "--", remote.address, f"{tip}:{ref}", timeout=30).err
        if f"deck: Refused {ref}." in said and "pre-receive hook declined" in said:
            return Probed("ok", SEALED in said)
        if "cannot lock ref" in said:  # It got past every hook, and only git itself stopped it.
            return Probed("missing")
    return Probed()
