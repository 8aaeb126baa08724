"""Judges a pull request. GitHub may let an administrator skip any rule, so deck does not ask it."""

from collections.abc import Iterator
from dataclasses import dataclass

from deck.core.gates import GateResult
from deck.core.github.checks import fold_checks
from deck.core.github.records import Checks, Pull, QueueEntry, Repository, Review
from deck.core.github.rules import BranchRules, allowed_methods
from deck.core.merging import Blocker, Method
from deck.core.text import count, listed

_FAMILIAR = ("behind", "blocked", "clean", "dirty", "draft", "has_hooks", "unknown", "unstable")
DECISIVE = ("APPROVED", "CHANGES_REQUESTED", "DISMISSED")


@dataclass(frozen=True)
class PullFacts:
    repository: Repository
    viewer: str | None  # None for an app's token
    pull: Pull
    rules: BranchRules
    checks: Checks
    reviews: tuple[Review, ...] = ()  # oldest first
    queued: QueueEntry | None = None
    read_at: float = 0


@dataclass(frozen=True)
class Verdict:
    gates: tuple[GateResult, ...]
    apart: tuple[GateResult, ...]
    methods: tuple[Method, ...]
    blockers: tuple[Blocker, ...]  # those of the gates among them


def judge(facts: PullFacts, *, needs_a_check: bool = True, behind: bool = False) -> Verdict:
    """The viewer's own approving review counts as given, since the button posts it.

    `needs_a_check` is false where a policy has gates of its own, or allows none. `behind` says
    that the head lacks the target's tip, which another merge state can hide.
    """
    folded = fold_checks(facts.checks, facts.rules.required)
    methods = allowed_methods(facts.repository, facts.rules, facts.pull)
    blockers = list(_ended(facts)) or [
        *_of_pull(facts.pull),
        *_of_merge_state(facts, behind),
        *_of_rules(facts, methods),
        *_of_reviews(facts),
        *_of_gates(folded.gates, needs_a_check),
    ]
    return Verdict(folded.gates, folded.apart, methods, tuple(blockers or _of_hidden_rules(facts)))


def unsafe_to_touch(pull: Pull) -> Iterator[Blocker]:
    """Reasons that a review or a merge could land something that was not read."""
    if not pull.head:
        yield Blocker("head_unreadable", "GitHub does not name its head commit. Try again.")
    if pull.stacked:
        message = "It is in a stack, and merging it would merge every pull request beneath it."
        yield Blocker("pull_stacked", f"{message} Take it out of the stack.")
    if pull.auto_merge:
        message = "Auto-merge is armed, so an approving review could merge a later push."
        yield Blocker("auto_merge_armed", f"{message} Disable auto-merge on it.")


def _ended(facts: PullFacts) -> Iterator[Blocker]:
    pull = facts.pull
    if pull.state == "merged":
        yield Blocker("already_merged", f"It is already merged into {pull.target}.")
    elif pull.state == "closed":
        yield Blocker("pull_closed", "The pull request is closed. Reopen it to merge it.")
    elif pull.state != "open":
        yield _unfamiliar(pull.state)
    elif facts.queued:
        yield Blocker("pull_queued", "It is in the merge queue. Wait for the queue's result.")


def _of_pull(pull: Pull) -> Iterator[Blocker]:
    if pull.draft or pull.merge_state == "draft":
        yield Blocker("pull_draft", "It is a draft. Mark it ready first.")
    yield from unsafe_to_touch(pull)
    if pull.head_repo is None:
        advice = f"Push {pull.ref} to a branch, and open a new pull request."
        yield Blocker("fork_deleted", f"The fork that it came from is deleted. {advice}")


def _of_merge_state(facts: PullFacts, behind: bool) -> Iterator[Blocker]:
    pull, rules = facts.pull, facts.rules
    update = f"Merge {pull.target} into {pull.branch}"
    if pull.mergeable is False or pull.merge_state == "dirty":
        message = f"GitHub finds that it conflicts with {pull.target}."
        yield Blocker("conflict", f"{message} {update} and resolve that.")
    elif pull.mergeable is None or pull.merge_state == "unknown":
        message = "GitHub has not yet worked out whether it can be merged. Try again in a moment."
        yield Blocker("mergeable_unknown", message)
    elif pull.merge_state not in _FAMILIAR:
        yield _unfamiliar(pull.merge_state)
    elif not rules.queue and (pull.merge_state == "behind" or (behind and rules.strict)):
        yield Blocker("pull_behind", f"The rules want it up to date with {pull.target}. {update}.")


