"""Finds the open requests that conflict with each other, with few git processes.

Only requests that change the same path are merged, many pairs in one process. Each head's paths
and each pair's result are stored, so a pair is merged once, whichever process asks.
"""

import contextlib
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path
from typing import Any, NamedTuple

from deck.forge.project import Project
from deck.git.command import excerpt
from deck.git.commits import Pair, merges
from deck.git.merge_drivers import using_attributes
from deck.git.mirror import Mirror
from deck.model.diagnostics import DeckError
from deck.model.digests import digest
from deck.model.runs import Summary
from deck.model.stacks import Collision
from deck.stacks.facts import held_work_reader
from deck.stacks.parents import Commits, OpenRequest, open_parents
from deck.storage.paths import state_dir
from deck.storage.user_state import StateFile
from deck.workspace.workspace import Workspace

MAX_NEW_PAIRS = 2_000  # merged in one search; the next search goes on from there
MAX_PATH_BYTES = 256 << 10  # a request whose changed paths take more is not compared
MAX_FILES = 50  # listed for one collision

Collisions = Mapping[str, tuple[Collision, ...]]  # by run id


class CollisionSearch(NamedTuple):
    """The collisions that one search found."""

    by_run: Collisions
    is_complete: bool = True


def find_collisions(workspace: Workspace, only: str | None = None) -> CollisionSearch:
    """Return the collisions of all open requests, or of the run `only`. Never raises DeckError."""
    if (snapshot := workspace.snapshot) is None:
        return CollisionSearch({})
    found: dict[str, list[Collision]] = defaultdict(list)
    try:
        requests, commits = held_work_reader(workspace).open_requests(snapshot, 2)
    except DeckError:  # Each request's own row says what is wrong.
        return CollisionSearch({})
    by_target: dict[str, list[OpenRequest]] = defaultdict(list)
    for request in requests:
        if not request.is_umbrella:  # Its items are requests too.
            by_target[request.target].append(request)
    is_complete = True
    for target, group in by_target.items():
        base = snapshot.forge.listing.tip(target)
        if len(group) < 2 or not base or only not in (None, *(each.run_id for each in group)):
            continue
        with contextlib.suppress(DeckError, OSError):  # A collision blocks nothing.
            cache = _MergeCache(snapshot.project, target, base)
            for one, other, files in _colliding(cache, group, commits, only):
                found[one.run_id].append(Collision(other.run_id, other.branch, files))
                found[other.run_id].append(Collision(one.run_id, one.branch, files))
            cache.save({each.head for each in group})
            is_complete &= cache.is_complete
    by_run = {run: tuple(sorted(each, key=lambda c: c.run_id)) for run, each in found.items()}
    return CollisionSearch(by_run, is_complete)


def with_collisions(row: Summary, collisions: Collisions) -> Summary:
    """Return the row with its collisions, if it is still open."""
    found = collisions.get(row.run_id, ()) if row.waiting_on else ()
    return row if found == row.collisions else replace(row, collisions=found)


def overlapping(paths: Mapping[str, Collection[str]]) -> set[Pair]:
    """Return the pairs of keys that change one path, or a path and something below it."""
    changing, below = defaultdict(set), defaultdict(set)
    for key, own in paths.items():
        for path in own:
            changing[path].add(key)
            while path := path.rpartition("/")[0]:
                below[path].add(key)
    pairs: set[Pair] = set()
    for keys in set(map(frozenset, changing.values())):
        pairs.update(combinations(sorted(keys), 2))
    for path in changing.keys() & below.keys():
        pairs.update((min(p), max(p)) for p in product(changing[path], below[path]) if p[0] != p[1])
    return pairs


