"""The audit on GitHub: a commit is approved if a stored approval signed just what it brings."""

import subprocess
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from deck.assess.anchors import rules_at
from deck.assess.github.approvals import Stored, read_approvals, stored
from deck.assess.github.forge import GitHub
from deck.assess.github.ranges import Link, chain_of, landed_as
from deck.assess.verdicts import Entry, Verdicts
from deck.core.diagnostics import error
from deck.git.mirror import Mirror
from deck.git.remote import HEADS, Listing
from deck.lock.rule import NAMESPACE
from deck.lock.rules import POLICY_PATH
from deck.lock.signature import signer
from deck.store.state import StateFile

NO_MATCH = "no stored approval matches it"
# Dates only narrow the search. A false one can cost a match, and never gives one.
_SKEW, _LONGEST_QUEUE = 86_400, 7 * 86_400


@dataclass(frozen=True)
class OwnMerge:
    """One that this user's deck sent, and GitHub made."""

    commit: str
    branch: str
    difference: str  # what to say if no approval matches it


def own_merges(github: GitHub) -> tuple[OwnMerge, ...]:
    found = []
    for number, intent in github.intents.all().items():
        if intent.kind == "merged" and intent.commit:
            row, signed = github.view.rows.get(number), intent.pull.target
            target = intent.landed_in or (row.pull.target if row else signed)
            how = "onto another base, or with other content"
            how = how if target == signed else f"into {target}"
            what = f"#{number} was signed for {signed} at {intent.base[:7]}"
            found.append(OwnMerge(intent.commit, target, f"{what}, but GitHub merged it {how}"))
    return tuple(found)


class Matches(Verdicts):
    def __init__(
        self,
        mirror: Mirror,
        root: str,
        root_tip: str,
        *,
        fresh: bool,
        github: GitHub,
        listing: Listing,
    ) -> None:
        super().__init__(mirror, root, root_tip, fresh=fresh)
        self._listing, self._own_keys = listing, github.ledger.notes("keys")
        self._own = {each.commit: each for each in own_merges(github)}
        self._matches_file = StateFile("matches", str(mirror.path))
        ranges = self._matches_file.read().get("ranges", {})
        # One that has matched is kept, though someone may have deleted it from the forge.
        self._names = sorted({*stored(listing), *ranges})
        self._ranges: dict[str, list[str]] = {} if fresh else ranges
        self._found: dict[str, dict[str, Entry]] = {}

    def on(self, commit: str, branch: str) -> Entry:
        reason = self._own[commit].difference if commit in self._own else NO_MATCH
        return self._matched(branch).get(commit) or Entry(commit, branch, False, reason=reason)

    def up_to(self, anchor: str, branch: str) -> list[Entry]:
        matched = self._matched(branch)
        before = set(self._mirror.first_parents(anchor)) if matched else set()
        return [entry for commit, entry in matched.items() if commit in before]

    def elsewhere(self, audited: Iterable[str]) -> list[Entry]:
        astray = (each for each in self._own.values() if each.branch not in audited)
        return [Entry(each.commit, each.branch, False, reason=each.difference) for each in astray]

    def keep(self) -> None:
        super().keep()
        with self._matches_file.editing() as record:
            if self._ranges:
                record.setdefault("ranges", {}).update(self._ranges)

    def on_approval(self, approval: Stored, branch: str) -> Entry:
        """The lock's verdict on the signed commit. With no policy, this user's own keys count."""
        commit, says = approval.commit, approval.says
        if self._mirror.git.attempt("cat-file", "-e", f"{says.policy}^{{commit}}").code != 0:
            return Entry(commit.sha, branch, False, reason="its Deck-Policy is no commit")
        if self._mirror.read_file(says.policy, POLICY_PATH) is not None:
            return super().on(commit.sha, branch)
        try:
            key = signer(commit.payload, commit.signature or "", NAMESPACE)
        except (OSError, subprocess.SubprocessError) as cause:
            message = f"Its signature could not be checked: {cause}"
            raise error("program_failed", commit.sha, message, "Run `deck doctor`.") from None
        if key not in self._own_keys:
            return Entry(commit.sha, branch, False, reason="it is not signed with your key")
        return Entry(
            commit.sha,
            branch,
            approved=True,
            reviewer=self._own_keys[key],
            key=key,
            at=commit.committed_at.timestamp(),
            head=says.head,
            run=says.run,
            policy=says.policy,
            gates=tuple(says.results),
            evidence=says.evidence,
            gaps=says.gaps,
        )

    def _matched(self, branch: str) -> dict[str, Entry]:
        if branch not in self._found:
            every = read_approvals(self._mirror, self._names)
            ours = sorted((each for each in every if each.says.target == HEADS + branch), key=_at)
            tip = self._listing.tip(branch)
            chain = chain_of(self._mirror, tip, _at(ours[0]) - _SKEW) if ours and tip else []
            self._found[branch] = self._match(branch, chain, ours)
        return self._found[branch]

    def _match(self, branch: str, chain: list[Link], approvals: list[Stored]) -> dict[str, Entry]:
        found: dict[str, Entry] = {}
        by_base, queued = defaultdict(list), [each for each in approvals if each.queued]
        for each in approvals:
            by_base[each.base].append(each)
        for start, link in enumerate(chain):
            if link.commit in found:
                continue
            near = (each for each in queued if -_SKEW <= link.at - _at(each) <= _LONGEST_QUEUE)
            for each in (*by_base[link.parents[0]], *near):
                if entries := self._entries(each, branch, chain, start):
                    found |= entries
                    # Signed twice, a change is still good for one landing.
                    queued = [one for one in queued if not _spent(one, each, link)]
                    break
        return found

    def _entries(
        self, approval: Stored, branch: str, chain: list[Link], start: int
    ) -> dict[str, Entry]:
        name, base = approval.commit.sha, chain[start].parents[0]
        commits = self._ranges.get(name, [])
        if not commits or commits != [link.commit for link in chain[start : start + len(commits)]]:
            commits = landed_as(self._mirror, approval, chain, start)
        if not commits or not (entry := self.on_approval(approval, branch)).approved:
            return {}
        moved_from = approval.base if base != approval.base else None
        # Otherwise a removed reviewer could sign on an old base, for a queue.
        rules = rules_at(self._mirror, base) if moved_from and branch == self._root else None
        if rules and not all(map(rules.reviewer_with, entry.keys)):
            return {}
        self._ranges[name] = commits
        entry = replace(entry, base=base, approval=name, moved_from=moved_from)
        return {commit: replace(entry, commit=commit) for commit in commits}


def _at(approval: Stored) -> float:
    return approval.commit.committed_at.timestamp()


def _spent(approval: Stored, used: Stored, landing: Link) -> bool:
    same = approval.says.head == used.says.head and _at(approval) <= landing.at
    return same or approval is used