def _of_rules(facts: PullFacts, methods: tuple[Method, ...]) -> Iterator[Blocker]:
    target = facts.pull.target
    if facts.repository.archived:
        yield Blocker("repository_archived", "The repository is archived. Unarchive it first.")
    for reason in facts.rules.unreadable:
        yield Blocker("rules_unreadable", f"The rules for {target} cannot all be read. {reason}")
    if not methods and facts.repository.unknown_methods:
        message = "GitHub hides the merge methods from this token. Use one that can write."
        yield Blocker("no_merge_method", message)
    elif not methods:
        message = f"The repository and the rules for {target} leave no way to merge it."
        yield Blocker("no_merge_method", f"{message} Allow another method.")
    for rules in facts.rules.rulesets if facts.pull.merge_state == "blocked" else ():
        if rules.restricts_merging and rules.admitted is False:
            message = f'"{rules.name}" keeps {facts.viewer or "this token"} from merging.'
            yield Blocker("merge_restricted", f"{message} Ask an administrator to admit you.")


def _standing(facts: PullFacts) -> dict[str, Review]:
    """Each reviewer's last word."""
    decisive = (each for each in facts.reviews if each.state in DECISIVE)
    return {each.author: each for each in decisive if each.by_writer is not False}


def _approvers(facts: PullFacts) -> set[str]:
    return {
        author
        for author, review in _standing(facts).items()
        if review.state == "APPROVED" and review.by_writer and review.commit == facts.pull.head
    }


def _to_come(facts: PullFacts) -> set[str]:
    """Whose approving review the button would add. GitHub takes none from the author."""
    return {facts.viewer or "this token"} - {facts.pull.author} - _approvers(facts)


def _of_reviews(facts: PullFacts) -> Iterator[Blocker]:
    objectors = [
        author
        for author, review in _standing(facts).items()
        if review.state == "CHANGES_REQUESTED"
        and (author != facts.viewer or review.commit == facts.pull.head)
    ]
    if objectors:
        advice = "Push a change." if objectors == [facts.viewer] else "They must review it again."
        yield Blocker("changes_requested", f"{listed(objectors)} asked for changes. {advice}")
    if (short := facts.rules.approvals - len(_approvers(facts) | _to_come(facts))) > 0:
        message = f"It needs {count(short, 'more approving review')} of {facts.pull.head[:7]}."
        yield Blocker("reviews_missing", f"{message} Ask another reviewer.")


def _of_gates(gates: tuple[GateResult, ...], needs_a_check: bool) -> Iterator[Blocker]:
    for gate in gates:
        if gate.status != "pass":
            yield Blocker("gate_not_passed", f"The check {gate.name} has not passed. {gate.reason}")
    if needs_a_check and not gates:
        message = "No check has passed on this commit, so nothing was checked."
        yield Blocker("no_checks", f"{message} Add CI, or a gate in .deck/policy.yaml.")


def _of_hidden_rules(facts: PullFacts) -> Iterator[Blocker]:
    """`blocked` does not say why, so it stands unless deck knows a harmless cause."""
    if facts.pull.merge_state != "blocked":
        return
    rulesets, own = facts.rules.rulesets, _standing(facts).get(facts.viewer or "")
    objected = own is not None and own.state == "CHANGES_REQUESTED"
    reviewed = facts.rules.approvals or any("code owners" in each.unjudged for each in rulesets)
    if _to_come(facts) and (reviewed or objected):
        return
    # A restriction on who merges shows as `blocked` even to those whom it admits.
    skippable = any(each.unjudged and each.can_bypass is not False for each in rulesets)
    if any(each.restricts_merging and each.admitted for each in rulesets) and not skippable:
        return
    unjudged = list(dict.fromkeys(name for each in rulesets for name in each.unjudged))
    advice = f"Check: {listed(unjudged)}." if unjudged else "Its page on GitHub names the rule."
    yield Blocker("pull_blocked", f"GitHub says that a rule blocks it. {advice}")


def _unfamiliar(word: str) -> Blocker:
    message = f'GitHub calls it "{word[:50]}", which deck does not know.'
    return Blocker("pull_state_unknown", f"{message} Look at it on GitHub, and upgrade deck.")
