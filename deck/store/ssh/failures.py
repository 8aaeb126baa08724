"""Names the reason that a link is down, from what ssh and the far shell said."""

from deck import __version__
from deck.core.diagnostics import Diagnostic
from deck.core.hosts import destination
from deck.paths import config_file
from deck.store.ssh.wire import VERSION

# Trying again soon would not help, and could get the address banned.
LASTING = ("unknown_host_key", "login_refused")
_SSH_FAILED = 255
_NOT_RUN = (126, 127)


def before_marker(host: str, status: int | None, said: str) -> Diagnostic:
    """ssh ended before a deck answered."""
    by_hand, last = f"`ssh {destination(host)}`", _last_line(said)
    if status == _SSH_FAILED and "IDENTIFICATION HAS CHANGED" in said:
        message = "Its host key has changed, so this may be another machine."
        advice = f"Ask its owner for the fingerprint. {by_hand} says which entry to replace."
        return Diagnostic("unknown_host_key", host, message, advice)
    if status == _SSH_FAILED and "Host key verification failed" in said:
        advice = f"Run {by_hand} once, and check the fingerprint."
        return Diagnostic("unknown_host_key", host, "Its host key is not known.", advice)
    if status == _SSH_FAILED and (
        "Permission denied (" in said or "authentication failures" in said
    ):
        advice = f"{by_hand} must get in with no prompt: add your login key to ssh-agent."
        return Diagnostic("login_refused", host, f"The login was refused: {last}.", advice)
    if status in _NOT_RUN:
        advice = f"Install it there, or give its path under `hosts` in {config_file()}."
        return Diagnostic("no_remote_deck", host, f"deck is not on this host: {last}.", advice)
    if status is None or status == _SSH_FAILED or status < 0:
        return unreachable(host, f"It cannot be reached: {last}")
    if "[unknown_command]" in said or "deck status" in said:
        return other_version(host, "none")
    advice = f"Run `ssh {destination(host)} deck stream` to see why."
    message = f"The login ended with status {status} before deck answered: {last}."
    return Diagnostic("no_remote_deck", host, message, advice)


def other_version(host: str, theirs: str) -> Diagnostic:
    message = f"Its deck speaks stream version {theirs}, and this one version {VERSION}."
    advice = f"Install the same deck on both; this is {__version__}."
    return Diagnostic("other_protocol", host, message, advice, expected=str(VERSION), actual=theirs)


def unreachable(host: str, why: str) -> Diagnostic:
    advice = f"deck keeps trying. Check that `ssh {destination(host)}` gets in."
    return Diagnostic("host_unreachable", host, f"{why}.", advice)


def lost(host: str, said: str) -> Diagnostic:
    why = f": {_last_line(said)}" if said.strip() else ""
    return unreachable(host, f"The link was lost{why}")


def garbled(host: str, what: object) -> Diagnostic:
    advice = "Check that nothing else in that login writes to standard output."
    return Diagnostic("bad_stream", host, f"It sent {what}, which deck cannot use.", advice)


def noisy(host: str, noise: bytes) -> Diagnostic:
    first = noise.decode(errors="replace").strip().partition("\n")[0][:80]
    message = f'The login shell prints "{first}" before deck starts. deck skips it.'
    advice = "It breaks git and scp, so have that profile print only in interactive shells."
    return Diagnostic("noisy_profile", host, message, advice, "warning")


def _last_line(said: str) -> str:
    return said.strip().rpartition("\n")[2].strip().removesuffix(".")[:300] or "it said nothing"
