"""Resolves each item of a plan to a commit, fetches it, and finds the ancestry between items."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from deck.forge.pins import load_pin
from deck.forge.project import Project
from deck.git.commits import BranchCommit
from deck.git.mirror import Mirror
from deck.git.remote import HEADS, RefListing, Remote
from deck.model.diagnostics import DeckError, Diagnostic, closest, unknown_name
from deck.model.plan import PinnedItem, Plan

PULLS = "refs/pull/*/head"
_PULL_ITEM = re.compile(r"PR-([1-9][0-9]{0,9})")
_MAX_SUGGESTIONS = 20  # Each suggestion compares every branch's name.

_DEPENDS_ON_LINE = re.compile(r"^[ \t]*(?:[-*+][ \t]+)?\**depends[- ]on\**:\**(.*)$", re.I | re.M)
_COMMENT_OR_CODE = re.compile(r"<!--.*?(?:-->|\Z)|^[ \t]*```.*?(?:^[ \t]*```|\Z)", re.S | re.M)
_IGNORED_WORDS = ("", "and", "none", "n/a", "nothing", "-")


class ItemCommit(NamedTuple):
    """The commit that an item resolves to, and the ref that it came from."""

    ref: str  # in full: refs/heads/NAME or refs/pull/N/head
    commit: str
    on_forge: bool = False  # the ref is the forge's, not the workspace's


class PlanCommits(NamedTuple):
    """The commits of a plan's target and items, with a problem for each unresolved item."""

    base: str  # the target's tip on the forge now, which may be past the plan's pin
    items: Mapping[str, ItemCommit]  # each is in the mirror
    problems: Mapping[str, Diagnostic]  # the other items

    @property
    def heads(self) -> dict[str, str]:
        return {name: found.commit for name, found in self.items.items()}

    def complete(self) -> "PlanCommits":
        """Return self. Raises DeckError unless every item has a commit."""
        if self.problems:
            raise DeckError(*self.problems.values())
        return self


def forge_remote(project: Project) -> Remote:
    """Return the pinned forge, or origin if there is none yet. Reading a plan needs no policy."""
    pin = load_pin(project.subject)
    return project.forge_at(pin.forge if pin else project.origin()).remote


def pull_ref(number: int | str) -> str:
    return f"refs/pull/{number}/head"


def resolve_plan(project: Project, plan: Plan, path: str = "plan.json") -> PlanCommits:
    """Resolve each item to a commit, and fetch it into the mirror.

    An item's pin comes first, then the local branch of its name, then for `PR-<n>` that pull
    request's head. Raises DeckError if the forge cannot be read or lacks the target.
    """
    forge, pins = forge_remote(project), plan.pins
    forge_refs, local_refs = forge.list_refs(also=(PULLS,)), project.read_branches()
    base = target_tip(project.mirror, forge, forge_refs, plan.target, path)
    found: dict[str, ItemCommit] = {}
    problems: dict[str, Diagnostic] = {}
    for name in dict.fromkeys(item.name for item in plan.items):
        pin = pins.get(name)
        current = (
            _resolve_pin(pin, plan, local_refs, forge_refs)
            if pin
            else _resolve_name(name, local_refs, forge_refs)
        )
        if pin and current and current.commit != pin.commit:
            problems[name] = _moved_diagnostic(pin, current, path)
        elif current:
            found[name] = current
        elif pin:
            found[name] = ItemCommit(pin.ref, pin.commit, pin.ref.startswith("refs/pull/"))
        else:
            problems[name] = _missing_diagnostic(
                name, local_refs, path, suggest=len(problems) < _MAX_SUGGESTIONS
            )
    for name, reason in fetch_items(project, forge, found).items():
        message = f'"{name}" is at {found.pop(name).commit[:12]}, which cannot be read. {reason}'
        advice = "Restore its branch, or create the plan again."
        problems[name] = Diagnostic("item_missing", path, message, advice, actual=name)
    return PlanCommits(base, found, problems)


def target_tip(mirror: Mirror, forge: Remote, listing: RefListing, target: str, path: str) -> str:
    """Fetch the target's tip into the mirror, and return it. Raises DeckError."""
    if (tip := listing.tip(target)) is None:
        known = branch_names(listing)
        raise DeckError(unknown_name("target_missing", path, "branch of the forge", target, known))
    mirror.fetch(forge, [tip])
    return tip


def branch_names(listing: RefListing) -> list[str]:
    return [ref.removeprefix(HEADS) for ref in listing.refs if ref.startswith(HEADS)]


def fetch_items(project: Project, forge: Remote, items: Mapping[str, ItemCommit]) -> dict[str, str]:
    """Fetch the items' commits into the mirror. Return the reason for each item that failed."""
    mirror, failed = project.mirror, {}
    for on_forge, remote in ((False, project.local), (True, forge)):
        with contextlib.suppress(DeckError):  # If the batch fails, the next loop fetches each.
            wanted = [each.commit for each in items.values() if each.on_forge == on_forge]
            mirror.fetch(remote, wanted, strict=True)
    for name, each in items.items():
        try:
            mirror.fetch(forge if each.on_forge else project.local, [each.commit], strict=True)
        except DeckError as cause:
            failed[name] = cause.diagnostic.message
    arrived = {name: each.commit for name, each in items.items() if name not in failed}
    revisions = "".join(f"{commit}\n" for commit in arrived.values()).encode()
    kinds = mirror.git("cat-file", "--batch-check=%(objecttype)", stdin=revisions).text.splitlines()
    for name, kind in zip(arrived, kinds, strict=True):
        if kind != "commit":
            failed[name] = "It is not a commit."
    return failed


