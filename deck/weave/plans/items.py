"""Turns local branches and open requests into plan items with their dependencies."""

import contextlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from deck.forge.reverts import landed_heads
from deck.git.remote import HEADS, RefListing, Remote
from deck.model.diagnostics import DeckError, Diagnostic, unknown_name
from deck.model.merge import Candidate
from deck.model.plan import PlanItem, dependents, merge_order
from deck.weave.plans.commits import ItemAncestry, branch_names, pull_ref
from deck.workspace.agent_workspace import AgentWorkspace

_ALREADY_MERGED = "The target already contains it."

UMBRELLA_PREFIXES = ("deck-weave/", "weave/resume-")  # deck's, and LexRunner's


class ItemCandidate(NamedTuple):
    """A branch or a pull request that may become an item."""

    ref: str
    commit: str
    declared_deps: tuple[str, ...] = ()  # dependencies that are named outside its commits


@dataclass
class PlanDraft:
    """The items of a new plan, and the candidates that were left out."""

    items: list[PlanItem] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # the reason, by name
    unknown: list[tuple[str, str]] = field(default_factory=list)  # (item, unresolved dependency)


class DependencyTarget(NamedTuple):
    """The item or branch that a name on a `Depends-on:` line refers to."""

    name: str
    landed: bool = False


def draft_items(
    candidates: Mapping[str, ItemCandidate],
    ancestries: Mapping[str, ItemAncestry],
    resolve_dependency: Callable[[str, str], DependencyTarget | None],
) -> PlanDraft:
    """Turn candidates into items, leaving out those whose dependencies cannot be met.

    `resolve_dependency(item, word)` returns None for a word that names nothing. `ancestries` omits
    items that have landed. It may include items that are not candidates, and a candidate that
    contains one of those is left out.
    """
    draft, items = PlanDraft(), []
    for name in sorted(candidates):
        if (ancestry := ancestries.get(name)) is None or not ancestry.related:
            draft.left_out[name] = (
                "It shares no history with the target." if ancestry else _ALREADY_MERGED
            )
            continue
        deps = {parent for parent in ancestry.parents if parent in ancestries}
        for word in dict.fromkeys((*candidates[name].declared_deps, *ancestry.declared_deps)):
            if (dependency := resolve_dependency(name, word)) is None:
                draft.unknown.append((name, word))
            elif not dependency.landed and dependency.name != name:
                has_landed = dependency.name in candidates and dependency.name not in ancestries
                deps.update([] if has_landed else [dependency.name])
        items.append(PlanItem(name=name, deps=tuple(sorted(deps))))
    order = merge_order(items)
    unmet = {
        name: f'It depends on "{dep}", which is not in the plan.' for name, dep in order.unknown
    }
    for cycle in order.cycles:
        unmet.update(dict.fromkeys(cycle, f"It is in a cycle: {' -> '.join(cycle[:12])}."))
    for name, cause in dependents(items, unmet).items():
        unmet.setdefault(name, f'It depends on "{cause}", which is left out.')
    draft.items = [item for item in items if item.name not in unmet]
    draft.left_out = dict(sorted({**draft.left_out, **unmet}.items()))
    return draft


@dataclass(frozen=True)
class PlanRefs:
    """The refs of the forge and the workspace at one moment, and the plan's target."""

    workspace: AgentWorkspace
    forge: Remote
    forge_refs: RefListing
    local_refs: RefListing
    target: str
    base: str
    protected: Sequence[str]

    @cached_property
    def approved(self) -> frozenset[str]:
        """The commits that approvals on the target have landed.

        A squash leaves its commits outside the target's history, but its approval names their head.
        """
        heads = "--format=%(trailers:key=Deck-Head,valueonly)"
        project = self.workspace.project
        git = project.mirror.git
        trailers = git("log", "--first-parent", "-5000", heads, self.base, "--").text.split()
        named = {each for each in trailers if re.fullmatch(r"[0-9a-f]{40,64}", each)}
        if forge := self.workspace.forge():  # A squash that was reverted can land again.
            audited = {e.head for e in forge.audit.all_entries if e.branch == self.target}
            named -= audited - landed_heads(project.mirror, forge, self.target).keys()
        with contextlib.suppress(DeckError):  # No fetch of the forge brings a squashed head.
            project.mirror.fetch(
                project.local, named & {*self.local_refs.refs.values()}, strict=True
            )
        span = "".join(f"{each}\n" for each in (*named, f"^{self.base}")).encode()
        ancestors = git("rev-list", "--ignore-missing", "--stdin", stdin=span).text.split()
        return frozenset((*named, *ancestors))


