"""Reads a branch's classic protection and rulesets. Unreadable rules never count as no rules."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from deck.github.api.connection import RepoConnection
from deck.github.api.replies import GitHubError, at, commit, flag, items, number, text
from deck.github.branch_rules import (
    CLASSIC,
    CODE_OWNERS,
    CONVERSATIONS,
    COPILOT_APPROVAL,
    LAST_PUSH,
    LOCKED,
    REQUIRED_REVIEWERS,
    SIGNATURES,
    BranchRules,
    PushList,
    RequiredCheck,
    Ruleset,
)
from deck.github.records import METHODS, RepositoryInfo
from deck.model.forge import Method
from deck.model.times import parse_time

CLASSIC_QUERY = """
query Classic($owner: String!, $name: String!, $branch: String!, $ref: String!) {
  repository(owner: $owner, name: $name) {
    ref(qualifiedName: $ref) {
      refUpdateRule {
        viewerCanPush allowsDeletions requiredApprovingReviewCount requiresLinearHistory
        requiresCodeOwnerReviews requiresConversationResolution requiresSignatures
      }
    }
    mergeQueue(branch: $branch) { configuration { mergeMethod } }
    pullRequests(baseRefName: $branch, states: OPEN, first: 1) { nodes { viewerCanMergeAsAdmin } }
  }
}"""
_BYPASS = {"always": True, "pull_requests_only": True, "exempt": True, "never": False}
_LINEAR_METHODS: tuple[Method, ...] = ("squash", "rebase")
_REVIEW_REQUIREMENTS = {
    "require_code_owner_review": CODE_OWNERS,
    "require_last_push_approval": LAST_PUSH,
    "required_review_thread_resolution": CONVERSATIONS,
    "required_reviewers": REQUIRED_REVIEWERS,
    "require_extra_approval_for_unattributed_changes": COPILOT_APPROVAL,
}

# Every rule and field that deck knows. Any other is assumed to restrict merging in some way.
NOT_ABOUT_MERGING = ("creation", "deletion", "non_fast_forward", "copilot_code_review")
LEFT_TO_GITHUB = (
    *("required_signatures", "required_deployments", "workflows", "license_compliance_scanning"),
    *("code_scanning", "code_quality", "code_coverage", "branch_name_pattern", "tag_name_pattern"),
    *("commit_message_pattern", "commit_author_email_pattern", "committer_email_pattern"),
    *("file_path_restriction", "file_extension_restriction"),
    *("max_file_path_length", "max_file_size"),
)
RULE_FIELDS: dict[str, tuple[str, ...]] = {
    "update": ("update_allows_fetch_and_merge",),
    "required_linear_history": (),
    "required_status_checks": (
        *("required_status_checks", "strict_required_status_checks_policy"),
        "do_not_enforce_on_create",
    ),
    "merge_queue": (
        *("merge_method", "grouping_strategy", "check_response_timeout_minutes"),
        *("max_entries_to_build", "max_entries_to_merge"),
        *("min_entries_to_merge", "min_entries_to_merge_wait_minutes"),
    ),
    "pull_request": (
        *_REVIEW_REQUIREMENTS,
        *("allowed_merge_methods", "required_approving_review_count", "dismissal_restriction"),
        *("dismiss_stale_reviews_on_push", "automatic_copilot_code_review_enabled"),
    ),
}
CLASSIC_FIELDS = (
    *("url", "name", "enabled", "protection_url", "enforce_admins", "restrictions", "lock_branch"),
    *("required_status_checks", "required_pull_request_reviews", "required_linear_history"),
    *("required_conversation_resolution", "required_signatures", "block_creations"),
    *("allow_force_pushes", "allow_deletions", "allow_fork_syncing"),
)
CLASSIC_REVIEW_FIELDS = (
    *("url", "dismissal_restrictions", "bypass_pull_request_allowances", "dismiss_stale_reviews"),
    *("require_code_owner_reviews", "require_last_push_approval"),
    "required_approving_review_count",
)


def read_rules(scope: RepoConnection, repository: RepositoryInfo, branch: str) -> BranchRules:
    """Read every rule that applies to a branch, noting those that this token cannot read."""
    summary = scope.get(scope.path("branches", branch))
    rules = read_rulesets(scope, branch)
    rulesets, unreadable = list(rules.rulesets), list(rules.unreadable)
    protected = bool(flag(summary, "protected"))
    # `protected` is also true under a ruleset alone.
    if protected and flag(summary, "protection", "enabled") is not False:
        classic, problem = _read_classic(scope, repository, branch, at(summary, "protection"))
        rulesets.append(classic)
        unreadable += filter(None, [problem])
    return replace(
        rules,
        tip=commit(summary, "commit", "sha"),
        protected=protected or bool(rulesets),
        rulesets=tuple(rulesets),
        unreadable=tuple(unreadable),
    )


def read_rulesets(scope: RepoConnection, branch: str) -> BranchRules:
    """Read only the rulesets for a branch, which need not exist."""
    try:
        return BranchRules(branch, rulesets=tuple(_rulesets(scope, branch)))
    except GitHubError as cause:
        if not cause.is_refusal:
            raise
        if "upgrade to github" in cause.diagnostic.message.lower():
            return BranchRules(branch, plan_has_none=True)
        return BranchRules(branch, unreadable=(cause.diagnostic.advice,))


def _rulesets(scope: RepoConnection, branch: str) -> list[Ruleset]:
    grouped = defaultdict(list)
    for rule in scope.pages(scope.path("rules", "branches", branch)):
        grouped[number(rule, "ruleset_id")].append(rule)
    rulesets = []
    for ruleset_id, rules in grouped.items():
        details = _ruleset_json(scope, ruleset_id) if ruleset_id else None
        mode = text(details, "current_user_can_bypass")
        ruleset = Ruleset(
            name=text(details, "name") or f"ruleset {ruleset_id}",
            can_bypass=_BYPASS.get(mode),
            admitted=_BYPASS.get(mode),
            bypass_mode=mode,
            updated_at=parse_time(at(details, "updated_at")),
        )
        for rule in rules:
            kind, parameters = text(rule, "type"), at(rule, "parameters")
            ruleset = _with_rule(ruleset, kind, parameters)
            ruleset = _with_unknown(ruleset, _unknown_in_rule(kind, parameters))
        rulesets.append(ruleset)
    return rulesets


def _ruleset_json(scope: RepoConnection, ruleset_id: int) -> Any:
    """Return a ruleset's own JSON, or None if GitHub refuses."""
    try:
        return scope.get(f"{scope.path('rulesets', ruleset_id)}?includes_parents=true")
    except GitHubError as cause:
        if not cause.is_refusal:
            raise
        return None


