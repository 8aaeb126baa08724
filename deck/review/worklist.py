"""The runs that wait to be checked, in the order that serves the reviewer best."""

import time
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import Literal, get_args

from deck import pace

Lane = Literal["changed", "open", "finished"]


class Worklist:
    def __init__(self) -> None:
        self._lanes: dict[Lane, OrderedDict[str, None]] = {
            lane: OrderedDict() for lane in get_args(Lane)
        }

    def __bool__(self) -> bool:
        return any(self._lanes.values())

    def add(self, lane: Lane, run_ids: Iterable[str]) -> None:
        self._lanes[lane].update(dict.fromkeys(sorted(run_ids, reverse=True)))

    def turn(self, seconds: float) -> Iterator[str]:
        """The runs of the most urgent lane, for about so long. A busy lane starves no other."""
        deadline = time.monotonic() + seconds
        waiting = [lane for lane in self._lanes.values() if lane]
        # Only under a stream of changes: one change alone must reach the screen first.
        if len(self._lanes["changed"]) > 1:
            yield from (self._take(lane) for lane in waiting[1:] if lane)
        while waiting and waiting[0]:
            pace.give_way()
            yield self._take(waiting[0])
            if time.monotonic() > deadline:
                return

    def _take(self, lane: OrderedDict[str, None]) -> str:
        run_id = next(iter(lane))
        for each in self._lanes.values():
            each.pop(run_id, None)
        if not lane:
            lane.clear()  # This frees its table.
        return run_id
