"""When a finished run's row, checked once and kept in the index, still holds.

The index vouches for the run's files. This vouches for what the check took from the forge.
"""

from dataclasses import dataclass

from deck.assess.assessment import run_trailer
from deck.assess.definitions import was_root
from deck.assess.project import ForgeState
from deck.core.digests import digest
from deck.core.journal import Run
from deck.git.mirror import Mirror
from deck.git.remote import Listing

NO_FORGE = "none"
_ANY = "-"


@dataclass(frozen=True)
class Grounds:
    """Facts are four words, of which the last may hold spaces.

    They are the root's tip at the check, the approval that named the run, and, where the row also
    rested on what has not landed, a digest of the tips that it saw, and the request's branch.
    """

    mirror: Mirror
    forge: ForgeState
    branches: Listing

    def facts_of(self, run: Run) -> str:
        approval, rules = self._approval(run.run_id), run.events[0].text("policy")
        # Otherwise the run follows whatever procedure the root has today.
        settled = rules is not None and was_root(self.mirror, self.forge, rules)
        if settled and (approval != _ANY or run.request is None):
            return f"{self.forge.policy_commit} {approval} {_ANY} "
        branch = run.request.branch if run.request else ""
        return f"{self.forge.policy_commit} {approval} {self._tips(branch)} {branch}"

    def bear_out(self, run_id: str, facts: str) -> bool:
        if facts == NO_FORGE:
            return False
        tip, approval, tips, branch = facts.split(" ", 3)
        return (
            approval == self._approval(run_id)
            and (tips == _ANY or tips == self._tips(branch))
            and was_root(self.mirror, self.forge, tip)
        )

    def _approval(self, run_id: str) -> str:
        entry = self.forge.landing_of(run_trailer(run_id))
        return entry.commit if entry else _ANY

    def _tips(self, branch: str) -> str:
        forge = self.forge
        seen = [forge.listing.refs, len(forge.audit.by_run), self.branches.tip(branch)]
        return digest([forge.policy_commit, *seen])[:24]
