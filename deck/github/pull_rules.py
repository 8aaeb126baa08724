"""Turns a pull request's checks into gate results, and GitHub's rules into blockers.

GitHub may let an administrator skip any rule, so deck applies the rules itself.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from deck.github.branch_rules import (
    CODE_OWNERS,
    CONVERSATIONS,
    COPILOT_APPROVAL,
    LOCKED,
    REVIEW_RULES,
    SIGNATURES,
    BranchRules,
    RequiredCheck,
    allowed_methods,
)
from deck.github.markers import REQUEST_KINDS, kind_of, parse_sections
from deck.github.records import (
    PullCheck,
    PullChecks,
    PullReview,
    QueueEntry,
    RepositoryInfo,
    WorkflowRun,
)
from deck.merge.verdict import check_blockers
from deck.model.digests import digest
from deck.model.forge import Method
from deck.model.gates import IN_PROGRESS, ContentRef, GateResult, GateStatus
from deck.model.merge import Blocker, PullRequest
from deck.model.text import count, listed

_STATUS_BY_STATE: dict[str, tuple[GateStatus, str]] = {
    "success": ("pass", ""),
    "failure": ("fail", "It failed."),
    "error": ("fail", "It ended with an error."),
    "timed_out": ("timeout", "It timed out."),
    "startup_failure": ("blocked", "It could not start."),
    "action_required": ("blocked", "It is waiting for someone to act on GitHub."),
    "cancelled": ("interrupted", "It was cancelled."),
    "stale": ("stale", "GitHub gave up waiting for it."),
    "skipped": ("skipped", "It was skipped."),
    "neutral": ("skipped", "It ended neutral: neither a pass nor a failure."),
    "in_progress": ("running", "It is still running."),
    **dict.fromkeys(
        ("pending", "queued", "requested", "waiting"), ("pending", "It has not finished.")
    ),
}
_WORST_FIRST = (
    *("fail", "timeout", "blocked", "interrupted", "unreadable", "stale", "missing"),
    *("running", "pending", "skipped", "pass"),
)

_KNOWN_MERGE_STATES = (
    "behind",
    "blocked",
    "clean",
    "dirty",
    "draft",
    "has_hooks",
    "unknown",
    "unstable",
)
DECIDING_REVIEW_STATES = ("APPROVED", "CHANGES_REQUESTED", "DISMISSED")


@dataclass(frozen=True)
class CheckResults:
    """A pull request's checks as gate results, one for each name."""

    gates: tuple[GateResult, ...]  # the required ones first; each blocks unless it passed
    optional_skips: tuple[GateResult, ...]  # optional, and skipped or neutral: they block nothing


def fold_checks(checks: PullChecks, required: Sequence[RequiredCheck]) -> CheckResults:
    """Combine the checks into one gate result per name, in which the worst decides."""
    named: dict[str, list[PullCheck]] = defaultdict(list)
    for check in _effective_checks(checks.found):
        named[check.name.casefold()].append(check)
    requirements: dict[str, list[RequiredCheck]] = defaultdict(list)
    for each in required:
        requirements[each.name.casefold()].append(each)

    gates = [
        _required_result(rules, named.pop(key, []), complete=not checks.unreadable)
        for key, rules in requirements.items()
    ]
    optional_skips = []
    for _, group in sorted(named.items()):
        if ran := [each for each in group if _gate_status(each)[0] != "skipped"]:
            gates.append(_worst(map(_check_result, ran)))
        else:
            optional_skips.append(_worst(map(_check_result, group)))
    gates += [_gate(name, "unreadable", reason) for name, reason in dict(checks.unreadable).items()]
    return CheckResults(tuple(gates), tuple(optional_skips))


