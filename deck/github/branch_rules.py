"""A GitHub branch's protection rules, and the lock level that they provide.

No token scope allows pushing but forbids merging, so only a rule can keep agents from merging.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from deck.github.records import METHODS, RepositoryInfo
from deck.model.diagnostics import Diagnostic
from deck.model.forge import LockLevel, Method
from deck.model.merge import PullRequest
from deck.model.text import listed

CLASSIC = "branch protection"
# Names in `Ruleset.unjudged`. deck settles these four for each pull request, if it can.
CONVERSATIONS, SIGNATURES = "unresolved conversations", "required signatures"
LOCKED, COPILOT_APPROVAL = "locked branch", "an extra approval for Copilot"
# An approving review can meet these.
CODE_OWNERS, LAST_PUSH, REQUIRED_REVIEWERS = REVIEW_RULES = (
    "code owners",
    "approval of the last push",
    "required reviewers",
)

_ADD_RULESET = "Add a ruleset that lets only reviewers update the branch."
REVIEW_BEFORE_QUEUE = (
    "Require an approving review of the last push, so that agents cannot queue their own."
)
OWN_IDENTITY = "Give agents an account or an app of their own, with no more than write access."


@dataclass(frozen=True)
class RequiredCheck:
    """A status or check run that must pass before a merge."""

    name: str
    app_id: int | None = None  # If None, any writer can report it.


@dataclass(frozen=True)
class PushList:
    """Whom classic protection lets push and merge. Only an administrator can read it."""

    users: frozenset[str]
    has_teams: bool
    has_apps: bool

    def leaves_out(self, login: str | None) -> bool:
        """Return whether a login, or an app for None, is certainly not on the list."""
        return not (self.has_teams or login in self.users) if login else not self.has_apps


@dataclass(frozen=True)
class Ruleset:
    """One ruleset's rules for the branch, or its classic protection, as one identity sees it."""

    name: str
    can_bypass: bool | None = None  # when merging a pull request
    restricts_merging: bool | None = False  # to those who can bypass it, or are on its list
    admitted: bool | None = None  # whether this identity may merge despite that restriction
    required: tuple[RequiredCheck, ...] = ()
    strict: bool | None = False  # a head must contain the base's tip
    approvals: int = 0
    dismisses_stale: bool | None = False
    methods: tuple[Method, ...] = METHODS
    queue: Method | None = None  # the merge queue's method
    unjudged: tuple[str, ...] = ()  # rules that cannot be checked from the checks and reviews
    unknown: tuple[str, ...] = ()  # those of them that deck has never heard of
    bypass_mode: str = ""  # this identity's, in GitHub's words
    stops_replacing: bool = False  # by deleting the branch, and pushing another of its name
    push_refused: bool = False  # perhaps only because a pull request is required
    push_list: PushList | None = None
    updated_at: float | None = None

    @property
    def stops_queueing(self) -> bool:
        """Whether it refuses this identity's entry to a merge queue, which uses no bypass."""
        is_restricted = self.name != CLASSIC and bool(self.restricts_merging)
        return is_restricted and self.bypass_mode != "exempt"


@dataclass(frozen=True)
class BranchRules:
    """All the rulesets and classic protection that apply to one branch."""

    branch: str
    tip: str | None = None  # when the rules were read
    protected: bool = False
    rulesets: tuple[Ruleset, ...] = ()
    unreadable: tuple[str, ...] = ()  # why there may be more rules than these
    plan_has_none: bool = False  # a private repository on the free plan

    @property
    def required(self) -> tuple[RequiredCheck, ...]:
        return tuple(dict.fromkeys(each for rules in self.rulesets for each in rules.required))

    @property
    def approvals(self) -> int:
        return max((each.approvals for each in self.rulesets), default=0)

    @property
    def strict(self) -> bool:
        return any(each.strict for each in self.rulesets)

    @property
    def unjudged(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for each in self.rulesets for name in each.unjudged))

    @property
    def queue(self) -> Method | None:
        return next((each.queue for each in self.rulesets if each.queue), None)


def allowed_methods(
    repository: RepositoryInfo, rules: BranchRules, pull: PullRequest | None = None
) -> tuple[Method, ...]:
    """Return the merge methods that are known to be allowed. A merge queue allows only its own."""
    if rules.queue:
        return (rules.queue,)
    return tuple(
        method
        for method in repository.methods
        if all(method in each.methods for each in rules.rulesets)
        and not (method == "rebase" and pull and pull.rebaseable is False)
    )


@dataclass(frozen=True)
class BranchAccess:
    """A repository and a branch's rules, as read with one identity's token."""

    login: str | None  # None for an app's token
    repository: RepositoryInfo
    rules: BranchRules


def lock_level(
    reviewer: BranchAccess, agent: BranchAccess | None
) -> tuple[LockLevel, tuple[Diagnostic, ...]]:
    """Return the lock level, with the reason if it is not `restricted`, and further advice.

    GitHub tells only the caller what it may bypass, so `restricted` needs the agents' own view.
    """
    location = f"{reviewer.repository.name.address}:{reviewer.rules.branch}"
    reason = _weakness(location, reviewer, agent)
    advice = tuple(_advice(location, reviewer.rules))
    if reason is None:
        return "restricted", advice
    return "unknown" if reason.code == "lock_unchecked" else "advisory", (reason, *advice)


