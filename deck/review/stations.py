"""A station for each source, and the one snapshot that they make together."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from deck.assess.survey import Survey
from deck.core.board import Snapshot
from deck.core.hosts import Host
from deck.core.runs import RunKey
from deck.review.station import Station
from deck.store.source import Source, open_source
from deck.store.watch import Watcher

Publish = Callable[[Snapshot, frozenset[RunKey]], None]


class Stations:
    def __init__(
        self, sources: Sequence[str], key_for: Callable[[Survey], Path | None], *, read_only: bool
    ) -> None:
        opened = [open_source(spec, may_appear=True) for spec in sources]
        self.by_source = {
            source.name: Station(source, self._changed, key_for, read_only=read_only)
            for source in opened
        }
        self._watcher = Watcher([survey.source for survey in self.surveys()], self._source_changed)
        self._hosts: tuple[Host, ...] = ()
        self._publish: Publish | None = None
        self._publishing = threading.Lock()

    def surveys(self) -> list[Survey]:
        return [station.survey for station in self.by_source.values()]

    def start(self, publish: Publish) -> None:
        self._publish = publish
        for station in self.by_source.values():
            station.start()
        self._watcher.start()

    def stop(self) -> None:
        self._publish = None
        self._watcher.stop()
        for station in self.by_source.values():
            station.stop()

    def _source_changed(self, source: Source, run_ids: set[str]) -> None:
        (station := self.by_source[source.name]).touch(run_ids)
        # Its station may be waiting for that very host, so a link's state does not go through it.
        if source.host and source.host not in self._hosts:
            self._changed(station, set())

    def _changed(self, station: Station, run_ids: set[str]) -> None:
        with self._publishing:
            stations = self.by_source.values()
            hosts = filter(None, (each.survey.source.host for each in stations))
            self._hosts = tuple({host.name: host for host in hosts}.values())
            snapshot = Snapshot(
                runs=tuple(row for each in stations for row in each.rows.values()),
                problems=tuple(dict.fromkeys(one for each in stations for one in each.problems)),
                alarms=tuple(alarm for each in stations for alarm in each.alarms),
                locks=tuple(each.lock for each in stations if each.lock),
                loading=any(each.loading for each in stations),
                hosts=self._hosts,
            )
            if publish := self._publish:
                name = station.survey.source.name
                publish(snapshot, frozenset(RunKey(name, run_id) for run_id in run_ids))
