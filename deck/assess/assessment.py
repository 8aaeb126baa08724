"""Judges one request from the mirror: its candidate, gates, gaps and blockers."""

import contextlib
import re
from dataclasses import replace
from functools import lru_cache

from deck.assess.anchors import policy_at
from deck.assess.notes import Seen
from deck.assess.project import ForgeState, Project
from deck.assess.verdicts import Entry
from deck.core.blockers import MergeFacts, merge_blockers
from deck.core.changes import FileChange
from deck.core.describe import STOPPED_STATES
from deck.core.diagnostics import DeckError, Diagnostic
from deck.core.digests import digest
from deck.core.gaps.claims import contradicted, current_claims, rewritten_journal
from deck.core.gates import GateResult
from deck.core.journal import Request
from deck.core.merging import Assessment, Blocker, Candidate, Gap
from deck.core.policy import Policy
from deck.core.standing import Standing
from deck.git.diff import list_changes
from deck.git.mirror import Mirror
from deck.git.remote import Listing
from deck.lock.rules import POLICY_PATH
from deck.store.journal import RunDir
from deck.verify.findings import read_findings
from deck.verify.keys import own_key


def run_trailer(run_id: str) -> str:
    """How an approval names a run. An agent names the folder, so an odd name is not copied."""
    return run_id if re.fullmatch(r"[0-9A-Z]{26}", run_id) else digest(run_id)[:32]


def assess(
    project: Project,
    forge: ForgeState,
    branches: Listing,
    run_dir: RunDir,
    seen: Seen,
    request: Request,
) -> Assessment:
    if landed := landing(project.mirror, forge, branches, run_dir.run_id, seen, request):
        return _as_merged(project.mirror, forge, run_dir, seen, request, landed)
    problem = None
    try:
        candidate = project.candidate(forge, branches, request)
    except DeckError as cause:
        base, problem = forge.listing.tip(request.target), cause.diagnostic
        candidate = Candidate(request.target, request.branch, base, None, None)
    changes = _changes(project.mirror, candidate.base, candidate.tree)
    gates, gaps = _weigh(forge.policy, run_dir, seen, candidate)
    sent_back = seen.sent_back
    facts = MergeFacts(
        candidate=candidate,
        policy=forge.policy,
        gates=gates,
        gaps=gaps,
        alarms=forge.alarms,
        changes_something=bool(changes),
        closed=seen.run.state in STOPPED_STATES,
        sent_back=sent_back if sent_back and sent_back.head == candidate.head else None,
        forge_problem=forge.problem,
        policy_problem=forge.policy_problem,
        candidate_problem=problem,
        new_policy_problem=_new_policy_problem(project.mirror, forge, candidate),
    )
    blockers = merge_blockers(facts)
    return Assessment(forge.address, candidate, forge.policy_commit, gates, gaps, blockers, changes)


def _weigh(
    policy: Policy, run_dir: RunDir, seen: Seen, candidate: Candidate
) -> tuple[tuple[GateResult, ...], tuple[Gap, ...]]:
    claims = current_claims(seen.claims, candidate.head)
    claimed_trees = (claim.tree for claim in claims.values())
    trees = [tree for tree in {candidate.tree, *claimed_trees} if tree and tree.isalnum()]
    standing = Standing(policy, read_findings(run_dir, trees), own_key())
    gates = tuple(
        replace(
            standing.result(name, candidate.tree),
            claimed=claims[name].status if name in claims else None,
        )
        for name in policy.gates
    )
    gaps = list(contradicted(claims, gates, standing))
    if seen.rewrites:
        gaps.append(rewritten_journal(seen.rewrites))
    return gates, tuple(replace(gap, acknowledged=gap.id in seen.acknowledged) for gap in gaps)


def landing(
    mirror: Mirror, forge: ForgeState, branches: Listing, run_id: str, seen: Seen, request: Request
) -> Entry | None:
    """The approval that names this run, or that brought its head in along with another branch."""
    if named := forge.audit.by_run.get(run_trailer(run_id)):
        return named
    head, tip = request.head, forge.listing.tip(request.target)
    if not (head and tip and head.isalnum()) or branches.tip(request.branch) not in (head, None):
        return None
    for entry in reversed(forge.audit.entries):
        if entry.branch != request.target or not (entry.approved and entry.base and entry.head):
            continue
        # A commit's time is in whole seconds.
        if (entry.at or 0) < int(seen.run.created_at or 0):
            return None
        if entry.head == head:
            return entry
        if mirror.is_ancestor(head, tip) and not mirror.is_ancestor(head, entry.base):
            return entry if mirror.is_ancestor(head, entry.commit) else None
    return None


def _as_merged(
    mirror: Mirror, forge: ForgeState, run_dir: RunDir, seen: Seen, request: Request, entry: Entry
) -> Assessment:
    """What landed, under the policy of that day."""
    tree = mirror.tree_of(entry.commit)
    candidate = Candidate(entry.branch, request.branch, entry.base, entry.head, tree)
    policy = forge.policy
    with contextlib.suppress(DeckError):
        policy = policy_at(mirror, entry.policy or forge.policy_commit, forge.root)
    gates, gaps = _weigh(policy, run_dir, seen, candidate)
    message = f"It is already merged into {entry.branch}, as {entry.commit[:7]}."
    return Assessment(
        forge=forge.address,
        candidate=candidate,
        policy_commit=entry.policy,
        gates=gates,
        gaps=gaps,
        blockers=(Blocker("already_merged", message),),
        changes=_changes(mirror, entry.base, tree),
        merged_as=entry.commit,
        merged_by=entry.reviewer,
    )


@lru_cache(maxsize=256)
def _changes(mirror: Mirror, base: str | None, tree: str | None) -> tuple[FileChange, ...]:
    return list_changes(mirror.git, base, tree) if base and tree else ()


def _new_policy_problem(
    mirror: Mirror, forge: ForgeState, candidate: Candidate
) -> Diagnostic | None:
    if candidate.tree is None or candidate.target != forge.root:
        return None
    try:
        left = policy_at(mirror, candidate.tree, candidate.branch)
    except DeckError as cause:
        return cause.diagnostic
    if left.root == forge.root:
        return None
    message = f"{forge.root} is the root branch, and must stay first under `protected`."
    return Diagnostic("root_changed", f"{candidate.branch}:{POLICY_PATH}", message)