def current_runs(runs: Sequence[PullCheck], workflows: Sequence[WorkflowRun]) -> list[PullCheck]:
    """Drop one commit's check runs whose suite a later run of the same workflow has superseded.

    A suite of no known workflow is kept. A workflow run that skipped every job supersedes nothing.
    """
    tested = {run.suite for run in runs if _gate_status(run)[0] != "skipped"}
    busy = {run.suite for run in runs if _gate_status(run)[0] in IN_PROGRESS}
    kept, superseded, decided = [], set(), set()
    for each in sorted(workflows, key=lambda each: (each.started_at, each.suite), reverse=True):
        if each.trigger in decided:
            superseded.add(each.suite)
            continue
        if each.suite in tested:
            decided.add(each.trigger)
        # A job has no check run until the jobs that it needs have finished.
        if each.status != "completed" and each.suite not in busy:
            kept.append(
                PullCheck(each.name, each.status, each.suite, suite=each.suite, url=each.url)
            )
    return [*(run for run in runs if run.suite not in superseded), *kept]


def _effective_checks(checks: Sequence[PullCheck]) -> list[PullCheck]:
    """Return every check run, and the newest status of each app and name.

    Results on the test merge outrank those of the same app and name on the head.
    """

    def source(check: PullCheck) -> tuple[str, str | None, str]:
        return check.kind, check.app, check.name.casefold()

    outranked = {source(each) for each in checks if each.on_test_merge}
    ranked = [
        each
        for each in sorted(checks, key=lambda each: each.id)
        if each.on_test_merge or source(each) not in outranked
    ]
    statuses = {source(each): each for each in ranked if each.kind == "status"}
    return [*(each for each in ranked if each.kind == "run"), *statuses.values()]


def _required_result(
    requirements: list[RequiredCheck], checks: list[PullCheck], *, complete: bool
) -> GateResult:
    """Return the result of a required check. `complete` says that every list was readable."""
    name, app_ids = requirements[0].name, {each.app_id for each in requirements}
    # Where a rule names an app, another app's pass does not count, but its failure does.
    results = [
        _check_result(each)
        for each in checks
        if app_ids & {None, each.app_id} or _gate_status(each)[0] not in ("pass", "skipped")
    ]
    for requirement in requirements:
        if not any(requirement.app_id in (None, each.app_id) for each in checks):
            results.append(_missing_result(requirement, checks, complete=complete))
    return replace(_worst(results), name=name)


def _missing_result(
    requirement: RequiredCheck, others: list[PullCheck], *, complete: bool
) -> GateResult:
    """Return the result of a required check that the right app has not reported."""
    if not complete:
        return _gate(
            requirement.name, "unreadable", "It is required, and some checks cannot be read."
        )
    if not others:
        return _gate(requirement.name, "missing", "It is required, and has not reported.")
    wanted = f"It must come from the app with id {requirement.app_id}"
    if unidentified := [each.app for each in others if each.app and each.app_id is None]:
        return _gate(
            requirement.name, "unreadable", f"{wanted}, and GitHub hides {unidentified[0]}'s id."
        )
    poster = others[0].app or "a user's token"
    return _gate(requirement.name, "missing", f"{wanted}. The result from {poster} does not count.")


def _gate_status(check: PullCheck) -> tuple[GateStatus, str]:
    """Return the gate status and reason for a check's state on GitHub."""
    unknown = f'GitHub calls it "{check.state[:50]}", which deck does not know.'
    return _STATUS_BY_STATE.get(check.state, ("unreadable", unknown))


def _check_result(check: PullCheck) -> GateResult:
    text = "\n\n".join(filter(None, (check.summary, check.url)))
    return replace(
        _gate(check.name, *_gate_status(check)),
        seconds=check.seconds,
        evidence=digest([check.kind, check.id, check.state]),
        log=ContentRef(text=text) if text else None,
    )


def _worst(results: Iterable[GateResult]) -> GateResult:
    """Return the worst result, with an evidence digest that covers all of them."""
    ordered = sorted(results, key=lambda each: _WORST_FIRST.index(each.status))
    worst = ordered[0]
    if len(ordered) == 1:
        return worst
    statuses = ", ".join(each.status for each in ordered[:10])
    reason = f"{worst.reason or ''} The worst check with this name counts: {statuses}.".strip()
    evidence = digest(sorted(each.evidence or "" for each in ordered))
    differ = worst.status != ordered[-1].status
    return replace(worst, reason=reason if differ else worst.reason, evidence=evidence)


def _gate(name: str, status: GateStatus, reason: str) -> GateResult:
    return GateResult(name, status, reason=reason or None, source="forge")


