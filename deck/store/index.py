"""This user's private record of what each run's files held, so that the next launch only stats.

It is a header line, then lines of columns, open and new runs first. An entry counts only while the
run's stamp is the same. Any fault in the file costs a slower launch, and nothing else.
"""

import contextlib
import json
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from itertools import repeat
from operator import attrgetter
from pathlib import Path
from typing import Any

from deck import __version__, pace
from deck.core.diagnostics import DeckError
from deck.core.digests import digest
from deck.core.runs import Summary
from deck.core.sharing import shared
from deck.core.versions import newer_version
from deck.paths import state_dir
from deck.store import files
from deck.store.reader import Stamp

# Raise this whenever a finished run could get another row from the same files and forge.
INDEX_VERSION = 1
_ALL = [each.name for each in fields(Summary)]
_FIELDS = _ALL[: _ALL.index("draft") + 1]  # A workspace's own runs use none of the later ones.
_NAMES = {name: name for name in _FIELDS}  # Looking one up shares it, and refuses any other.
_LATER = [each.default for each in fields(Summary)[len(_FIELDS) :]]
_HEADER = {"version": INDEX_VERSION, "deck": __version__, "columns": ["mark", "checked", *_FIELDS]}
_BITS = 60
_LINE = 250  # runs
_TICK = 20_000_000  # Two writes within this many nanoseconds may get the same time.

Checked = tuple[dict[str, Any], str | None]


@dataclass(slots=True)
class Entry:
    mark: int
    account: Summary  # as its journal tells it
    # Both are set at once: how the checked row differed, and the forge's facts that it rested on.
    # With no facts, it only says where an open run last stood.
    checked: Checked | None = None

    def row(self) -> Summary | None:
        """The finished row that deck last found. Whether the forge still agrees is not known."""
        changes, facts = self.checked or ({}, None)
        if facts is None:
            return None
        return replace(self.account, **changes) if changes else self.account

    def has_journal(self, status: os.stat_result) -> bool:
        """Whether it was made from the journal as it is now. Unlike mtime, ctime cannot be set."""
        return self.mark >> _BITS == _digest(status.st_ino, status.st_size, status.st_ctime_ns)


def mark_of(stamp: tuple[Stamp | None, ...]) -> int:
    """The journal's digest, with the evidence folder's below it. Never 0."""
    journal, *rest = [_digest(one.inode, one.size, one.changed) if one else 0 for one in stamp]
    return (journal << _BITS) + _digest(*rest)


def _digest(*numbers: int) -> int:
    """Unlike that of text, the hash of numbers is the same in every process."""
    return hash(numbers) % ((1 << _BITS) - 1) + 1


def for_now(account: Summary, entry: Entry | None) -> Summary:
    """What to show before the forge is read. Nothing open or merged is taken from the index."""
    if not account.needs_check:
        return account
    last = entry.checked[0] if entry and entry.checked else {}
    if entry and last.get("need") != "merged" and (row := entry.row()):
        return row
    waiting_on = last.get("waiting_on", account.waiting_on)
    return replace(account, need="checking", note="", waiting_on=waiting_on)


