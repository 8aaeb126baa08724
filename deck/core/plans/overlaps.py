"""Which pairs of items could conflict at all. Only those are worth a merge."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from deck.core.plans.ancestry import Stance


@dataclass(frozen=True)
class Conflict:
    kind: Literal["target", "items"]
    items: tuple[str, ...]  # one against the target, else two
    files: tuple[str, ...]  # none if the histories are unrelated


def overlapping(
    paths: Mapping[str, frozenset[str]], stances: Mapping[str, Stance]
) -> Iterator[tuple[str, str]]:
    """Each pair that touches one path, once, unless one of them stands on the other.

    A path also meets whatever lies under it, since a file can take a folder's place, and a
    folder can move away from a new file.
    """
    names = {stances[name].bit: name for name in paths}
    touching: dict[str, int] = {}
    under: dict[str, int] = {}
    for name, own in paths.items():
        for path in own:
            touching[path] = touching.get(path, 0) | stances[name].bit
        for folder in _folders(own):
            under[folder] = under.get(folder, 0) | stances[name].bit
    earlier = 0
    # An item has more beneath it than any that it stands on, so those come earlier.
    for name in sorted(paths, key=lambda each: (stances[each].beneath.bit_count(), each)):
        met = 0
        for path in paths[name]:
            met |= touching[path] | under.get(path, 0)
        for folder in _folders(paths[name]):
            met |= touching.get(folder, 0)
        met &= earlier & ~stances[name].beneath
        earlier |= stances[name].bit
        while met:
            other = names[lowest := met & -met]
            met ^= lowest
            yield min(name, other), max(name, other)


def _folders(paths: frozenset[str]) -> set[str]:
    found: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in found:
            found.add(path)
    return found