@dataclass(frozen=True)
class PullFacts:
    """Everything that was read from GitHub to assess one pull request."""

    repository: RepositoryInfo
    viewer: str | None  # None for an app's token
    pull: PullRequest
    rules: BranchRules
    checks: PullChecks
    reviews: tuple[PullReview, ...] = ()  # oldest first
    queued: QueueEntry | None = None
    read_at: float = 0
    # These two are read only if a rule asks for them, and GitHub calls it blocked.
    unresolved: int | None = None  # review threads
    all_signed: bool | None = None  # whether GitHub has verified every commit's signature


@dataclass(frozen=True)
class PullVerdict:
    """A pull request's gate results, its allowed merge methods, and GitHub's blockers."""

    gates: tuple[GateResult, ...]
    optional_skips: tuple[GateResult, ...]
    methods: tuple[Method, ...]
    blockers: tuple[Blocker, ...]  # the merge verdict adds those for `gates` and `conflict`
    conflict: str | None = None


def check_pull(
    facts: PullFacts, *, needs_a_check: bool = True, behind: bool = False
) -> PullVerdict:
    """Return a pull request's checks, its merge methods, and what GitHub's rules have against it.

    The viewer's own approving review counts as given, since the button posts it. `needs_a_check`
    is false where a policy has gates of its own, or allows none. `behind` says that the head lacks
    the target's tip, which another merge state can hide.
    """
    folded, pull = fold_checks(facts.checks, facts.rules.required), facts.pull
    methods = allowed_methods(facts.repository, facts.rules, pull)
    if ended := tuple(_state_blockers(facts)):
        return PullVerdict(folded.gates, folded.optional_skips, methods, ended)
    conflict = None
    if pull.mergeable is False or pull.merge_state == "dirty":
        conflict = f"GitHub finds that it conflicts with {pull.target}."
    blockers = (
        *_pull_blockers(pull),
        *(() if conflict else _merge_state_blockers(facts, behind)),
        *_rule_blockers(facts, methods),
        *_review_blockers(facts),
    )
    if not (blockers or conflict or any(check_blockers(folded.gates, needs_a_check=needs_a_check))):
        blockers = tuple(_hidden_rule_blockers(facts))
    return PullVerdict(folded.gates, folded.optional_skips, methods, blockers, conflict)


def safety_blockers(pull: PullRequest) -> Iterator[Blocker]:
    """Yield each reason that a review or a merge could land something that was not read."""
    if not pull.head:
        yield Blocker("head_unreadable", "GitHub did not report its head commit. Try again.")
    if pull.stacked:
        message = "It is in a stack, and merging it would merge every pull request beneath it."
        yield Blocker("pull_stacked", f"{message} Take it out of the stack.")
    if pull.auto_merge:
        message = "Auto-merge is armed, so an approving review could merge a later push."
        yield Blocker("auto_merge_armed", f"{message} Disable auto-merge on it.")


def _state_blockers(facts: PullFacts) -> Iterator[Blocker]:
    """Yield a blocker if the pull request is no longer open, or is already queued."""
    pull = facts.pull
    if pull.state == "merged":
        yield Blocker("already_merged", f"It is already merged into {pull.target}.")
    elif pull.state == "closed":
        yield Blocker("pull_closed", "The pull request is closed. Reopen it to merge it.")
    elif pull.state != "open":
        yield _unknown_state_blocker(pull.state)
    elif facts.queued:
        yield Blocker("pull_queued", "It is in the merge queue. Wait for the queue's result.")


def _pull_blockers(pull: PullRequest) -> Iterator[Blocker]:
    if pull.draft or pull.merge_state == "draft":
        yield Blocker("pull_draft", "It is a draft. Mark it ready first.")
    yield from safety_blockers(pull)
    if pull.head_repo is None:
        advice = f"Push {pull.ref} to a branch, and open a new pull request."
        yield Blocker("fork_deleted", f"The fork that it came from is deleted. {advice}")