def _resolve_name(name: str, local_refs: RefListing, forge_refs: RefListing) -> ItemCommit | None:
    """Resolve an unpinned item by its name."""
    if commit := local_refs.tip(name):
        return ItemCommit(HEADS + name, commit)
    pull = _PULL_ITEM.fullmatch(name)
    return _on_forge(pull_ref(pull[1]), forge_refs) if pull else None


def _resolve_pin(
    pin: PinnedItem, plan: Plan, local_refs: RefListing, forge_refs: RefListing
) -> ItemCommit | None:
    """Return the commit that a pin's ref points to now, or None if the ref is gone."""
    if pin.ref.startswith("refs/pull/"):
        return _on_forge(pin.ref, forge_refs)
    if tracked := re.fullmatch(r"refs/remotes/[^/]+/(.+)", pin.ref):
        return _on_forge(HEADS + tracked[1], forge_refs)
    ref = HEADS + pin.ref.removeprefix(HEADS)
    local = ItemCommit(ref, local_refs.refs[ref]) if ref in local_refs.refs else None
    fetched = plan.git_inputs is not None and plan.git_inputs.acquisition == "fetch"
    remote = _on_forge(ref, forge_refs)
    return (remote or local) if fetched else (local or remote)


def _on_forge(ref: str, forge_refs: RefListing) -> ItemCommit | None:
    return ItemCommit(ref, forge_refs.refs[ref], on_forge=True) if ref in forge_refs.refs else None


def _moved_diagnostic(pin: PinnedItem, now: ItemCommit, path: str) -> Diagnostic:
    message = f'"{pin.item}" is pinned at {pin.commit[:12]}, but {now.ref} is at {now.commit[:12]}.'
    advice = "Create the plan again to take the new commit."
    return Diagnostic("item_moved", path, message, advice, expected=pin.commit, actual=now.commit)


def _missing_diagnostic(
    name: str, local_refs: RefListing, path: str, *, suggest: bool
) -> Diagnostic:
    message = f'No local branch is named "{name}"'
    if pull := _PULL_ITEM.fullmatch(name):
        message += f", and the forge has no {pull_ref(pull[1])}"
    close = closest(name, branch_names(local_refs)) if suggest and not pull else None
    advice = f'Did you mean "{close}"?' if close else "Name an item after its branch, or PR-<n>."
    return Diagnostic("item_missing", path, f"{message}.", advice, actual=name)


class ItemAncestry(NamedTuple):
    """How an item that has not landed relates to the target and to the other items."""

    tree: str
    parents: tuple[str, ...]  # the nearest items in its history
    declared_deps: tuple[str, ...]  # what its own commits name after `Depends-on:`
    up_to_date: bool  # it contains the target's tip
    related: bool  # it shares history with the target
    bit: int  # identifies the item in a bit set
    ancestors: int  # the bit set of every item in its history


class _Lineage(NamedTuple):
    """The ancestry that a commit passes on to its children."""

    nearest: int = 0  # a bit set: the first item on each path back from the commit
    further: int = 0  # a bit set: the ancestors of those items
    declared_deps: frozenset[str] = frozenset()
    up_to_date: bool = False
    related: bool = False


def item_ancestries(
    commits: Iterable[BranchCommit], base: str, heads: Mapping[str, str]
) -> dict[str, ItemAncestry]:
    """Return the ancestry of each item whose head is in `commits`, which lists parents first.

    Items at the same commit are not each other's ancestors.
    """
    names = sorted(heads)
    bits_at: dict[str, int] = {}
    for at, name in enumerate(names):
        bits_at[heads[name]] = bits_at.get(heads[name], 0) | 1 << at
    lineages: dict[str, _Lineage] = {}
    found = {}
    for commit in commits:
        lineage = _Lineage(declared_deps=frozenset(depends_on(commit.message)))
        for parent in commit.parents:
            inherited = lineages.get(parent) or _Lineage(up_to_date=parent == base, related=True)
            lineage = _combine(lineage, inherited)
        if bits := bits_at.get(commit.id):
            parents = tuple(names[at] for at in _bit_indexes(lineage.nearest & ~lineage.further))
            declared_deps = tuple(sorted(lineage.declared_deps))
            ancestors = lineage.nearest | lineage.further
            for at in _bit_indexes(bits):
                found[names[at]] = ItemAncestry(
                    commit.tree,
                    parents,
                    declared_deps,
                    lineage.up_to_date,
                    lineage.related,
                    1 << at,
                    ancestors,
                )
            lineage = _Lineage(bits, ancestors, frozenset(), lineage.up_to_date, lineage.related)
        lineages[commit.id] = lineage
    return found


def depends_on(text: str) -> list[str]:
    """Return the names on the `Depends-on:` lines of `text`, outside comments and code blocks."""
    if "depends" not in text.lower():
        return []
    found = []
    for line in _DEPENDS_ON_LINE.findall(_COMMENT_OR_CODE.sub("", text)):
        line = re.sub(r"\[[^\][]*\]\((\S+?)\)", r"\1", line[:5000])  # a Markdown link
        line = re.sub(r"\bPR #", "#", re.sub(r"(?<=\s)\([^()]*\)", "", line))
        words = (word.strip("`<>\"'.") for word in re.split(r"[\s,;]+", line))
        found += [word for word in words if word.lower() not in _IGNORED_WORDS]
    return list(dict.fromkeys(found))


def _combine(one: _Lineage, other: _Lineage) -> _Lineage:
    return _Lineage(
        one.nearest | other.nearest,
        one.further | other.further,
        one.declared_deps | other.declared_deps if one.declared_deps else other.declared_deps,
        one.up_to_date or other.up_to_date,
        one.related or other.related,
    )


def _bit_indexes(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest
