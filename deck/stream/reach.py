"""Tries, as the agents' account, what an agent must not be able to do."""

import contextlib
import os
from pathlib import Path

from deck.lock.rules import public_key
from deck.store import files
from deck.store.ssh.messages import Reach
from deck.verify.keys import own_key

_DECIDING = ("", "config", "hooks", "hooks/pre-receive", "deck-lock", "refs/heads", "packed-refs")


def measure(canary: str, forge: str) -> Reach:
    """`canary` is a private file of the reviewer's, and `forge` a path on the forge's host."""
    forge = os.path.expanduser(forge)
    places = [os.path.join(top, name) for top in (forge, f"{forge}.git") for name in _DECIDING]
    return Reach(
        reads_canary=os.access(canary, os.R_OK),
        writes_forge=any(os.access(place, os.W_OK) for place in places),
        keys=(*filter(None, [own_key()]), *_ssh_keys()),
    )


def _ssh_keys() -> list[str]:
    found = []
    for public in (Path.home() / ".ssh").glob("*.pub"):
        with contextlib.suppress(OSError, ValueError):
            if os.access(public.with_suffix(""), os.R_OK):
                with open(files.open_regular(public.parent, public.name), "rb") as file:
                    found.append(public_key(file.read(1 << 14).decode()))
    return found
