"""The merge check for a request that is built on others, open or landed.

The candidate is always all that would land. A stack only says whose each change and gap is, so a
parent that appears, moves or vanishes never changes what a signature lands.
"""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from deck.gaps.finder import GapFinder
from deck.merge.facts import RunContext
from deck.merge.verdict import CheckResult, MergeFacts
from deck.model.gaps import Gap, mark_acknowledged
from deck.model.merge import Assessment
from deck.model.stacks import Stack
from deck.stacks.facts import SharedWork
from deck.stacks.gap_split import split_gaps
from deck.stacks.parents import OpenRequest, ParentLink, landed_parents, open_parents
from deck.stacks.rebase import NEEDS_REBASE, branch_name, rebase_blockers
from deck.stacks.rules import PARENT_REWRITTEN, HeldWorkFacts, RequestFacts, held_work_gaps
from deck.stacks.trial_merges import layers_of

_COMMIT_GAP = "approval_invented"  # It is the same gap in whichever request has the commit.


class StackCheck(NamedTuple):
    """The result of the check: the gap finder's result with the stack's additions."""

    result: CheckResult
    stack: Stack | None = None

    def applied_to(self, merge: Assessment) -> Assessment:
        """Add the stack to the verdict, and make a rebase the only advice on a conflict."""
        if rebase := [each for each in merge.blockers if each.code == NEEDS_REBASE]:
            others = (
                replace(each, case=NEEDS_REBASE) if each.code == "conflict" else each
                for each in merge.blockers
                if each not in rebase
            )
            merge = replace(merge, blockers=(*rebase, *others))
        if self.stack is None:
            return merge
        built_on = tuple(each.run_id for each in self.stack.parents)
        return replace(merge, stack=self.stack, built_on=built_on)


class _Member(NamedTuple):
    """One request of a stack, with its gaps divided between itself and its parents."""

    links: Sequence[ParentLink]
    stack: Stack | None
    change_gaps: Sequence[Gap]  # those found in the diff
    other_gaps: Sequence[Gap]


def check_stack(
    context: RunContext, facts: MergeFacts, found: CheckResult, shared: SharedWork | None
) -> StackCheck:
    """Check a request against those that it shares commits with. Raises DeckError.

    `found` is the gap finder's result for all that would land.
    """
    if shared is None:
        return StackCheck(found)
    landed = landed_parents(shared.request, shared.landed, shared.open, shared.commits.by_head)
    reader = _StackReader(context, shared, frozenset().union(*(e.commits for e in landed)))
    peers = () if shared.request.is_umbrella else shared.open  # The weave reports on its items.
    member = reader.member(shared.request, peers, facts, found.gaps)
    held = held_work_gaps(reader.held_work_facts())
    gaps = (
        *member.other_gaps,
        *member.change_gaps,
        *mark_acknowledged(held, reader.acknowledged_on(member.links)),
        *_rewritten_gaps(facts, member.links, held),
    )
    result = replace(
        found,
        gaps=gaps,
        blockers=(*found.blockers, *rebase_blockers(context, facts, shared, landed)),
        related_runs=tuple(shared.others),
    )
    return StackCheck(result, member.stack)