def _unknown_in_rule(kind: str, parameters: Any) -> list[str]:
    """Name a rule, or those of its fields that are turned on, if deck does not know them."""
    if kind not in (*RULE_FIELDS, *NOT_ABOUT_MERGING, *LEFT_TO_GITHUB):
        return [kind[:60] or "(no type)"]
    if kind not in RULE_FIELDS:
        return []
    found = _unknown_fields(kind, parameters, RULE_FIELDS[kind])
    method = text(parameters, "merge_method").lower()
    is_new_method = kind == "merge_queue" and method not in METHODS
    return [*found, f"{kind}.merge_method"] if is_new_method else found


def _unknown_fields(prefix: str, fields: Any, known: Collection[str]) -> list[str]:
    return [
        f"{prefix}.{name[:60]}"
        for name, value in (fields.items() if isinstance(fields, dict) else ())
        if name not in known and value and flag(value, "enabled") is not False
    ]


def _with_unknown(ruleset: Ruleset, names: list[str]) -> Ruleset:
    return replace(
        ruleset, unjudged=(*ruleset.unjudged, *names), unknown=(*ruleset.unknown, *names)
    )


def _with_rule(ruleset: Ruleset, kind: str, parameters: Any) -> Ruleset:
    """Return the ruleset with one of GitHub's rules added."""
    match kind:
        case "update":
            return replace(ruleset, restricts_merging=True)
        case "creation" | "deletion":
            return replace(ruleset, stops_replacing=True)
        case "required_status_checks":
            required = _required(items(parameters, kind), "integration_id")
            strict = bool(flag(parameters, "strict_required_status_checks_policy"))
            return replace(ruleset, required=(*ruleset.required, *required), strict=strict)
        case "required_linear_history":
            return replace(
                ruleset, methods=tuple(m for m in ruleset.methods if m in _LINEAR_METHODS)
            )
        case "merge_queue":
            return replace(ruleset, queue=_queue_method(text(parameters, "merge_method")))
        case "pull_request":
            allowed = items(parameters, "allowed_merge_methods") or METHODS
            approvals = number(parameters, "required_approving_review_count") or 0
            requirements = (
                words
                for key, words in _REVIEW_REQUIREMENTS.items()
                if at(parameters, key) and (approvals or words != COPILOT_APPROVAL)
            )
            return replace(
                ruleset,
                approvals=approvals,
                dismisses_stale=bool(flag(parameters, "dismiss_stale_reviews_on_push")),
                methods=tuple(each for each in ruleset.methods if each in allowed),
                unjudged=(*ruleset.unjudged, *requirements),
            )
    if kind not in LEFT_TO_GITHUB:
        return ruleset
    return replace(ruleset, unjudged=(*ruleset.unjudged, kind.replace("_", " ")))


