"""Decides from commit ids which requests another is built on, whether open or landed."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from deck.model.stacks import Parent, ParentState

Commits = Mapping[str, frozenset[str]]  # each head's commits that are on no protected branch


class OpenRequest(NamedTuple):
    """A request that has neither landed nor been closed."""

    run_id: str
    branch: str
    target: str
    asked_at: float
    head: str
    heads: frozenset[str]  # every head that it is known to have had, including `head`
    is_umbrella: bool = False

    @property
    def order(self) -> tuple[float, str]:
        return self.asked_at, self.run_id


class ParentLink(NamedTuple):
    """A parent, and which of its commits a request contains."""

    parent: Parent
    shared: frozenset[str]  # those that the parent still has
    dropped_head: str | None = None  # an earlier head that the parent no longer contains


class LandedRequest(NamedTuple):
    """A request that has landed, perhaps as other commits than its own."""

    branch: str | None  # None if its run is gone
    commit: str  # on the target
    head: str  # what landed
    heads: frozenset[str] = frozenset()  # that it had before


class LandedParent(NamedTuple):
    """A landed request, and those of its commits that a request has and the target does not."""

    landed: LandedRequest
    commits: frozenset[str]
    dropped: frozenset[str]  # those of them that were not part of what landed


def open_parents(
    request: OpenRequest,
    others: Iterable[OpenRequest],
    commits: Commits,
    landed: frozenset[str] = frozenset(),
) -> list[ParentLink]:
    """Return the requests that `request` is built on, nearest last.

    `landed` are commits that have landed under other ids, and so belong to no open request.
    """
    own = _union(commits, [request.head]) - landed
    peers = sorted(
        (e for e in others if e.target == request.target and e.branch != request.branch),
        key=lambda each: each.order,
    )
    contained = [
        each
        for each in peers
        if each.head in own and (each.head != request.head or each.order < request.order)
    ]
    found, explained = list(contained), _union(commits, (each.head for each in contained))
    # Where neither contains the other's head, the earlier request is the parent. Commits that
    # another parent explains make it only a sibling.
    for each in peers:
        theirs = _union(commits, each.heads)
        if each in contained or each.order > request.order or each.is_umbrella:
            continue
        is_above = request.head != each.head and request.head in _union(commits, [each.head])
        was_above = request.head in theirs and request.head not in each.heads
        if not (is_above or was_above) and own & theirs - explained:
            found.append(each)
            explained |= theirs
    found.sort(key=lambda each: (len(own & _union(commits, each.heads)), each.order))
    return [_link(request, each, own, commits, found) for each in found]


def landed_parents(
    request: OpenRequest,
    landed: Iterable[LandedRequest],
    others: Sequence[OpenRequest],
    commits: Commits,
) -> list[LandedParent]:
    """Return the landed requests whose commits `request` still contains, nearest last."""
    own, found = _union(commits, [request.head]), []
    # Work that was split off into a request of its own has not been dropped.
    requested = request.heads.union(*(each.heads for each in others))
    for each in landed:
        final = _union(commits, [each.head])
        earlier = _union(commits, each.heads & own - requested)
        # A request for nothing but landed commits asks to land them again, as after a revert.
        if (shared := own & (final | earlier)) and request.head not in shared:
            found.append(LandedParent(each, shared, shared - final))
    return sorted(found, key=lambda each: len(each.commits))


def _link(
    request: OpenRequest,
    parent: OpenRequest,
    own: frozenset[str],
    commits: Commits,
    parents: Sequence[OpenRequest],
) -> ParentLink:
    shared = own & _union(commits, [parent.head])
    kept = _union(commits, (each.head for each in parents))
    dropped = max(parent.heads & own - kept, key=lambda h: (len(commits[h]), h), default=None)
    state: ParentState = "current" if parent.head in own else "ahead"
    if parent.head == request.head:
        state = "same_head"
    elif dropped or not shared:
        state = "rewritten"
    return ParentLink(Parent(parent.run_id, parent.branch, state), shared, dropped)


def _union(commits: Commits, heads: Iterable[str]) -> frozenset[str]:
    return frozenset().union(*(commits.get(head, ()) for head in heads))
