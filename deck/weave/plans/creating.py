"""Creates a plan. The same branches at the same commits give the same bytes."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from deck.git.commits import commits_beyond
from deck.git.remote import HEADS
from deck.lock.document import MAX_BYTES
from deck.model.diagnostics import DeckError, Diagnostic, error
from deck.model.merge import Candidate
from deck.model.plan import SCHEMA_VERSION, Plan
from deck.storage import files
from deck.weave.plans import items
from deck.weave.plans.commits import (
    PULLS,
    ItemCommit,
    fetch_items,
    forge_remote,
    item_ancestries,
    target_tip,
)
from deck.weave.plans.files import PLAN, find_scope_file, resolve_in_workspace
from deck.weave.plans.items import PlanCandidates, PlanDraft, PlanRefs, draft_items
from deck.weave.plans.pulls import PullQuery, pull_requests
from deck.weave.plans.reading import parse_plan, plan_warnings
from deck.weave.plans.scope import PlanScope, parse_scope
from deck.workspace.agent_workspace import AgentWorkspace


@dataclass(frozen=True)
class PlanOptions:
    """What to make a plan from.

    If no source is given, scope.yml may choose GitHub. Otherwise every local branch is used.
    """

    branches: Sequence[str] = ()
    from_requests: bool = False
    from_github: bool | None = None  # a filter in `pulls` implies it
    pulls: PullQuery = field(default_factory=PullQuery)
    required_gates: Sequence[str] | None = None  # default: the policy's gates
    max_workers: int = 2
    target: str | None = None


class CreatedPlan(NamedTuple):
    """A new plan, with the branches that were left out of it and any warnings."""

    plan: Plan
    source: str  # branches, requests or github
    left_out: dict[str, str]  # the reason, by name
    warnings: list[Diagnostic]


def create_plan(
    workspace: AgentWorkspace,
    options: PlanOptions,
    open_requests: Callable[[AgentWorkspace], Iterable[Candidate]],
) -> CreatedPlan:
    """Create a plan from branches, requests or pull requests. Raises DeckError.

    It writes to the mirror only. The caller saves the plan.
    """
    scope = _read_scope(workspace.dirs.root)
    source = _choose_source(options, scope)
    workspace.refresh(force=True)
    snapshot, project = workspace.forge(), workspace.project
    forge = forge_remote(project)
    forge_refs = forge.list_refs(also=(PULLS,))
    # Where the workspace is its own forge, HEAD is whatever an agent has checked out.
    default_target = (
        snapshot.root if snapshot else forge_refs.default_branch if forge != project.local else None
    )
    target = options.target or scope.target or scope.defaults.base or default_target or "main"
    target = target.removeprefix(HEADS)
    base = target_tip(project.mirror, forge, forge_refs, target, "target")
    protected = snapshot.policy.protected if snapshot else ()
    refs = PlanRefs(workspace, forge, forge_refs, project.read_branches(), target, base, protected)
    if source == "github":
        candidates = pull_requests(refs, _query_with_scope(options.pulls, scope))
    elif source == "requests":
        candidates = items.requested_branches(refs, open_requests(workspace))
    elif options.branches:
        candidates = items.named_branches(refs, options.branches)
    else:
        candidates = items.all_branches(refs)
    draft = _draft_plan(refs, candidates)
    gates = list(snapshot.policy.gates) if snapshot else []
    plan = _build_plan(refs, candidates, draft, options, gates)
    warnings = [*candidates.warnings, *(warning for _, warning in plan_warnings(plan, PLAN, gates))]
    for name, word in draft.unknown:
        message = f'"{name}" says that it depends on "{word[:200]}", which deck cannot find.'
        advice = "If it has not landed yet, correct the name."
        warnings.append(Diagnostic("dependency_not_found", PLAN, message, advice, "warning"))
    return CreatedPlan(plan, source, {**candidates.left_out, **draft.left_out}, warnings)


def _read_scope(root: Path) -> PlanScope:
    if (path := find_scope_file(root)) is None:
        return PlanScope()
    return parse_scope(
        files.read(root, *resolve_in_workspace(root, path, path), limit=MAX_BYTES) or b"", path
    )


def _choose_source(options: PlanOptions, scope: PlanScope) -> str:
    """Return the source of the plan's items. Raises DeckError if the options name two."""
    filtered = options.pulls != PullQuery()
    asked = {
        "branches": bool(options.branches),
        "requests": options.from_requests,
        "github": options.from_github or filtered,
    }
    chosen = [source for source, is_asked in asked.items() if is_asked]
    if len(chosen) > 1 or (filtered and options.from_github is False):
        message = "A plan can have only one source: branches, requests or GitHub."
        advice = "Choose one. A pull request filter implies GitHub."
        raise error("two_sources", "", message, advice)
    by_scope = scope.chooses_github and options.from_github is None
    return chosen[0] if chosen else "github" if by_scope else "branches"


def _query_with_scope(given: PullQuery, scope: PlanScope) -> PullQuery:
    """Fill in a pull request query from scope.yml, where the caller gave no value."""
    return replace(
        given,
        queries=given.queries or [each.query for each in scope.sources],
        labels=given.labels or scope.selectors.include_labels,
        without_labels=scope.selectors.exclude_labels,
    )


def _draft_plan(refs: PlanRefs, candidates: PlanCandidates) -> PlanDraft:
    """Fetch the candidates' commits, and work out the plan's items and their dependencies."""
    project, by_name = refs.workspace.project, candidates.by_name
    wanted = {
        name: ItemCommit(each.ref, each.commit, candidates.on_forge)
        for name, each in by_name.items()
    }
    unreadable = fetch_items(project, refs.forge, wanted)
    candidates.left_out.update(unreadable)
    approved = refs.approved
    readable = {name: candidate for name, candidate in by_name.items() if name not in unreadable}
    heads = {
        name: candidate.commit
        for name, candidate in readable.items()
        if candidate.commit not in approved
    }
    commits = commits_beyond(project.mirror.git, refs.base, heads.values())
    excluded = {name: head for name, head in candidates.excluded.items() if head not in approved}
    return draft_items(
        readable,
        item_ancestries(commits, refs.base, excluded | heads),
        candidates.resolve_dependency,
    )


def _build_plan(
    refs: PlanRefs,
    candidates: PlanCandidates,
    draft: PlanDraft,
    options: PlanOptions,
    gates: list[str],
) -> Plan:
    """Build and validate the plan, with each item pinned to its commit."""
    forge, required = refs.forge, options.required_gates
    pins = [
        {"item": item.name, "ref": candidate.ref, "commit": candidate.commit}
        for item in draft.items
        for candidate in [candidates.by_name[item.name]]
    ]
    value = {
        "schemaVersion": SCHEMA_VERSION,
        "target": refs.target,
        "items": [item.model_dump(by_alias=True) for item in draft.items],
        "policy": {
            "requiredGates": list(dict.fromkeys(gates if required is None else required)),
            "maxWorkers": options.max_workers,
        },
        "gitInputs": {
            "repository": forge.path.as_uri() if forge.path else forge.address,
            "acquisition": "fetch" if candidates.on_forge else "local-only",
            "target": {"ref": HEADS + refs.target, "commit": refs.base},
            "sources": pins,
        },
    }
    try:
        return parse_plan(json.dumps(value).encode(), "")
    except DeckError as cause:  # The fault is in an argument, and there is no file yet.
        raise DeckError(*(replace(each, line=None) for each in cause.diagnostics)) from None
