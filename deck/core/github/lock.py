"""How strong the lock is on GitHub. No token scope keeps a pusher from merging: only a rule can."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from deck.core.board import LockLevel
from deck.core.diagnostics import Diagnostic
from deck.core.github.records import Repository
from deck.core.github.rules import BranchRules
from deck.core.text import listed

_ADMIN_ROLE = 5
_ADD_RULESET = "Add a ruleset that lets only reviewers update the branch."
_OWN_IDENTITY = "Give agents an account or an app of their own, with no more than write access."


@dataclass(frozen=True)
class Access:
    """A branch, as read with one identity's token."""

    login: str | None  # None for an app's token
    repository: Repository
    rules: BranchRules


def lock_level(reviewer: Access, agent: Access | None) -> tuple[LockLevel, tuple[Diagnostic, ...]]:
    """The level, why it is not `restricted`, and what else would help.

    GitHub tells only the caller what it may bypass, so `restricted` needs the agents' own view.
    """
    place = f"{reviewer.repository.name.address}:{reviewer.rules.branch}"
    reason = _weakness(place, reviewer, agent)
    advice = tuple(_advice(place, reviewer.rules))
    if reason is None:
        return "restricted", advice
    return "unknown" if reason.code == "lock_unchecked" else "advisory", (reason, *advice)


def keep_out_ruleset(branches: Sequence[str], reviewer_ids: Sequence[int] = ()) -> dict[str, Any]:
    """The body of `POST repos/OWNER/REPO/rulesets`. With no ids it admits the administrators.

    It holds one rule, so that those who bypass it skip nothing else.
    """
    actors = [("User", each) for each in reviewer_ids] or [("RepositoryRole", _ADMIN_ROLE)]
    include = [f"refs/heads/{branch}" for branch in branches]
    return {
        "name": "Only reviewers merge",
        "target": "branch",
        "enforcement": "active",
        "conditions": {"ref_name": {"include": include, "exclude": []}},
        "rules": [{"type": "update", "parameters": {"update_allows_fetch_and_merge": False}}],
        "bypass_actors": [
            {"actor_type": kind, "actor_id": number, "bypass_mode": "pull_request"}
            for kind, number in actors
        ],
    }


def _weakness(place: str, reviewer: Access, agent: Access | None) -> Diagnostic | None:
    def weak(code: str, message: str, suggestion: str) -> Diagnostic:
        return Diagnostic(code, place, message, suggestion, "warning")

    def unchecked(whether: str, suggestion: str) -> Diagnostic:
        message = f"deck could not check whether {whether}."
        return Diagnostic("lock_unchecked", place, message, suggestion, "info")

    if agent and agent.login and agent.login == reviewer.login:
        message = f"Agents act as {agent.login}, as you do, so no rule can tell you apart."
        return weak("agent_shares_login", message, _OWN_IDENTITY)
    if agent and agent.repository.is_admin:
        message = "Agents are administrators, so they can change or skip any rule."
        return weak("agent_is_admin", message, _OWN_IDENTITY)
    # The role that GitHub reports to an app says nothing of what the app may do.
    if agent and agent.login and agent.repository.can_push is False:
        return None
    rules = (agent or reviewer).rules
    if rules.plan_has_none:
        message = "A private repository on GitHub's free plan cannot protect a branch."
        return weak("plan_has_no_rules", message, "Upgrade the plan, or make it public.")
    fences = [each for each in rules.rulesets if each.restricts_merging is not False]
    if agent and any(each.restricts_merging and each.admitted is False for each in fences):
        return None
    if rules.unreadable:
        return unchecked("a rule keeps agents from merging", rules.unreadable[0])
    if not fences:
        message = "No rule says who may merge, so anyone who can push a branch can."
        return weak("anyone_can_merge", message, _ADD_RULESET)
    names = listed([f'"{each.name}"' for each in fences])
    if agent and all(each.admitted for each in fences):
        message = f"{names} lets the agents' identity merge."
        return weak("agent_can_bypass", message, _ADD_RULESET)
    return unchecked(f"{names} keeps agents out", "GitHub tells that only to the agents' token.")


def _advice(place: str, rules: BranchRules) -> Iterator[Diagnostic]:
    def note(code: str, message: str, suggestion: str) -> Diagnostic:
        return Diagnostic(code, place, message, suggestion, "info")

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
