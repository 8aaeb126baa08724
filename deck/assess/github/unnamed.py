"""A forge that seems to be GitHub, but not the one that the environment names.

deck only says so. An agent can write an origin, so a guess must never send a token there.
"""

from dataclasses import replace

from deck.assess.github.approvals import stored
from deck.assess.github.forge import OnGitHub
from deck.core.board import Alarm
from deck.core.diagnostics import Diagnostic
from deck.core.github.addresses import sounds_like_github
from deck.git.remote import Listing, Remote
from deck.lock.refs import LOCK_REF

_ADVICE = (
    "If the forge is GitHub, set GITHUB_SERVER_URL to its address, "
    "and name that host in origin, not an SSH alias."
)


def unnamed(remote: Remote, listing: Listing) -> Diagnostic | None:
    # `deck protect` cannot have run on GitHub.
    if isinstance(remote, OnGitHub) or LOCK_REF in listing.refs:
        return None
    if not (sounds_like_github(remote.address) or stored(listing)):
        return None
    message = (
        "The forge looks like GitHub, but deck takes it for plain git: it reads no pull requests "
        "or checks, and finds no approval for what GitHub merged."
    )
    return Diagnostic("github_unnamed", remote.address, message, _ADVICE, "warning")


def with_advice(alarm: Alarm) -> Alarm:
    """Anyone who can push can make a forge look so, which is why this offers no excuse."""
    if alarm.code not in ("unapproved_commit", "policy_changed"):
        return alarm
    return replace(alarm, message=f"{alarm.message} {_ADVICE}")
