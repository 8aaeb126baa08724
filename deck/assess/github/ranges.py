"""Whether some commits on a branch are what an approval signed."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from deck.assess.github.approvals import Change
from deck.git.mirror import Mirror

_NOBODY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "deck"), ("EMAIL", "deck"), ("DATE", "@0 +0000"))
}


class Link(NamedTuple):
    """One first-parent commit."""

    commit: str
    tree: str
    at: int
    parents: tuple[str, ...]


def chain_of(mirror: Mirror, tip: str) -> list[Link]:
    """Oldest first. No date may cut it short, since whoever pushes chooses that."""
    options = ("--no-commit-header", "--format=%H %T %ct %P")
    lines = mirror.git("rev-list", "--first-parent", *options, tip, "--").text.split("\n")
    rows = (line.split() for line in reversed(lines))
    return [Link(row[0], row[1], int(row[2]), tuple(row[3:])) for row in rows if len(row) > 3]


def landed_as(mirror: Mirror, approval: Change, chain: Sequence[Link], start: int) -> list[str]:
    """The commits from `chain[start]` on that bring exactly what was signed. Empty if none do.

    The signed base must be on the chain, at or before the start.
    """
    first, head = chain[start], approval.head
    base, tree = first.parents[0], approval.commit.tree
    if first.parents[1:] != ((head,) if approval.method == "merge" else ()):
        return []
    if base != approval.base:
        merged = approval.queued and mirror.merge(base, head)[0]
        if not merged:
            return []
        tree = merged
    own = own_commits(mirror, approval.base, head) if approval.method == "rebase" else []
    plain = takewhile(lambda link: len(link.parents) == 1, chain[start + 1 : start + len(own)])
    # A rebase drops the commits that have become empty, which leaves room for a stranger's.
    links = _up_to([first, *plain], tree)
    if len(links) > 1:
        links = _up_to([*_replays(mirror, own, links)] or [first], tree)
    if not links or (len(links) > 1 and changes_rules(mirror, base, links[-1].commit)):
        return []
    signed = (approval.base, approval.commit.tree)
    if base != approval.base and _patch(mirror, base, tree) != _patch(mirror, *signed):
        return []
    return [link.commit for link in links]


def own_commits(mirror: Mirror, base: str, head: str) -> list[str]:
    """Oldest first."""
    options = ("--no-merges", "--topo-order", "--reverse")
    return mirror.git("rev-list", *options, head, f"^{base}", "--").text.split()


def changes_rules(mirror: Mirror, base: str, head: str) -> bool:
    """Nobody read a rebase's inner commits, so none of them may ever be the policy in force."""
    options = ("--max-count=1", "--full-history", "--no-merges")
    return bool(mirror.git("rev-list", *options, head, f"^{base}", "--", ".deck").text)


def _up_to(links: list[Link], tree: str) -> list[Link]:
    ends = (count for count, link in enumerate(links, 1) if link.tree == tree)
    return links[: max(ends, default=0)]


def _replays(mirror: Mirror, own: list[str], links: list[Link]) -> Iterator[Link]:
    """Those from the start that are each one of the `own` commits, applied to what came before."""
    left = list(own)
    for link in links:
        if (commit := next((each for each in left if _gives(mirror, each, link)), None)) is None:
            return
        left.remove(commit)
        yield link


def _gives(mirror: Mirror, commit: str, link: Link) -> bool:
    if mirror.tree_of(commit) == link.tree:
        return True
    # Older gits take no --merge-base. A copy with the commit's own parent has the same effect.
    copy = ("commit-tree", "-p", f"{commit}^", f"{link.parents[0]}^{{tree}}")
    onto = mirror.git.with_env(**_NOBODY).attempt(*copy)
    return onto.code == 0 and mirror.merge(onto.text, commit)[0] == link.tree


def _patch(mirror: Mirror, base: str, tree: str) -> str:
    """With no context, which a neighbouring change would alter."""
    options = ("-p", "-U0", "--full-index", "--no-renames")
    patch = mirror.git("diff-tree", *options, base, tree, "--").out
    return mirror.git("patch-id", "--stable", stdin=patch).text.partition(" ")[0]