@dataclass(frozen=True)
class _StackReader:
    """Divides the change and the gaps of a request, and of each of its parents once."""

    context: RunContext
    shared: SharedWork
    landed: frozenset[str]
    _members: dict[str, _Member] = field(default_factory=dict)

    def member(
        self,
        request: OpenRequest,
        peers: Sequence[OpenRequest],
        facts: MergeFacts,
        gaps: Sequence[Gap],
    ) -> _Member:
        """Return a request's stack, and its `gaps` with each one under the request that has it."""
        links = open_parents(request, peers, self.shared.commits.by_head, self.landed)
        by_id = {each.run_id: each for each in peers}
        for at, link in enumerate(links):
            if (run_id := link.parent.run_id) not in self._members:
                other, below = self.shared.others[run_id], links[:at]
                assert other
                self._members[run_id] = self.member(
                    by_id[run_id],
                    [by_id[each.parent.run_id] for each in below],
                    other.facts,
                    other.merge.gaps,
                )
        stack = Stack(tuple(each.parent for each in links)) if links else None
        base, tree = facts.candidate.base, facts.candidate.tree
        is_alone = not links and request is self.shared.request
        if is_alone or not (base and tree and facts.evidence):
            return _Member(links, stack, (), gaps)
        context = self._context_of(request.run_id)
        finder = GapFinder(context, facts, facts.evidence)
        own_acknowledged = context.journal.acknowledged
        whole = mark_acknowledged(finder.change_gaps(), own_acknowledged)
        whole_ids = {gap.id for gap in whole}
        rest = mark_acknowledged((g for g in gaps if g.id not in whole_ids), own_acknowledged)
        if stack is None:
            return _Member(links, None, whole, rest)
        tips = tuple(self.shared.commits.newest(each.shared) for each in links)
        stack = replace(stack, layers=layers_of(context.project.mirror, base, tree, tips))
        inherited = list(self._inherited_change_gaps(links, whole_ids))
        own = None
        if stack.layers:
            own = finder.own_change_gaps(stack.layers[-1].base, whole, inherited)
            rest = finder.with_own_file_claims(rest, stack.layers[-1].changes)
        acknowledged = own_acknowledged | self.acknowledged_on(links)
        change_gaps = mark_acknowledged(split_gaps(whole, own, inherited), acknowledged)
        other_gaps = mark_acknowledged(self._with_other_gaps(links, rest), own_acknowledged)
        return _Member(links, stack, change_gaps, other_gaps)

    def acknowledged_on(self, links: Sequence[ParentLink]) -> frozenset[str]:
        """Return the ids of the gaps that this user has acknowledged on any of the parents."""
        contexts = (self._context_of(each.parent.run_id) for each in links)
        return frozenset().union(*(each.journal.acknowledged for each in contexts))

    def held_work_facts(self) -> HeldWorkFacts:
        """Return the facts for held work, without holds for gaps that only a stack explained."""
        others = tuple(map(self._with_real_holds, self.shared.held.others))
        return replace(self.shared.held, others=others)

    def _with_real_holds(self, other: RequestFacts) -> RequestFacts:
        member = self._members.get(other.run_id)
        gaps = (*member.change_gaps, *member.other_gaps) if member else ()
        if member is None or any(gap.severity == "blocking" for gap in gaps):
            return other
        return replace(other, holds=tuple(h for h in other.holds if h.reason != "blocking_gap"))

    def _context_of(self, run_id: str) -> RunContext:
        other = self.shared.others.get(run_id)
        return self.context.for_run(other.run_dir) if other else self.context

    def _inherited_change_gaps(
        self, links: Sequence[ParentLink], whole_ids: set[str]
    ) -> Iterator[Gap]:
        """Yield the parents' gaps in the diff. One that has moved on has gaps of another diff."""
        for parent in (each.parent for each in links):
            is_contained = parent.state in ("current", "same_head")
            for gap in self._members[parent.run_id].change_gaps:
                applies = gap.id in whole_ids or (is_contained and gap.severity != "hint")
                if applies and gap.parent_run is None:
                    yield _inherited(gap, parent.run_id, parent.branch, gap.id in whole_ids)

    def _with_other_gaps(self, links: Sequence[ParentLink], own: Sequence[Gap]) -> list[Gap]:
        """Add the parents' other gaps for review. A blocking one is reported as held work."""
        gaps = {gap.id: gap for gap in own}
        for parent in (each.parent for each in links):
            for gap in self._members[parent.run_id].other_gaps:
                if gap.parent_run is None and gap.code == _COMMIT_GAP and gap.id in gaps:
                    gaps[gap.id] = _inherited(gap, parent.run_id, parent.branch, True)
                elif gap.parent_run is None and gap.severity == "review":
                    # The request's own journal or gate can have a gap with the same id.
                    apart = replace(gap.within("item", parent.branch), parent_run=parent.run_id)
                    gaps[apart.id] = replace(apart, gate=None, trial=None, find=None, path=None)
        return list(gaps.values())


def _inherited(gap: Gap, run_id: str, branch: str, is_in_diff: bool) -> Gap:
    """Return a parent's gap as its child shows it. The child has none of the parent's logs."""
    gap = replace(gap.of_parent(run_id, branch), gate=None, trial=None, find=None)
    return gap if is_in_diff else replace(gap, line=None)


def _rewritten_gaps(
    facts: MergeFacts, links: Sequence[ParentLink], held: Sequence[Gap]
) -> Iterator[Gap]:
    """Yield a gap for each open parent that has dropped a commit, unless that commit is held."""
    for link in links:
        parent, old = link.parent, link.dropped_head
        if old and not any(gap.subject.startswith(f"{parent.run_id} ") for gap in held):
            command = shlex.join(
                ["git", "rebase", "--onto", parent.branch, old, branch_name(facts)]
            )
            yield Gap(
                PARENT_REWRITTEN,
                "review",
                f"This request contains {old[:7]}, which {parent.branch} has since replaced or "
                f"dropped. Merging it lands that commit too. To leave it out: `{command}`.",
                evidence=f"{old[:7]} is no longer on {parent.branch}",
            ).with_facts(parent=parent.branch, head=old, branch=branch_name(facts))
