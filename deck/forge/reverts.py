"""Finds the landings that were reverted, and makes the commit that reverts one in the mirror."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from deck.forge.commit_verifier import AuditEntry
from deck.forge.protocol import ForgeSnapshot
from deck.git.command import excerpt
from deck.git.commits import trial_commit
from deck.git.mirror import Mirror, is_hash
from deck.model.commit_message import Person, commit_title, identity_env
from deck.model.diagnostics import error
from deck.model.events import Run
from deck.model.text import listed

_REVERTS = "This reverts commit "  # git's own words, so that `git revert` counts too
_REVERTED = re.compile(rf"^ *{_REVERTS}([0-9a-f]{{40,64}})", re.MULTILINE)
_MAX_LOG_BYTES = 16 << 20


class RevertCommit(NamedTuple):
    """An unsigned commit in the mirror, on the tip of a protected branch, that undoes a landing."""

    commit: str
    title: str
    description: str
    landing: str  # the last commit of what it undoes


def reverted_landings(mirror: Mirror, forge: ForgeSnapshot, branch: str) -> Mapping[str, str]:
    """Map each reverted commit of `branch` to its revert, unless that was reverted in turn.

    It goes by commit messages, which agents write, so use it only to stop or to advise.
    Raises DeckError.
    """
    entries = [each for each in forge.audit.all_entries if each.branch == branch]
    if len(entries) < 2 or not (tip := forge.listing.tip(branch)):
        return {}
    landed_as = {each.head: each.commit for each in entries}
    reverted: dict[str, str] = {}
    for revert, named in _reverts(mirror, entries[0].commit, tip):
        if revert not in reverted and landed_as.get(revert) not in reverted:
            reverted |= dict.fromkeys(named, revert)
    return reverted


def landed_heads(mirror: Mirror, forge: ForgeSnapshot, branch: str) -> dict[str, str]:
    """Map each head that landed on `branch`, and is not reverted, to its commit there."""
    reverted = reverted_landings(mirror, forge, branch)
    return {
        entry.head: entry.commit
        for entry in forge.audit.all_entries
        if entry.branch == branch and entry.approved and entry.head and entry.commit not in reverted
    }


def was_reverted_before(
    mirror: Mirror, forge: ForgeSnapshot, landing: AuditEntry, run: Run
) -> bool:
    """Whether a run asked for its merge on a base that had the revert of `landing` already.

    Times cannot tell: they are whole seconds, from the clocks of two machines.
    """
    revert = reverted_landings(mirror, forge, landing.branch).get(landing.commit)
    bases = [event.text("base") or "" for event in run.events if event.type == "merge_requested"]
    return bool(revert and bases and is_hash(bases[-1]) and mirror.is_ancestor(revert, bases[-1]))


@lru_cache(maxsize=16)
def _reverts(mirror: Mirror, since: str, tip: str) -> tuple[tuple[str, list[str]], ...]:
    """List the commits that say they revert others, newest first, each with those others."""
    options = ("-z", "--topo-order", "--no-merges", "-F", f"--grep={_REVERTS}", "--format=%H%n%b")
    span = (tip, f"^{since}", "--")
    log = excerpt(mirror.git, "log", *options, *span, limit=_MAX_LOG_BYTES, seconds=60)
    if log.code:
        raise error("git_failed", mirror.path, f"git could not list the commits of {tip[:7]}.")
    records = (each.partition("\n") for each in log.out.decode(errors="replace").split("\0"))
    return tuple((commit, _REVERTED.findall(body)) for commit, _, body in records if body)


def make_revert(
    mirror: Mirror, forge: ForgeSnapshot, branch: str, commit: str, author: Person
) -> RevertCommit:
    """Make the commit that undoes the landing of `commit` on `branch`. Raises DeckError."""
    entries = [each for each in forge.audit.all_entries if each.branch == branch]
    entry, tip = next((e for e in entries if e.commit == commit), None), forge.listing.tip(branch)
    if entry is None or tip is None:
        message = f"{commit[:7]} is no longer on {branch}."
        raise error("unknown_commit", commit[:7], message, "Open the history again.")
    # A hosted forge's rebase lands one approval as several commits.
    landed = [e.commit for e in entries if entry.approval and e.approval == entry.approval]
    landed = landed or [commit]
    tree = _reverted_tree(mirror, branch, tip, landed)
    title = commit_title(f'Revert "{commit_title(mirror.subject_of(landed[-1]))[:190]}"')
    description = "\n".join(f"{_REVERTS}{each}." for each in reversed(landed))
    git = mirror.git.with_env(**identity_env(author, author))
    text = f"{title}\n\n{description}\n".encode()
    made = git("commit-tree", "-p", tip, tree, stdin=text)
    return RevertCommit(made.text, title, description, landed[-1])


def _reverted_tree(mirror: Mirror, branch: str, tip: str, landed: list[str]) -> str:
    """Return the tree of `tip` without the change of the consecutive commits `landed`."""
    last, lineage = landed[-1], mirror.first_parents(landed[0], "--max-count=2")
    if len(lineage) < 2:
        message = f"{last[:7]} is the first commit of {branch}, so it cannot be reverted."
        raise error("nothing_to_revert", last[:7], message)
    # Older git has no --merge-base. As the parent of the earlier tree, `last` becomes that base.
    undone = trial_commit(mirror.git, mirror.tree_of(lineage[1]), [last])
    tree, conflicts = mirror.merge_under(tip, tip, undone)
    if tree is None:
        message = f"Reverting {last[:7]} conflicts with later changes to {listed(conflicts, 20)}."
        advice = "Revert those first, or have an agent revert it and resolve the conflicts."
        raise error("revert_conflict", last[:7], message, advice)
    if tree == mirror.tree_of(tip):
        message = f"{branch} no longer has the change of {last[:7]}, so there is nothing to revert."
        raise error("nothing_to_revert", last[:7], message)
    return tree
