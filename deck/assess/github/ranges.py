"""Whether some commits on a branch are what an approval signed."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from deck.assess.github.approvals import Stored
from deck.git.mirror import Mirror


class Link(NamedTuple):
    """One first-parent commit."""

    commit: str
    tree: str
    at: int
    parents: tuple[str, ...]


def chain_of(mirror: Mirror, tip: str, since: float) -> list[Link]:
    """Oldest first."""
    options = ("--no-commit-header", "--format=%H %T %ct %P", f"--max-age={max(int(since), 0)}")
    lines = mirror.git("rev-list", "--first-parent", *options, tip, "--").text.split("\n")
    rows = (line.split() for line in reversed(lines))
    return [Link(row[0], row[1], int(row[2]), tuple(row[3:])) for row in rows if len(row) > 3]


def landed_as(mirror: Mirror, approval: Stored, chain: Sequence[Link], start: int) -> list[str]:
    """The commits from `chain[start]` on that bring exactly what was signed. Empty if none do."""
    first, head = chain[start], approval.says.head
    base, tree = first.parents[0], approval.commit.tree
    if first.parents[1:] != ((head,) if approval.method == "merge" else ()):
        return []
    if base != approval.base:
        merged = approval.queued and mirror.merge(base, head)[0]
        if not merged:
            return []
        tree = merged
    most = len(own_commits(mirror, approval.base, head)) if approval.method == "rebase" else 1
    plain = takewhile(lambda link: len(link.parents) == 1, chain[start + 1 : start + max(most, 1)])
    links = [first, *plain]
    # A rebase drops the commits that have become empty.
    while links and links[-1].tree != tree:
        links.pop()
    if not links or (len(links) > 1 and changes_rules(mirror, base, links[-1].commit)):
        return []
    if base != approval.base and not (
        mirror.leads_to(approval.base, base)
        and _patch(mirror, base, tree) == _patch(mirror, approval.base, approval.commit.tree)
    ):
        return []
    return [link.commit for link in links]


def own_commits(mirror: Mirror, base: str, head: str) -> list[str]:
    return mirror.git("rev-list", "--no-merges", head, f"^{base}", "--").text.split()


def changes_rules(mirror: Mirror, base: str, head: str) -> bool:
    """Nobody read a rebase's inner commits, so none of them may ever be the policy in force."""
    options = ("--max-count=1", "--full-history", "--no-merges")
    return bool(mirror.git("rev-list", *options, head, f"^{base}", "--", ".deck").text)


def _patch(mirror: Mirror, base: str, tree: str) -> str:
    """With no context, which a neighbouring change would alter."""
    options = ("-p", "-U0", "--full-index", "--no-renames")
    patch = mirror.git("diff-tree", *options, base, tree, "--").out
    return mirror.git("patch-id", "--stable", stdin=patch).text.partition(" ")[0]
