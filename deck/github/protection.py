"""Reads a branch's classic protection and its rulesets. A refusal never means that it is open."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from deck.core.github.records import METHODS, Repository
from deck.core.github.rules import CLASSIC, BranchRules, Required, Ruleset
from deck.core.merging import Method
from deck.github.replies import GitHubError
from deck.github.scope import Scope
from deck.github.shapes import at, commit, flag, items, number, text

CLASSIC_QUERY = """
query Classic($owner: String!, $name: String!, $branch: String!, $ref: String!) {
  repository(owner: $owner, name: $name) {
    ref(qualifiedName: $ref) {
      refUpdateRule {
        viewerCanPush requiredApprovingReviewCount requiresLinearHistory
        requiresCodeOwnerReviews requiresConversationResolution requiresSignatures
      }
    }
    mergeQueue(branch: $branch) { configuration { mergeMethod } }
    pullRequests(baseRefName: $branch, states: OPEN, first: 1) { nodes { viewerCanMergeAsAdmin } }
  }
}"""
_BYPASS = {"always": True, "pull_requests_only": True, "exempt": True, "never": False}
_LINEAR: tuple[Method, ...] = ("squash", "rebase")
_NOT_ABOUT_MERGING = ("creation", "deletion", "non_fast_forward", "copilot_code_review")
_REVIEW_DEMANDS = {
    "require_code_owner_review": "code owners",
    "require_last_push_approval": "approval of the last push",
    "required_review_thread_resolution": "unresolved conversations",
    "required_reviewers": "required reviewers",
}


def read_rules(scope: Scope, repository: Repository, branch: str) -> BranchRules:
    summary = scope.get(scope.path("branches", branch))
    rulesets, unreadable, plan_has_none = [], [], False
    try:
        rulesets += _rulesets(scope, branch)
    except GitHubError as cause:
        if not cause.is_refusal:
            raise
        plan_has_none = "upgrade to github" in cause.diagnostic.message.lower()
        unreadable += [] if plan_has_none else [cause.diagnostic.advice]
    protected = bool(flag(summary, "protected"))
    # `protected` is also true under a ruleset alone.
    if protected and flag(summary, "protection", "enabled") is not False:
        classic, problem = _classic(scope, repository, branch, at(summary, "protection"))
        rulesets.append(classic)
        unreadable += filter(None, [problem])
    return BranchRules(
        branch=branch,
        tip=commit(summary, "commit", "sha"),
        protected=protected or bool(rulesets),
        rulesets=tuple(rulesets),
        unreadable=tuple(unreadable),
        plan_has_none=plan_has_none,
    )


def _rulesets(scope: Scope, branch: str) -> list[Ruleset]:
    grouped = defaultdict(list)
    for rule in scope.pages(scope.path("rules", "branches", branch)):
        grouped[number(rule, "ruleset_id")].append(rule)
    found = []
    for ruleset_id, rules in grouped.items():
        about = _about(scope, ruleset_id) if ruleset_id else None
        bypass = _BYPASS.get(text(about, "current_user_can_bypass"))
        ruleset = Ruleset(text(about, "name") or f"ruleset {ruleset_id}", bypass, admitted=bypass)
        for rule in rules:
            ruleset = _with_rule(ruleset, text(rule, "type"), at(rule, "parameters"))
        found.append(ruleset)
    return found


def _about(scope: Scope, ruleset_id: int) -> Any:
    try:
        return scope.get(f"{scope.path('rulesets', ruleset_id)}?includes_parents=true")
    except GitHubError as cause:
        if not cause.is_refusal:
            raise
        return None


def _with_rule(ruleset: Ruleset, kind: str, given: Any) -> Ruleset:
    match kind:
        case "update":
            return replace(ruleset, restricts_merging=True)
        case "required_status_checks":
            required = _required(items(given, kind), "integration_id")
            strict = bool(flag(given, "strict_required_status_checks_policy"))
            return replace(ruleset, required=(*ruleset.required, *required), strict=strict)
        case "required_linear_history":
            return replace(ruleset, methods=tuple(m for m in ruleset.methods if m in _LINEAR))
        case "merge_queue":
            return replace(ruleset, queue=_queue_method(text(given, "merge_method")))
        case "pull_request":
            allowed = items(given, "allowed_merge_methods") or METHODS
            demands = (words for key, words in _REVIEW_DEMANDS.items() if at(given, key))
            return replace(
                ruleset,
                approvals=number(given, "required_approving_review_count") or 0,
                dismisses_stale=bool(flag(given, "dismiss_stale_reviews_on_push")),
                methods=tuple(each for each in ruleset.methods if each in allowed),
                unjudged=(*ruleset.unjudged, *demands),
            )
    if kind in _NOT_ABOUT_MERGING:
        return ruleset
    return replace(ruleset, unjudged=(*ruleset.unjudged, kind.replace("_", " ")))


def _classic(
    scope: Scope, repository: Repository, branch: str, summary: Any
) -> tuple[Ruleset, str | None]:
    """An administrator can read the whole rule. GraphQL tells anyone else most of it."""
    whole = seen = problem = None
    try:
        whole = scope.get(scope.path("branches", branch, "protection"))
    except GitHubError as cause:
        if not cause.is_refusal:
            raise
    try:
        seen = scope.query(CLASSIC_QUERY, branch=branch, ref=f"refs/heads/{branch}")
    except GitHubError as cause:
        if not cause.is_refusal:
            raise
        problem = None if whole else cause.diagnostic.advice
    rule, reviews = at(seen, "ref", "refUpdateRule"), at(whole, "required_pull_request_reviews")

    def demands(rest: str, graphql: str) -> bool:
        return bool(flag(whole, rest, "enabled") or flag(reviews, rest) or flag(rule, graphql))

    unjudged = {
        "code owners": demands("require_code_owner_reviews", "requiresCodeOwnerReviews"),
        "approval of the last push": demands("require_last_push_approval", ""),
        "unresolved conversations": demands(
            "required_conversation_resolution", "requiresConversationResolution"
        ),
        "required signatures": demands("required_signatures", "requiresSignatures"),
        "locked branch": demands("lock_branch", ""),
    }
    checks = at(whole, "required_status_checks") or at(summary, "required_status_checks")
    as_admin = [
        flag(each, "viewerCanMergeAsAdmin") for each in items(seen, "pullRequests", "nodes")
    ]
    exempt = repository.is_admin and not flag(whole, "enforce_admins", "enabled")
    admitted = True if repository.is_admin or any(as_admin) else flag(rule, "viewerCanPush")
    queue = at(seen, "mergeQueue")
    return Ruleset(
        name=CLASSIC,
        can_bypass=any(as_admin) or exempt,
        restricts_merging=bool(at(whole, "restrictions")) if whole else admitted is False or None,
        admitted=admitted,
        required=() if text(checks, "enforcement_level") == "off" else _classic_checks(checks),
        strict=bool(flag(checks, "strict")) if whole else None,
        approvals=number(reviews, "required_approving_review_count")
        or number(rule, "requiredApprovingReviewCount")
        or 0,
        dismisses_stale=bool(flag(reviews, "dismiss_stale_reviews")) if whole else None,
        methods=_LINEAR if demands("required_linear_history", "requiresLinearHistory") else METHODS,
        queue=_queue_method(text(queue, "configuration", "mergeMethod")) if queue else None,
        unjudged=tuple(name for name, demanded in unjudged.items() if demanded),
    ), problem


def _classic_checks(checks: Any) -> tuple[Required, ...]:
    listed = _required(items(checks, "checks"), "app_id")
    names = {each.name for each in listed}
    older = (text(each) for each in items(checks, "contexts"))
    return (*listed, *(Required(name) for name in older if name not in names))


def _required(entries: list[Any], app_key: str) -> tuple[Required, ...]:
    # An id of -1 means any app.
    return tuple(
        Required(text(each, "context") or "(no name)", max(number(each, app_key) or 0, 0) or None)
        for each in entries
    )


def _queue_method(word: str) -> Method:
    return next((each for each in METHODS if each == word.lower()), "merge")
