"""Both kinds of rate limit. Nothing sleeps: a request that comes too early is not sent."""

import re
from email.utils import parsedate_to_datetime

from deck.core.github.records import Quota
from deck.github.replies import Reply
from deck.github.shapes import items, text

_ALL = "*"  # A secondary limit covers every resource.
_MINUTE, _HOUR = 60, 3600


class Limits:
    def __init__(self) -> None:
        self.quota: Quota | None = None
        self._until: dict[str, float] = {}
        self._strikes = 0

    def until(self, now: float, resource: str = "core") -> float | None:
        """When requests may go out again. None if they may now."""
        end = max(self._until.get(resource, 0), self._until.get(_ALL, 0))
        return end if end > now else None

    def note(self, reply: Reply, resource: str, now: float) -> float | None:
        """Learn from a reply. If a limit turned the request down, gives the limit's end."""
        limit, remaining, reset = (
            _whole(reply, f"x-ratelimit-{name}") for name in ("limit", "remaining", "reset")
        )
        # Measured on GitHub's clock, since this machine's may be off.
        resets_at = now + min(max(reset - _date(reply, now), 1), _HOUR) if reset else now + _MINUTE
        if resource == "core" and limit and remaining is not None:
            self.quota = Quota(limit, remaining, resets_at)
        if remaining == 0:
            self._until[resource] = resets_at
        pause = _whole(reply, "retry-after")
        if not _is_limit(reply, hinted=pause is not None or remaining == 0):
            self._strikes = 0
            return None
        if pause is not None:
            self._until[_ALL] = now + min(max(pause, 1), 24 * _HOUR)
        elif remaining != 0:
            self._until[_ALL] = now + min(_MINUTE * 2**self._strikes, _HOUR)
            self._strikes += 1
        return self.until(now, resource)


def _is_limit(reply: Reply, *, hinted: bool) -> bool:
    if reply.status == 403:
        return hinted or bool(re.search("rate limit|abuse detection", reply.words, re.IGNORECASE))
    # GraphQL says it with a 200.
    kinds = (text(each, "type") for each in items(reply.data, "errors"))
    return reply.status == 429 or any(kind.startswith("RATE_LIMIT") for kind in kinds)


def _whole(reply: Reply, header: str) -> int | None:
    value = reply.headers.get(header, "").strip()
    return int(value) if re.fullmatch(r"[0-9]{1,12}", value) else None


def _date(reply: Reply, otherwise: float) -> float:
    try:
        return parsedate_to_datetime(reply.headers.get("date", "")).timestamp()
    except (ValueError, OverflowError):
        return otherwise