@dataclass
class PlanCandidates:
    """The candidates from one source, with a function that resolves their dependencies."""

    by_name: dict[str, ItemCandidate]
    resolve_dependency: Callable[[str, str], DependencyTarget | None]
    on_forge: bool = False
    excluded: dict[str, str] = field(default_factory=dict)  # heads that no item may contain
    left_out: dict[str, str] = field(default_factory=dict)
    warnings: list[Diagnostic] = field(default_factory=list)


def named_branches(refs: PlanRefs, names: Sequence[str]) -> PlanCandidates:
    """Return the named branches as candidates. Raises DeckError for names that are no branch."""
    known = branch_names(refs.local_refs)
    short = [name if refs.local_refs.tip(name) else name.removeprefix(HEADS) for name in names]
    if missing := [name for name in short if not refs.local_refs.tip(name)][:10]:
        noun = "local branch"
        raise DeckError(
            *(unknown_name("branch_missing", "branches", noun, n[:200], known) for n in missing)
        )
    return _branch_candidates(refs, short)


def all_branches(refs: PlanRefs) -> PlanCandidates:
    """Return every local branch as a candidate, except protected branches and umbrellas."""
    skipped = {refs.target, *refs.protected}
    names = branch_names(refs.local_refs)
    return _branch_candidates(
        refs, [n for n in names if n not in skipped and not n.startswith(UMBRELLA_PREFIXES)]
    )


def requested_branches(refs: PlanRefs, requests: Iterable[Candidate]) -> PlanCandidates:
    """Return the branches of the open `requests` for the target."""
    names = [each.branch for each in requests if each.target == refs.target]
    existing = [n for n in names if refs.local_refs.tip(n) and not n.startswith(UMBRELLA_PREFIXES)]
    found = _branch_candidates(refs, existing)
    found.left_out.update({n: "Its branch is gone." for n in names if not refs.local_refs.tip(n)})
    return found


def _branch_candidates(refs: PlanRefs, names: Sequence[str]) -> PlanCandidates:
    project = refs.workspace.project
    by_name = {
        name: ItemCandidate(HEADS + name, refs.local_refs.refs[HEADS + name]) for name in names
    }

    def resolve_dependency(item: str, word: str) -> DependencyTarget | None:
        name = word.removeprefix(HEADS)
        if name in by_name:
            return DependencyTarget(name)
        commit, remote = refs.local_refs.tip(name), project.local
        if commit is None:
            pull = re.fullmatch(r"(?:#|PR-)(\d{1,10})", name)
            commit = refs.forge_refs.refs.get(pull_ref(pull[1]) if pull else HEADS + name)
            remote = refs.forge
        if commit is None:
            return None
        if same_commit := next(
            (n for n, candidate in by_name.items() if candidate.commit == commit), None
        ):
            return DependencyTarget(same_commit)
        with contextlib.suppress(DeckError):
            project.mirror.fetch(remote, [commit], strict=True)
        # The dependency is also met if the item itself contains the commit.
        tips = (refs.base, by_name[item].commit)
        contained = any(project.mirror.is_ancestor(commit, tip) for tip in tips)
        return DependencyTarget(name, landed=contained or commit in refs.approved)

    found = PlanCandidates(by_name, resolve_dependency)
    for name in [name for name in by_name if re.search("[\ud800-\udfff]|^.{1001}", name)]:
        del by_name[name]
        found.left_out[name] = "Its name cannot be written in a plan."
    return found
