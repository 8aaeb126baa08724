"""Compares two versions of a CI or hook configuration, to tell routine edits from the others."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from deck.gaps.changed_file import ChangedFile

_CI_FILE = re.compile(
    r"(?!\.deck/)"
    r"(\.github/(workflows|actions)/.*|(.*/)?(\.circleci/config|\.buildkite/[^/]*|\.gitlab-ci"
    r"|\.travis|azure-pipelines|lefthook|\.pre-commit-config))\.ya?ml"
)
_MAX_MATRIX_JOBS = 256  # GitHub's own limit
# YAML parsers disagree on where these end a line, so one could hide a key in a comment.
_AMBIGUOUS = re.compile("[\r\x85\u2028\u2029\ufffd]")
_MATRIX = r"jobs/[^/]+/strategy/matrix"
_ACTION = re.compile(r"(jobs/[^/]+(/steps/\d+)?|runs/steps/\d+)/uses")
_HOOK = re.compile(r"repos/\d+/rev")
_TAG = re.compile(r"v?(\d{1,9}(?:\.\d{1,9}){0,3})")
_COMMIT = re.compile(r"[0-9a-f]{40}")
_PIN_COMMENT = re.compile(r"\s+#\s*(?:tag=|frozen:\s*|pin\s*@|ratchet:\S+@)?(\S+)")
# Nothing else is allowed, since a workflow may paste a matrix value into a command.
_VERSION = re.compile(
    r"([a-z]{1,8}-?)?\d+(\.(\d+|x))*(t|\.?x|-?(dev|alpha|beta|rc)[.\d]*)?|(old)?stable|beta|nightly"
    r"|latest|current|lts/(\*|-\d)|(ubuntu|macos|windows)-(latest|[\d.]+(-arm)?)"
)


class PinUpdate(NamedTuple):
    """An action or hook that is now used at a newer version, or at a fixed commit."""

    name: str
    old: str
    new: str
    line: int


class _NeedsReviewError(Exception):
    """The edit is not a routine one, or deck cannot be sure that it is."""


def routine_edits(file: ChangedFile) -> list[PinUpdate] | None:
    """Return the updated pins if the rest of the edit is layout, comments and matrix versions.

    Return None for any other edit.
    """
    change, old, new = file.change, file.old, file.new
    is_in_place = (change.old_path, change.old_mode) == (change.path, change.new_mode)
    if not (old and new and is_in_place and _CI_FILE.fullmatch(file.path)):
        return None
    try:
        return list(_Comparison(file.path, old, new).compare(_compose(old), _compose(new), ""))
    except (_NeedsReviewError, yaml.YAMLError, RecursionError, ValueError, OverflowError):
        return None


def _compose(text: str) -> MappingNode:
    """Parse YAML into nodes. Refuse aliases, merge keys and repeated keys."""
    if _AMBIGUOUS.search(text) or text.startswith("%"):
        raise _NeedsReviewError
    root = yaml.compose(text, yaml.SafeLoader)
    seen, stack = set(), [root]
    while stack:
        if id(node := stack.pop()) in seen:
            raise _NeedsReviewError
        seen.add(id(node))
        if isinstance(node, MappingNode):
            keys = {key.value for key, _ in node.value if isinstance(key, ScalarNode)} - {"<<"}
            if len(keys) != len(node.value):
                raise _NeedsReviewError
            stack += (each for pair in node.value for each in pair)
        elif isinstance(node, SequenceNode):
            stack += node.value
    if not isinstance(root, MappingNode):
        raise _NeedsReviewError
    return root


@dataclass(frozen=True)
class _Comparison:
    path: str
    old_text: str
    new_text: str

    def compare(self, old: Node, new: Node, place: str) -> Iterator[PinUpdate]:
        """Yield the updated pins below two nodes. Raises _NeedsReviewError for another edit."""
        is_github = self.path.startswith(".github/")
        if _plain(old) == _plain(new):
            return
        if type(old) is not type(new):
            raise _NeedsReviewError
        if isinstance(old, ScalarNode):
            is_hook = self.path.endswith(".pre-commit-config.yaml") and _HOOK.fullmatch(place)
            if not (is_hook or (is_github and _ACTION.fullmatch(place))):
                raise _NeedsReviewError
            yield self._pin(old, new)
        elif is_github and re.fullmatch(_MATRIX, place) and isinstance(old, MappingNode):
            _check_matrix(_children(old), _children(new))
        else:
            before, after = _children(old), _children(new)
            if list(before) != list(after) or old.tag != new.tag:
                raise _NeedsReviewError
            for key, child in before.items():
                for pin in self.compare(child, after[key], f"{place}/{key}".lstrip("/")):
                    repo = str(before["repo"].value) if "repo" in before else ""
                    name = pin.name or repo.rstrip("/").rpartition("/")[2]
                    yield PinUpdate(name, pin.old, pin.new, pin.line)

    def _pin(self, old: Node, new: Node) -> PinUpdate:
        name, _, old_ref = old.value.rpartition("@")
        new_name, _, new_ref = new.value.rpartition("@")
        before = _version(old_ref, old, self.old_text)
        after = _version(new_ref, new, self.new_text)
        if name != new_name or name.startswith((".", "docker:")) or not before:
            raise _NeedsReviewError
        if _COMMIT.fullmatch(old_ref):  # A tag can move, so going back to one needs a review.
            is_routine = bool(_COMMIT.fullmatch(new_ref)) and _numbers(after) > _numbers(before)
        elif _COMMIT.fullmatch(new_ref):
            is_routine = not after or _numbers(after) >= _numbers(before)
        else:
            is_routine = _numbers(after) > _numbers(before)
        if not is_routine:
            raise _NeedsReviewError
        shown = f"{new_ref[:7]} {after}".strip() if _COMMIT.fullmatch(new_ref) else after
        return PinUpdate(name, before, shown, new.start_mark.line + 1)


def _version(ref: str, node: Node, text: str) -> str:
    """Return the version of a tag, or the one in the comment after a commit, or else ""."""
    if _COMMIT.fullmatch(ref):
        comment = _PIN_COMMENT.match(text[node.end_mark.index :].partition("\n")[0])
        ref = comment[1] if comment else ""
    return ref if _TAG.fullmatch(ref) else ""


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


def _check_matrix(old: dict[str, Node], new: dict[str, Node]) -> None:
    """Raise _NeedsReviewError unless the matrix keeps every job, and only gains versions."""
    if old.keys() != new.keys():
        raise _NeedsReviewError
    axes = {key: _children(old[key]) for key in old if key not in ("include", "exclude")}
    for key, before in old.items():
        if _plain(before) == _plain(after := new[key]):
            continue
        if key == "exclude" or not all(isinstance(e, SequenceNode) for e in (before, after)):
            raise _NeedsReviewError
        had, has = list(map(_plain, before.value)), list(map(_plain, after.value))
        known = set(had)
        added = [node for node, value in zip(after.value, has, strict=True) if value not in known]
        if len(has) > _MAX_MATRIX_JOBS:
            raise _NeedsReviewError
        if key == "include":  # Its order decides which entry overrides another.
            is_routine = [value for value in has if value in known] == had
            is_routine &= all(_is_new_job(each, before.value, axes) for each in added)
        else:
            is_routine = known <= set(has) and all(map(_is_version, added))
        if not is_routine:
            raise _NeedsReviewError


def _is_new_job(entry: Node, others: list[Node], axes: dict[str, dict[str, Node]]) -> bool:
    """Whether an `include` entry is another one with new versions, and alters no existing job."""
    values = _children(entry) if isinstance(entry, MappingNode) else {}
    # GitHub merges an entry into every job that it does not contradict.
    contradicts = any(
        axes.get(key) and _plain(node) not in map(_plain, axes[key].values())
        for key, node in values.items()
    )
    known = {(key, _plain(node)) for other in others for key, node in _children(other).items()}
    is_plain = all(
        _is_version(node) or (key, _plain(node)) in known for key, node in values.items()
    )
    return bool(values) and is_plain and (contradicts or not axes)


def _is_version(node: Node) -> bool:
    return isinstance(node, ScalarNode) and bool(_VERSION.fullmatch(node.value))


def _children(node: Node) -> dict[str, Node]:
    if isinstance(node, MappingNode):
        return {key.value: value for key, value in node.value}
    items = node.value if isinstance(node, SequenceNode) else []
    return {str(index): item for index, item in enumerate(items)}


def _plain(node: Node) -> tuple[object, ...]:
    """Return a value that is equal for nodes that mean the same. `3.10` is 3.1, not `"3.10"`."""
    if isinstance(node, ScalarNode):
        is_same_as_text = node.tag.endswith(":float") and re.fullmatch(r"\d+\.\d*[1-9]", node.value)
        return "tag:yaml.org,2002:str" if is_same_as_text else node.tag, node.value
    return node.tag, tuple((key, _plain(child)) for key, child in _children(node).items())