def _merge_state_blockers(facts: PullFacts, behind: bool) -> Iterator[Blocker]:
    pull, rules = facts.pull, facts.rules
    if pull.mergeable is None or pull.merge_state == "unknown":
        message = "GitHub has not yet worked out whether it can be merged. Try again in a moment."
        yield Blocker("mergeable_unknown", message)
    elif pull.merge_state not in _KNOWN_MERGE_STATES:
        yield _unknown_state_blocker(pull.merge_state)
    elif not rules.queue and (pull.merge_state == "behind" or (behind and rules.strict)):
        yield Blocker("pull_behind", f"It must be up to date with {pull.target}.")


def _rule_blockers(facts: PullFacts, methods: tuple[Method, ...]) -> Iterator[Blocker]:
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
    if facts.pull.merge_state == "blocked":
        yield from _known_causes(facts)


def _known_causes(facts: PullFacts) -> Iterator[Blocker]:
    """Yield the causes of GitHub's `blocked` state that deck can read."""
    target = facts.pull.target
    if facts.unresolved and CONVERSATIONS in facts.rules.unjudged:
        message = f"It has {count(facts.unresolved, 'unresolved conversation')}."
        yield Blocker("conversation_unresolved", f"{message} A rule of {target} allows none.")
    if LOCKED in facts.rules.unjudged:
        yield Blocker("pull_blocked", f"{target} is locked. Unlock it in its branch protection.")
    for rules in facts.rules.rulesets:
        if facts.rules.queue and rules.stops_queueing:
            message = f'"{rules.name}" restricts updates, and the merge queue uses no bypass.'
            yield Blocker("queue_restricted", f"{message} Remove that rule, or the queue.")
        elif rules.restricts_merging and rules.admitted is False:
            message = f'"{rules.name}" keeps {facts.viewer or "this token"} from merging.'
            advice = "Ask an administrator to let you merge."
            yield Blocker("merge_restricted", f"{message} {advice}", last_signer_only=True)


def _latest_reviews(facts: PullFacts) -> dict[str, PullReview]:
    """Return each reviewer's latest deciding review, leaving out those who cannot write."""
    decisive = (each for each in facts.reviews if each.state in DECIDING_REVIEW_STATES)
    return {each.author: each for each in decisive if each.by_writer is not False}


def _approvers(facts: PullFacts) -> set[str]:
    """Return the writers who have approved the current head."""
    return {
        author
        for author, review in _latest_reviews(facts).items()
        if review.state == "APPROVED" and review.by_writer and review.commit == facts.pull.head
    }


def _pending_approvers(facts: PullFacts) -> set[str]:
    """Return who would add an approving review by merging. GitHub takes none from the author."""
    return {facts.viewer or "this token"} - {facts.pull.author} - _approvers(facts)


def _objections(facts: PullFacts) -> dict[str, PullReview]:
    """Return each reviewer's request for changes, unless they have since withdrawn it."""
    latest = _latest_reviews(facts)
    found = {login: each for login, each in latest.items() if each.state == "CHANGES_REQUESTED"}
    # A reviewer who shares the author's login can only comment.
    own = (each for each in facts.reviews if each.author == facts.viewer == facts.pull.author)
    return found | {each.author: each for each in own if kind_of(each.body) == "send_back"}


def _last_post(facts: PullFacts, *kinds: str) -> PullReview | None:
    """Return the latest post of one of these kinds, from the author or from a writer."""
    trusted = (each for each in facts.reviews if each.by_writer or each.author == facts.pull.author)
    posts = (each for each in trusted if kind_of(each.body) in kinds)
    return max(posts, key=lambda each: each.order, default=None)


def last_request(facts: PullFacts) -> PullReview | None:
    """Return the post with which the agent last asked for another review of the same head."""
    return _last_post(facts, "request")


def is_withdrawn(facts: PullFacts) -> bool:
    """Return whether the agent withdrew its request for this head, and has not asked again."""
    post = _last_post(facts, *REQUEST_KINDS)
    if post is None or post.commit != facts.pull.head:
        return False
    section = parse_sections(post.body)[0]
    # Reopening the pull request undoes a withdrawal that closed it.
    return section.kind == "withdrawal" and not section.fields.get("closed")


