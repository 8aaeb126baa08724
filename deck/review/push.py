"""Sends one object to a forge, once."""

from deck.core.diagnostics import error
from deck.git.command import Git, Result, scrubbed_env
from deck.git.mirror import Mirror
from deck.git.remote import Remote
from deck.git.writers import open_to_others

_PUSH_SECONDS = 600


def check_pushable(remote: Remote) -> None:
    """A push by path runs the target's hooks as the reviewer. Raises DeckError."""
    if remote.path and (place := open_to_others(remote.path)):
        message = f"Another OS user can write {place}, and a push by path runs its hooks as you."
        advice = "Reach the forge over SSH, or make it writable by you alone."
        raise error("forge_shared", remote.address, message, advice)


def push(mirror: Mirror, remote: Remote, name: str, ref: str, expected: str) -> Result:
    """Set `ref` to `name` only if it is still at `expected`; empty means that it must not exist."""
    check_pushable(remote)
    git = Git(mirror.path, scrubbed_env() if remote.path else remote.env())
    options = ("--quiet", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")
    how = (*options, *remote.program("receive-pack"), f"--force-with-lease={ref}:{expected}")
    return git.attempt("push", *how, "--", remote.address, f"{name}:{ref}", timeout=_PUSH_SECONDS)
