"""The line that says how each host's link stands, and how old its rows are."""

from collections.abc import Sequence

from textual.content import Content

from deck.core.hosts import Host
from deck.core.times import age
from deck.ui.views.ink import BAD, GOOD, MUTED, cell, ink, line

_FAULTS = {
    "unknown_host_key": "unknown host key",
    "login_refused": "login refused",
    "no_remote_deck": "no deck",
    "other_protocol": "other version",
    "bad_stream": "garbled",
}


def host_line(hosts: Sequence[Host], now: float, width: int) -> Content:
    """Those in trouble come first. Where room is short, the rest are only counted."""
    troubled = [_host(each, now) for each in hosts if each.fault or each.connecting]
    live = [_host(each, now) for each in hosts if not (each.fault or each.connecting)]
    whole = line(*troubled, *live, gap="   ")
    if whole.cell_length > width and live:
        whole = line(*troubled, ink(f"● {len(live)} live", GOOD), gap="   ")
    return cell(whole, width)


def _host(host: Host, now: float) -> Content:
    if host.connecting:
        return ink(f"… {host.name} connecting", MUTED)
    if host.fault is None:
        return line(ink("●", GOOD), ink(host.name), ink("live", MUTED), gap=" ")
    state = _FAULTS.get(host.fault.code, "down")
    old = host.heard_at and age(now - host.heard_at).replace("now", "under 1m")
    heard = f", rows {old} old" if old else ""
    return line(ink("✗", BAD), ink(host.name), ink(state + heard, BAD), gap=" ")
