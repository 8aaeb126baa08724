"""Decides which cached folders a tree may start from, so that the cache never changes a result."""

from collections.abc import Collection, Mapping
from pathlib import PurePosixPath
from typing import Literal, NamedTuple, get_args

from deck.lock.rules import POLICY_PATH
from deck.model.file_roles import is_configuration

Layer = Literal[
    "downloads",  # folders in the home, which tools address by name and version or by content
    "environments",  # installed dependencies: a virtualenv or node_modules
    "builds",  # any other folder of the checkout
]
LAYERS: tuple[Layer, ...] = get_args(Layer)


class Difference(NamedTuple):
    """How a tree differs from the one on which the cache was filled."""

    changed: frozenset[str]  # added, edited or deleted
    deleted: frozenset[str] = frozenset()
    submodule_moved: bool = False

    def changes_dependencies(self, inputs: Collection[str]) -> bool:
        """Whether the policy, a manifest, a lock file or one of setup's `inputs` has changed."""
        named = not self.changed.isdisjoint([POLICY_PATH, *inputs])
        return self.submodule_moved or named or any(map(is_configuration, self.changed))


def file_group(path: str) -> str:
    """Return a file's folder and extension, as in `src/app/*.py`."""
    pure = PurePosixPath(path)
    return f"{pure.parent}/*{pure.suffix}"


def usable_layers(
    difference: Difference, inputs: Collection[str], copied: Mapping[Layer, Collection[str]]
) -> list[Layer]:
    """Return the layers that give the same result as a start from nothing.

    `copied` has the groups of the project's files of which each layer contains a copy.
    """
    unusable: set[Layer] = set()
    # An installer may leave a removed dependency in place, and a build keeps its old options.
    if difference.changes_dependencies(inputs):
        unusable |= {"environments", "builds"}
    # Few build tools remove the output of a deleted source file.
    if difference.deleted:
        unusable.add("builds")
    # An installed copy of the project would be tested in place of the change.
    groups = set(map(file_group, difference.changed))
    unusable.update(layer for layer in LAYERS if groups.intersection(copied.get(layer, ())))
    return [layer for layer in LAYERS if layer not in unusable]