def _weakness(
    location: str, reviewer: BranchAccess, agent: BranchAccess | None
) -> Diagnostic | None:
    """Return why agents may be able to merge, or None if they cannot."""

    def weak(code: str, message: str, suggestion: str) -> Diagnostic:
        return Diagnostic(code, location, message, suggestion, "warning")

    def unchecked(whether: str, suggestion: str) -> Diagnostic:
        message = f"deck could not check whether {whether}."
        return Diagnostic("lock_unchecked", location, message, suggestion, "info")

    if agent and agent.login and agent.login == reviewer.login:
        message = f"Agents act as {agent.login}, as you do, so no rule can tell you apart."
        return weak("agent_shares_login", message, OWN_IDENTITY)
    if agent and agent.repository.is_admin:
        message = "Agents are administrators, so they can change or skip any rule."
        return weak("agent_is_admin", message, OWN_IDENTITY)
    # For an app, which has no login, the reported role does not show what it may do.
    if agent and agent.login and agent.repository.can_push is False:
        return None
    rules = (agent or reviewer).rules
    if rules.plan_has_none:
        message = "A private repository on GitHub's free plan cannot protect a branch."
        return weak("plan_has_no_rules", message, "Upgrade the plan, or make it public.")
    rulesets = [_with_push_list(each, reviewer, agent) for each in rules.rulesets]
    restrictions = [each for each in rulesets if each.restricts_merging is not False]
    binding = [each for each in restrictions if each.restricts_merging and each.admitted is False]
    if agent and binding:
        # A field that deck does not know could be an exception to the rule.
        exceptions = [[n for n in each.unknown if n.startswith("update.")] for each in binding]
        if all(exceptions):
            whether = f"the unknown field {exceptions[0][0]} lets agents merge"
            return unchecked(whether, "Look at the ruleset on GitHub, and upgrade deck.")
        # GitHub never deletes the default branch.
        if rules.branch != agent.repository.default_branch and not any(
            each.stops_replacing and each.can_bypass is False for each in rulesets
        ):
            message = "Agents cannot update the branch, but can delete it and push another."
            advice = "Have the ruleset restrict deletions and creations too."
            return weak("branch_replaceable", message, advice)
        return None
    add_rule = REVIEW_BEFORE_QUEUE if rules.queue else _ADD_RULESET
    if rules.unreadable:
        return unchecked("a rule keeps agents from merging", rules.unreadable[0])
    if not restrictions:
        message = "No rule says who may merge, so anyone who can push a branch can."
        return weak("anyone_can_merge", message, add_rule)
    names = listed([f'"{each.name}"' for each in restrictions])
    if agent and all(each.admitted for each in restrictions):
        message = f"{names} lets the agents' identity merge."
        return weak("agent_can_bypass", message, add_rule)
    if agent and any(each.push_refused for each in restrictions):
        why = "GitHub says that they cannot push, which a required pull request would also explain."
        return unchecked(f"{names} keeps agents from merging", f"{why} {add_rule}")
    return unchecked(f"{names} keeps agents out", "GitHub shows that only to the agents' token.")


def _with_push_list(seen: Ruleset, reviewer: BranchAccess, agent: BranchAccess | None) -> Ruleset:
    """Settle the agents' view of classic protection with an administrator's, if there is one."""
    known = next((each for each in reviewer.rules.rulesets if each.name == CLASSIC), None)
    if agent is None or known is None or seen.name != CLASSIC or seen.admitted:
        return seen
    if known.restricts_merging is False:
        return replace(seen, restricts_merging=False)
    if known.push_list is None:
        return seen
    if agent.login in known.push_list.users:
        return replace(seen, restricts_merging=True, admitted=True)
    if known.push_list.leaves_out(agent.login) and not agent.repository.is_maintainer:
        return replace(seen, restricts_merging=True, admitted=False)
    return seen


def _advice(location: str, rules: BranchRules) -> Iterator[Diagnostic]:
    def note(code: str, message: str, suggestion: str) -> Diagnostic:
        return Diagnostic(code, location, message, suggestion, "info")

    if unpinned := [each.name for each in rules.required if each.app_id is None]:
        message = f"Any writer can report {listed(unpinned)} as passed."
        yield note("check_not_pinned", message, "Name the app that must report it, in the rule.")
    if rules.plan_has_none or rules.unreadable:
        return
    if not rules.queue and all(each.strict is False for each in rules.rulesets):
        message = "GitHub merges onto a base that has just moved, which deck can only detect."
        yield note("checks_not_strict", message, "Require branches to be up to date.")
    if all(each.dismisses_stale is False for each in rules.rulesets):
        message = "On GitHub, an approving review outlives a later push or a new base."
        yield note("stale_reviews_kept", message, "Have the rule dismiss stale reviews.")
