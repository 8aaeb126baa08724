"""Reads a pull request's statuses and check runs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from deck.core.github.records import Check, Checks, Pull
from deck.core.github.rules import Required
from deck.github import parse
from deck.github.replies import GitHubError
from deck.github.scope import Scope, segment
from deck.github.shapes import number, text

_TOKEN_ADVICE = "A fine-grained token cannot read them: use a classic token, or an app's."


def read_checks(scope: Scope, pull: Pull, required: Sequence[Required]) -> Checks:
    found: list[Check] = []
    unreadable = []
    pinned = {each.name.casefold() for each in required if each.app_id is not None}
    readers = {"statuses": partial(_statuses, pinned=pinned), "check runs": partial(_runs)}
    # Until GitHub says that it is mergeable, the test merge may be that of an earlier head.
    commits = [pull.head, pull.test_merge if pull.mergeable else None]
    for name, read in readers.items():
        try:
            for commit in filter(None, commits):
                on_merge = commit != pull.head
                listed = scope.unless_forbidden(("forbidden", name), partial(read, scope, commit))
                found += (replace(each, on_test_merge=on_merge) for each in listed)
        except GitHubError as cause:
            if cause.stops_everything:
                raise
            advice = f" {_TOKEN_ADVICE}" if cause.status == 403 and name == "check runs" else ""
            unreadable.append((name, cause.diagnostic.advice + advice))
    return Checks(tuple(found), tuple(unreadable))


def _statuses(scope: Scope, commit: str, pinned: set[str]) -> list[Check]:
    # The combined status would be shorter, but does not say who posted each one.
    found = map(parse.status, scope.pages(scope.path("commits", commit, "statuses")))
    return [
        replace(each, app_id=_app_id(scope, each.app))
        if each.app and each.name.casefold() in pinned
        else each
        for each in found
    ]


def _app_id(scope: Scope, slug: str) -> int | None:
    def read() -> int | None:
        try:
            return number(scope.get(f"/apps/{segment(slug)}"), "id")
        except GitHubError as cause:
            if not cause.is_refusal:
                raise
            return None

    return scope.remembered(("app", slug), read)


def _runs(scope: Scope, commit: str) -> list[Check]:
    path = f"{scope.path('commits', commit, 'check-runs')}?filter=latest"
    runs = [parse.check_run(each) for each in scope.pages(path, "check_runs")]
    suites = defaultdict(set)
    for run in runs:
        suites[run.app, run.name].add(run.workflow)
    if all(len(each) == 1 for each in suites.values()):
        return runs
    workflows = _workflows(scope, commit)
    return [replace(run, workflow=workflows.get(run.workflow, run.workflow)) for run in runs]


def _workflows(scope: Scope, commit: str) -> dict[str, str]:
    """Tells a second run of one workflow from two workflows that share a job's name."""
    path = f"{scope.path('actions', 'runs')}?head_sha={commit}&exclude_pull_requests=true"
    try:
        runs = scope.pages(path, "workflow_runs")
    except GitHubError as cause:
        if cause.stops_everything:
            raise
        return {}  # Then every suite counts, and the worst decides.
    return {
        f"suite {number(run, 'check_suite_id')}": (
            f"workflow {workflow} on {text(run, 'event')} of {text(run, 'head_branch')}"
        )
        for run in runs
        if (workflow := number(run, "workflow_id"))
    }