def _colliding(
    cache: "_MergeCache", requests: Sequence[OpenRequest], commits: Commits, only: str | None
) -> Iterator[tuple[OpenRequest, OpenRequest, tuple[str, ...]]]:
    """Yield each two requests that conflict, apart from a parent and its child, with the files."""
    by_id = {each.run_id: each for each in requests}
    overlaps = overlapping({each.run_id: cache.paths(each.head) for each in requests})
    pairs = [(by_id[a], by_id[b]) for a, b in sorted(overlaps) if only in (None, a, b)]
    involved = {each.run_id: each for pair in pairs for each in pair}
    stacked = {
        frozenset((run_id, link.parent.run_id))
        for run_id, each in involved.items()
        for link in open_parents(each, requests, commits)
    }
    pairs = [(a, b) for a, b in pairs if frozenset((a.run_id, b.run_id)) not in stacked]
    cache.merge((a.head, b.head) for a, b in pairs)
    pairs = [(a, b) for a, b in pairs if cache.conflicts(a.head, b.head)]
    # A conflict with the target also shows in a merge with any branch that is up to date.
    cache.merge(((cache.base, each.head) for pair in pairs for each in pair), limit=None)
    for a, b in pairs:
        with_target = {*cache.conflicts(cache.base, a.head), *cache.conflicts(cache.base, b.head)}
        if files := [path for path in cache.conflicts(a.head, b.head) if path not in with_target]:
            yield a, b, tuple(files)


class _MergeCache:
    """The stored paths of each head and conflicts of each pair of commits, for one target."""

    def __init__(self, project: Project, target: str, base: str) -> None:
        self._mirror, self.base = project.mirror, base
        self._file = StateFile("collisions", f"{project.subject} {target}")
        self._attributes = self._mirror.attribute_files(base)
        self._drivers = digest({path: digest(text) for path, text in self._attributes.items()})
        try:
            self._paths, self._pairs = self._entries(self._file.read())
        except DeckError:  # It is only a cache.
            self._paths, self._pairs = {}, {}
        self._has_news = False
        self.is_complete = True

    def paths(self, head: str) -> list[str]:
        """Return the paths that `head` changes. Raises DeckError."""
        if head not in self._paths:
            self._paths[head], self._has_news = _changed_paths(self._mirror, self.base, head), True
        return self._paths[head]

    def conflicts(self, one: str, other: str) -> list[str]:
        """Return the files in which two commits conflict, as far as `merge` has found."""
        return self._pairs.get(_key(one, other), [])

    def merge(self, pairs: Iterable[Pair], limit: int | None = MAX_NEW_PAIRS) -> None:
        """Merge the pairs that have no stored result. Raises DeckError or OSError."""
        missing = list({key: p for p in pairs if (key := _key(*p)) not in self._pairs}.values())
        if not (new := missing[:limit]):
            return
        self.is_complete &= len(new) == len(missing)
        # The merged trees are of no further use, so they are not written into the mirror.
        with tempfile.TemporaryDirectory(dir=state_dir("indexes")) as objects:
            Path(objects, "info").mkdir()
            Path(objects, "info/alternates").write_bytes(bytes(self._mirror.path / "objects"))
            scratch = self._mirror.git.with_env(GIT_OBJECT_DIRECTORY=objects)
            with using_attributes(replace(scratch, recover=None), self._attributes) as git:
                results = merges(git, new)
        for pair, result in zip(new, results, strict=True):
            self._pairs[_key(*pair)] = list(result.conflicts[:MAX_FILES])
        self._has_news = True

    def save(self, heads: set[str]) -> None:
        """Store what is new, and drop what is about other commits than `heads` and the base."""
        if not self._has_news:
            return
        live = {*heads, self.base}
        with contextlib.suppress(DeckError, OSError), self._file.editing() as record:
            paths, pairs = self._entries(record)  # Another process may have added some.
            record["drivers"] = self._drivers
            record["paths"] = {h: each for h, each in (paths | self._paths).items() if h in live}
            record["pairs"] = {
                key: files
                for key, files in (pairs | self._pairs).items()
                if live.issuperset(key.split())
            }

    def _entries(self, record: dict[str, Any]) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
        """Return a record's paths and pairs. Other merge drivers may give other conflicts."""
        pairs = record.get("pairs", {}) if record.get("drivers") == self._drivers else {}
        return record.get("paths", {}), pairs


def _key(one: str, other: str) -> str:
    return " ".join(sorted((one, other)))


def _changed_paths(mirror: Mirror, base: str, head: str) -> list[str]:
    """List the paths that `head` changes, or none if it is unrelated to `base` or too large."""
    options = ("-r", "-z", "--name-only", "--no-renames", "--merge-base", base, head, "--")
    found = excerpt(
        mirror.git, "diff-tree", *options, limit=MAX_PATH_BYTES, seconds=10, memory=256 << 20
    )
    return found.out.decode(errors="replace").split("\0")[:-1] if found.code == 0 else []
