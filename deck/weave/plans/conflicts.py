"""Predicts a plan's textual conflicts by merging in the mirror."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from typing import Literal, NamedTuple

from deck.git.commits import Pair, PairMerge, commits_beyond, differences, merges, trial_commit
from deck.git.merge_drivers import using_attributes
from deck.git.mirror import Mirror
from deck.weave.plans.commits import ItemAncestry, item_ancestries

MAX_PAIRS = 5_000  # A hundred items that all touch one file make 4,950.


class PairConflict(NamedTuple):
    """A textual conflict between two items, or between an item and the target."""

    kind: Literal["target", "items"]
    items: tuple[str, ...]  # one against the target, else two
    files: tuple[str, ...]  # none if the histories are unrelated


def overlapping_pairs(
    paths: Mapping[str, frozenset[str]], ancestries: Mapping[str, ItemAncestry]
) -> Iterator[tuple[str, str]]:
    """Yield each pair of items that change the same path, unless one is the other's ancestor.

    A path also overlaps everything under it, since a file can replace a folder, and a folder can be
    moved away from a new file.
    """
    names = {ancestries[name].bit: name for name in paths}
    touching: dict[str, int] = {}
    under: dict[str, int] = {}
    for name, own in paths.items():
        for path in own:
            touching[path] = touching.get(path, 0) | ancestries[name].bit
        for folder in _folders(own):
            under[folder] = under.get(folder, 0) | ancestries[name].bit
    earlier = 0
    # An item has more ancestors than any of its ancestors has, so those sort earlier.
    for name in sorted(paths, key=lambda each: (ancestries[each].ancestors.bit_count(), each)):
        overlaps = 0
        for path in paths[name]:
            overlaps |= touching[path] | under.get(path, 0)
        for folder in _folders(paths[name]):
            overlaps |= touching.get(folder, 0)
        overlaps &= earlier & ~ancestries[name].ancestors
        earlier |= ancestries[name].bit
        while overlaps:
            other = names[lowest := overlaps & -overlaps]
            overlaps ^= lowest
            yield min(name, other), max(name, other)


def _folders(paths: frozenset[str]) -> set[str]:
    """Return every folder that contains one of `paths`, at any depth."""
    found: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in found:
            found.add(path)
    return found


class ConflictPrediction(NamedTuple):
    """The conflicts found among a plan's items, and how much was checked."""

    conflicts: tuple[PairConflict, ...]
    pairs: int  # how many were merged
    complete: bool  # False if there were too many pairs to merge them all
    landed: tuple[str, ...]  # items that the target already contains


def predict_conflicts(
    mirror: Mirror, base: str, heads: Mapping[str, str], max_pairs: int = MAX_PAIRS
) -> ConflictPrediction:
    """Merge each item with the target, and each overlapping pair of items, to find conflicts.

    The commits must be in the mirror. A conflict is reported once, for the items that cause it.
    """
    ancestries = item_ancestries(commits_beyond(mirror.git, base, heads.values()), base, heads)
    related = {name: ancestry for name, ancestry in ancestries.items() if ancestry.related}
    behind = [name for name, ancestry in related.items() if not ancestry.up_to_date]
    merged = {name: PairMerge(ancestry.tree, ()) for name, ancestry in related.items()}
    merged.update(
        zip(behind, _merges(mirror, base, [(base, heads[n]) for n in behind]), strict=True)
    )
    paths = _own_paths(mirror, base, related, merged)
    pairs = list(islice(overlapping_pairs(paths, related), max_pairs + 1))
    complete, pairs = len(pairs) <= max_pairs, pairs[:max_pairs]

    @cache
    def on_target(name: str) -> str:
        """Return the item merged into the target, which may have moved a file that it changes."""
        if related[name].up_to_date or merged[name].conflicts:
            return heads[name]
        return trial_commit(mirror.git, merged[name].tree, (base, heads[name]))

    found = [PairConflict("target", (name,), ()) for name in ancestries if name not in related]
    for name, ancestry in related.items():
        inherited = {
            path for dep in ancestry.parents if dep in merged for path in merged[dep].conflicts
        }
        if files := tuple(path for path in merged[name].conflicts if path not in inherited):
            found.append(PairConflict("target", (name,), files))
    owners: dict[str, int] = {}
    for name, own in paths.items():
        for path in own:
            owners[path] = owners.get(path, 0) | related[name].bit
    results = _merges(mirror, base, [(on_target(one), on_target(other)) for one, other in pairs])
    for (one, other), result in zip(pairs, results, strict=True):
        # A conflict with an ancestor of only one of the two is reported for that ancestor.
        ancestors = related[one].ancestors ^ related[other].ancestors
        files = tuple(
            path
            for path in result.conflicts
            if path not in merged[one].conflicts and path not in merged[other].conflicts
            if (path in paths[one] and path in paths[other]) or not owners.get(path, 0) & ancestors
        )
        if files:
            found.append(PairConflict("items", (one, other), files))
    found.sort(key=lambda each: (len(each.items), each.items))
    return ConflictPrediction(
        tuple(found), len(pairs), complete, tuple(n for n in heads if n not in ancestries)
    )


def _merges(mirror: Mirror, base: str, pairs: Sequence[Pair]) -> list[PairMerge]:
    """Merge each pair with the drivers that the target names, as a weave would."""
    with using_attributes(mirror.git, mirror.attribute_files(base) if pairs else {}) as git:
        return merges(git, pairs)


def _own_paths(
    mirror: Mirror, base: str, items: Mapping[str, ItemAncestry], merged: Mapping[str, PairMerge]
) -> dict[str, frozenset[str]]:
    """Return the paths that each item changes in the target, beyond its ancestors' changes."""
    steps = [
        (name, before)
        for name, ancestry in items.items()
        for before in [merged[dep].tree for dep in ancestry.parents if dep in merged]
        or [mirror.tree_of(base)]
    ]
    changes = differences(mirror.git, [(before, merged[name].tree) for name, before in steps])
    paths: dict[str, frozenset[str]] = {}
    for (name, _), changed in zip(steps, changes, strict=True):
        paths[name] = paths.get(name, changed) & changed
    return paths