def _read_classic(
    scope: RepoConnection, repository: RepositoryInfo, branch: str, summary: Any
) -> tuple[Ruleset, str | None]:
    """Read classic protection, and return it with the reason if it is unreadable.

    Only an administrator can read the whole rule over REST. GraphQL shows most of it to others.
    """
    rest_data = graphql_data = problem = None
    try:
        rest_data = scope.get(scope.path("branches", branch, "protection"))
    except GitHubError as cause:
        if not cause.is_refusal:
            raise
    try:
        graphql_data = scope.query(CLASSIC_QUERY, branch=branch, ref=f"refs/heads/{branch}")
    except GitHubError as cause:
        if not cause.is_refusal:
            raise
        problem = None if rest_data else cause.diagnostic.advice
    rule, reviews = (
        at(graphql_data, "ref", "refUpdateRule"),
        at(rest_data, "required_pull_request_reviews"),
    )

    def requires(rest: str, graphql: str) -> bool:
        return bool(flag(rest_data, rest, "enabled") or flag(reviews, rest) or flag(rule, graphql))

    unjudged = {
        CODE_OWNERS: requires("require_code_owner_reviews", "requiresCodeOwnerReviews"),
        LAST_PUSH: requires("require_last_push_approval", ""),
        CONVERSATIONS: requires(
            "required_conversation_resolution", "requiresConversationResolution"
        ),
        SIGNATURES: requires("required_signatures", "requiresSignatures"),
        LOCKED: requires("lock_branch", ""),
    }
    checks = at(rest_data, "required_status_checks") or at(summary, "required_status_checks")
    as_admin = [
        flag(each, "viewerCanMergeAsAdmin") for each in items(graphql_data, "pullRequests", "nodes")
    ]
    exempt = repository.is_admin and not flag(rest_data, "enforce_admins", "enabled")
    can_push = repository.is_admin or any(as_admin) or flag(rule, "viewerCanPush")
    restrictions = at(rest_data, "restrictions")
    may_delete = flag(rest_data, "allow_deletions", "enabled"), flag(rule, "allowsDeletions")
    queue = at(graphql_data, "mergeQueue")
    classic = Ruleset(
        name=CLASSIC,
        can_bypass=any(as_admin) or exempt,
        restricts_merging=bool(restrictions) if rest_data else None,
        admitted=can_push or None,
        push_refused=can_push is False,
        push_list=_push_list(restrictions) if restrictions else None,
        stops_replacing=False in may_delete,
        required=() if text(checks, "enforcement_level") == "off" else _classic_checks(checks),
        strict=bool(flag(checks, "strict")) if rest_data else None,
        approvals=number(reviews, "required_approving_review_count")
        or number(rule, "requiredApprovingReviewCount")
        or 0,
        dismisses_stale=bool(flag(reviews, "dismiss_stale_reviews")) if rest_data else None,
        methods=_LINEAR_METHODS
        if requires("required_linear_history", "requiresLinearHistory")
        else METHODS,
        queue=_queue_method(text(queue, "configuration", "mergeMethod")) if queue else None,
        unjudged=tuple(name for name, required in unjudged.items() if required),
    )
    unknown = [
        *_unknown_fields("protection", rest_data, CLASSIC_FIELDS),
        *_unknown_fields("protection.reviews", reviews, CLASSIC_REVIEW_FIELDS),
    ]
    return _with_unknown(classic, unknown), problem


def _push_list(restrictions: Any) -> PushList:
    users = frozenset(text(each, "login") for each in items(restrictions, "users"))
    return PushList(users, at(restrictions, "teams") != [], at(restrictions, "apps") != [])


def _classic_checks(checks: Any) -> tuple[RequiredCheck, ...]:
    listed = _required(items(checks, "checks"), "app_id")
    names = {each.name for each in listed}
    contexts = (text(each) for each in items(checks, "contexts"))
    return (*listed, *(RequiredCheck(name) for name in contexts if name not in names))


def _required(entries: list[Any], app_key: str) -> tuple[RequiredCheck, ...]:
    # An id of -1 means any app.
    return tuple(
        RequiredCheck(
            text(each, "context") or "(no name)", max(number(each, app_key) or 0, 0) or None
        )
        for each in entries
    )


def _queue_method(word: str) -> Method:
    return next((each for each in METHODS if each == word.lower()), "merge")
