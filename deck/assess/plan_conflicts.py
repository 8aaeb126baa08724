"""Predicts a plan's textual conflicts by merging in the mirror."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from itertools import islice

from deck.core.plans.ancestry import Stance, stances
from deck.core.plans.overlaps import Conflict, overlapping
from deck.git.batches import Merged, commits_beyond, differences, merges, trial_commit
from deck.git.mirror import Mirror

MAX_PAIRS = 5_000  # A hundred items that all touch one file make 4,950.


@dataclass(frozen=True)
class Prediction:
    conflicts: tuple[Conflict, ...]
    pairs: int  # how many were merged
    whole: bool  # no pair was left for want of time
    landed: tuple[str, ...]  # items that the target holds already


def predict(
    mirror: Mirror, base: str, heads: Mapping[str, str], most: int = MAX_PAIRS
) -> Prediction:
    """Of commits that are in the mirror. A conflict is told once, of the items that cause it."""
    ahead = stances(commits_beyond(mirror.git, base, heads.values()), base, heads)
    related = {name: stance for name, stance in ahead.items() if stance.related}
    behind = [name for name, stance in related.items() if not stance.current]
    merged = {name: Merged(stance.tree, ()) for name, stance in related.items()}
    merged.update(zip(behind, merges(mirror.git, [(base, heads[n]) for n in behind]), strict=True))
    paths = _own_paths(mirror, base, related, merged)
    pairs = list(islice(overlapping(paths, related), most + 1))
    whole, pairs = len(pairs) <= most, pairs[:most]

    @cache
    def on_target(name: str) -> str:
        """As a weave would meet it: the target may have moved the file that both change."""
        if related[name].current or merged[name].conflicts:
            return heads[name]
        return trial_commit(mirror.git, merged[name].tree, (base, heads[name]))

    found = [Conflict("target", (name,), ()) for name in ahead if name not in related]
    for name, stance in related.items():
        inherited = {path for on in stance.on if on in merged for path in merged[on].conflicts}
        if files := tuple(path for path in merged[name].conflicts if path not in inherited):
            found.append(Conflict("target", (name,), files))
    owners: dict[str, int] = {}
    for name, own in paths.items():
        for path in own:
            owners[path] = owners.get(path, 0) | related[name].bit
    results = merges(mirror.git, [(on_target(one), on_target(other)) for one, other in pairs])
    for (one, other), result in zip(pairs, results, strict=True):
        # What only one of them stands on has a pair of its own.
        beneath = related[one].beneath ^ related[other].beneath
        files = tuple(
            path
            for path in result.conflicts
            if path not in merged[one].conflicts and path not in merged[other].conflicts
            if (path in paths[one] and path in paths[other]) or not owners.get(path, 0) & beneath
        )
        if files:
            found.append(Conflict("items", (one, other), files))
    found.sort(key=lambda each: (len(each.items), each.items))
    return Prediction(tuple(found), len(pairs), whole, tuple(n for n in heads if n not in ahead))


def _own_paths(
    mirror: Mirror, base: str, items: Mapping[str, Stance], merged: Mapping[str, Merged]
) -> dict[str, frozenset[str]]:
    """What each item changes in the target, beyond what the items beneath it do."""
    steps = [
        (name, before)
        for name, stance in items.items()
        for before in [merged[on].tree for on in stance.on if on in merged]
        or [mirror.tree_of(base)]
    ]
    changes = differences(mirror.git, [(before, merged[name].tree) for name, before in steps])
    paths: dict[str, frozenset[str]] = {}
    for (name, _), changed in zip(steps, changes, strict=True):
        paths[name] = paths.get(name, changed) & changed
    return paths
