"""How many requests the poller may spend. The rest is left for the merge, and for other tools."""

from dataclasses import dataclass

from deck.core.github.records import Quota

_USUAL_LIMIT = 5000
# Shares of the hourly limit: at once, in the course of an hour, and never to be touched.
_AT_ONCE, _HOURLY, _RESERVE = 0.16, 0.24, 0.1
# GitHub's secondary limit is 900 reads a minute, and counts a 304 too.
_BURST, _EACH_MINUTE = 150, 300
# A command has no later turn, and does not know what its earlier runs spent.
_ONLY_BURST, _ONLY_RESERVE = 800, 0.25


@dataclass
class Allowance:
    _sent: float = 0  # Both debts drain as time passes.
    _charged: float = 0
    _at: float | None = None
    _limit: int = _USUAL_LIMIT

    def renew(self, now: float, quota: Quota | None) -> None:
        passed = 0 if self._at is None else max(now - self._at, 0)
        self._at, self._limit = now, quota.limit if quota else _USUAL_LIMIT
        self._sent = max(self._sent - passed * _EACH_MINUTE / 60, 0)
        self._charged = max(self._charged - passed * self._limit * _HOURLY / 3600, 0)

    def spend(self, sent: int, charged: int) -> None:
        self._sent += sent
        self._charged += charged

    def allows(self, now: float, quota: Quota | None, *, only_turn: bool = False) -> bool:
        burst, reserve = (_ONLY_BURST, _ONLY_RESERVE) if only_turn else (_BURST, _RESERVE)
        if quota and quota.resets_at > now and quota.remaining < quota.limit * reserve:
            return False
        limit = quota.limit if quota else self._limit
        return self._sent < burst and self._charged < limit * _AT_ONCE