class Index:
    """Any thread may call any method. The file is read only as far as is needed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._entries: dict[str, Entry] = {}
        self._lines = _entries_in(path)
        self._reading = threading.Lock()
        self.unsaved = False

    def get(self, run_id: str) -> Entry | None:
        while (entry := self._entries.get(run_id)) is None and self._read_on():
            pass
        return entry or self._entries.get(run_id)

    def leading(self) -> list[str]:
        """The runs that were open last time, and the newest."""
        if not self._entries:
            self._read_on()
        return list(self._entries)[:_LINE]

    def add(self, account: Summary, stamp: tuple[Stamp | None, ...], *, reusable: bool) -> None:
        """`stamp` was taken before the run was read."""
        recent = time.time_ns() - _TICK
        racy = any(one and (one.unsettled or one.changed > recent) for one in stamp)
        mark = mark_of(stamp) if reusable and not racy else 0
        known = self.get(account.run_id)
        if not (mark and known and (known.mark, known.account) == (mark, account)):
            self._entries[account.run_id], self.unsaved = Entry(mark, account), True

    def drop(self, run_id: str) -> None:
        if self.get(run_id):
            self._entries.pop(run_id, None)
            self.unsaved = True

    def note(self, entry: Entry, row: Summary, facts: str | None) -> None:
        changes = {n: v for n in _ALL if (v := getattr(row, n)) != getattr(entry.account, n)}
        if facts is None or changes.keys() - _FIELDS:
            changes, facts = {"waiting_on": row.waiting_on}, None
        if entry.checked != (changes, facts):
            entry.checked, self.unsaved = _checked(changes, facts), True

    def save(self, present: Collection[str]) -> None:
        """Keep the entries of the runs that are `present`."""
        self.unsaved = False
        if _is_newer(self._path):
            return
        entries = list(filter(None, map(self.get, sorted(present, reverse=True))))
        entries.sort(key=lambda entry: entry.account.waiting_on is None)
        lines = [json.dumps(_HEADER)]
        for start in range(0, len(entries), _LINE):
            pace.give_way()
            some = entries[start : start + _LINE]
            accounts = [entry.account for entry in some]
            columns = [list(map(attrgetter(name), accounts)) for name in _FIELDS]
            line = [[entry.mark for entry in some], [entry.checked for entry in some], *columns]
            lines.append(json.dumps(line, separators=(",", ":")))
        with contextlib.suppress(DeckError):
            data = "\n".join(lines).encode()
            files.replace(self._path.parent, self._path.name, data=data, durable=False, mode=0o600)

    def _read_on(self) -> bool:
        with self._reading:
            entries = next(self._lines, None)
            for entry in entries or ():
                self._entries.setdefault(entry.account.run_id, entry)
        return entries is not None


def _is_newer(path: Path) -> bool:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return newer_version(file.readline(), INDEX_VERSION) is not None
    return False


def _entries_in(path: Path) -> Iterator[list[Entry]]:
    faults = (OSError, ValueError, TypeError, LookupError, AttributeError, RecursionError)
    with contextlib.suppress(*faults), open(path, "rb") as file:
        if json.loads(file.readline()) != _HEADER:
            return
        for line in file:
            pace.give_way()
            marks, checked, *columns = json.loads(line)
            pairs = [each and _checked(*each) for each in checked]
            yield list(map(Entry, map(int, marks), _accounts(columns), pairs))


def _accounts(columns: Sequence[list[Any]]) -> list[Summary]:
    """Filled a column at a time, which takes a third of the time of a frozen record's own way."""
    (size,) = set(map(len, columns))
    accounts = [object.__new__(Summary) for _ in range(size)]
    for name, values in zip(_ALL, (*map(_shared_in, columns), *map(repeat, _LATER)), strict=True):
        deque(map(getattr(Summary, name).__set__, accounts, values), maxlen=0)
    return accounts


def _checked(changes: dict[str, Any], facts: str | None) -> Checked:
    if not changes:
        return _as_told(facts)
    return {_NAMES[name]: shared(value) for name, value in changes.items()}, facts


@lru_cache(maxsize=64)
def _as_told(facts: str | None) -> Checked:
    """Most finished runs share one of a few."""
    return {}, facts


def _shared_in(column: list[Any]) -> Iterator[Any]:
    """Equal values become one object, which halves the memory of a row."""
    seen: dict[object, object] = {}
    return map(seen.setdefault, column, column)


_open: weakref.WeakValueDictionary[Path, Index] = weakref.WeakValueDictionary()


def index_of(source: str, runs: str) -> Index | None:
    """One object for the whole process. None if this user's state cannot be written."""
    try:
        path = state_dir("index") / f"{digest([source, runs, INDEX_VERSION])[:24]}.ndjson"
    except OSError:
        return None
    return _open.setdefault(path, Index(path))