def lifted_objections(facts: PullFacts) -> list[str]:
    """Return who asked for changes to this head before the agent asked again."""
    asked = last_request(facts)
    return [
        login
        for login, review in _objections(facts).items()
        if review.commit == facts.pull.head and asked and review.order < asked.order
    ]


def open_objections(facts: PullFacts) -> list[str]:
    """Return who has asked for changes to this head, unless the agent has asked again since."""
    lifted = lifted_objections(facts)
    return [
        login
        for login, review in _objections(facts).items()
        if review.commit == facts.pull.head and login not in lifted
    ]


def _review_blockers(facts: PullFacts) -> Iterator[Blocker]:
    if is_withdrawn(facts):
        yield Blocker("pull_withdrawn", "The agent withdrew its request for this commit.")
    # Merging replaces the viewer's own objection with an approval, but nobody else's.
    still_open = open_objections(facts)
    objectors = [each for each in _objections(facts) if each != facts.viewer or each in still_open]
    message = f"{listed(objectors)} asked for changes."
    if objectors == [facts.viewer]:
        yield Blocker("changes_requested", message, case="own")
    elif objectors:
        yield Blocker("changes_requested", f"{message} They must review it again.")
    if (missing := facts.rules.approvals - len(_approvers(facts) | _pending_approvers(facts))) > 0:
        message = f"It needs {count(missing, 'more approving review')} of {facts.pull.head[:7]}."
        yield Blocker("reviews_missing", f"{message} Ask another reviewer.", last_signer_only=True)


def _rules_met(facts: PullFacts) -> set[str]:
    """Return the names of the unjudged rules that this pull request is known to meet."""
    author = facts.pull.author.casefold()
    met = {
        CONVERSATIONS: facts.unresolved == 0,
        SIGNATURES: facts.all_signed,
        COPILOT_APPROVAL: not author.startswith("copilot"),
    }
    return {name for name, is_met in met.items() if is_met}


def _hidden_rule_blockers(facts: PullFacts) -> Iterator[Blocker]:
    """Block on GitHub's `blocked` state, which gives no reason, unless the cause is harmless.

    A harmless cause can hide another. That matters where GitHub would let the viewer skip the rule.
    """
    if facts.pull.merge_state != "blocked":
        return
    rulesets, own = facts.rules.rulesets, _latest_reviews(facts).get(facts.viewer or "")
    met = _rules_met(facts)
    unjudged = [name for name in facts.rules.unjudged if name not in met]
    bypassed = [each for each in rulesets if each.can_bypass is not False]
    skippable = [name for name in unjudged if any(name in each.unjudged for each in bypassed)]
    objected = own is not None and own.state == "CHANGES_REQUESTED"
    lacks_review = bool(_pending_approvers(facts)) and bool(
        facts.rules.approvals or CODE_OWNERS in unjudged or objected
    )
    if lacks_review:
        skippable = [name for name in skippable if name not in REVIEW_RULES]
    # A restriction on who merges shows as `blocked` even to those whom it admits.
    restricted = any(each.restricts_merging and each.admitted for each in rulesets)
    if (lacks_review or restricted) and not skippable:
        return
    if lacks_review or restricted:
        names = [f'"{each.name}"' for each in bypassed if {*each.unjudged} & {*skippable}]
        message = (
            f"GitHub may let this merge skip what deck cannot check: {listed(skippable)}. "
            f"Take {facts.viewer or 'this token'} off the bypass list of {listed(names)}"
        )
        otherwise = "." if restricted else ", or approve it on GitHub first."
        yield Blocker("pull_blocked", message + otherwise)
        return
    advice = f"Check: {listed(unjudged)}." if unjudged else "Its page on GitHub names the rule."
    if refusing := next((each.name for each in rulesets if each.push_refused), None):
        message = f'GitHub says that a rule blocks it, and "{refusing}" may keep you from merging.'
        yield Blocker("merge_restricted", f"{message} {advice}", last_signer_only=True)
    else:
        yield Blocker("pull_blocked", f"GitHub says that a rule blocks it. {advice}")


def _unknown_state_blocker(state: str) -> Blocker:
    message = f'GitHub calls it "{state[:50]}", which deck does not know.'
    return Blocker("pull_state_unknown", f"{message} Look at it on GitHub, and upgrade deck.")
