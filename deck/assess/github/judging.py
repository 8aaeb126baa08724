"""Judges a request on GitHub: as any other, with GitHub's head, and its checks and rules added."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import unquote

from deck.assess.assessment import as_merged, assess, run_trailer
from deck.assess.github.forge import GitHub
from deck.assess.github.intents import LOST_AFTER, UNSETTLED
from deck.assess.github.joining import join, own_number
from deck.assess.github.matching import MAYBE_NEWER
from deck.assess.github.ranges import changes_rules, own_commits
from deck.assess.github.unruled import POLICY_ADDS
from deck.assess.notes import Seen
from deck.assess.project import ForgeState, Project
from deck.core.diagnostics import DeckError, Diagnostic
from deck.core.gates import GateResult
from deck.core.github.records import Pull
from deck.core.github.rules import BranchRules, Required, Ruleset
from deck.core.github.verdict import PullFacts, judge
from deck.core.journal import Request
from deck.core.merging import Assessment, Blocker, Candidate, PullView
from deck.core.times import age
from deck.git.mirror import Mirror
from deck.git.remote import HEADS, Listing
from deck.lock.rules import POLICY_PATH
from deck.store.journal import RunDir

_TROUBLE = {"github_limited": "rate limit", "github_offline": "offline"}


def assess_pull(
    project: Project,
    forge: ForgeState,
    branches: Listing,
    run_dir: RunDir,
    seen: Seen,
    request: Request,
) -> Assessment:
    """Raises DeckError."""
    github, mirror = forge.github, project.mirror
    assert github
    own, landed = own_number(github, run_dir), forge.landing_of(run_trailer(run_dir.run_id))
    number = own or (github.joins.get(run_dir.run_id) if landed else join(github, seen.run))
    if (row := github.row(number or 0)) is None:
        found = _on_github(assess(project, forge, branches, run_dir, seen, request), forge, mirror)
        lack = _unreadable(github.problem, None) if github.problem else _missing(seen, request)
        return found if found.merged_as else _blocked(found, [lack], [])
    pull, local = row.pull, branches.tip(request.branch)
    view = PullView(pull, joined=own is None)
    if pull.state == "merged":
        return _merged(mirror, forge, run_dir, seen, request, view)
    with contextlib.suppress(DeckError):  # `assess` tells of a head that cannot be read.
        mirror.fetch(
            forge.remote, [pull.head] if pull.head and not forge.problem else [], strict=True
        )
    asked = replace(request, branch=_branch_of(pull), target=pull.target)
    heads = Listing({HEADS + asked.branch: pull.head} if pull.head else {})
    found = _on_github(assess(project, forge, heads, run_dir, seen, asked), forge, mirror)
    if found.merged_as:
        return replace(found, pull=view)
    view = replace(view, notes=tuple(_notes(forge, view, local)))
    first = list(_under_way(github, pull))
    if problem := github.problem or row.problem:
        read_at = row.facts.read_at if row.facts else github.view.read_at
        first.append(_unreadable(problem, read_at))
        view = replace(view, flaw=f"{trouble(problem)}, read {_ago(read_at)}")
    if pull.state == "open" and row.facts:
        found = _judged(replace(found, pull=view), forge, mirror, row.facts)
        return _blocked(found, first, [])
    if pull.state != "open":
        first.append(Blocker("pull_closed", "The pull request is closed. Reopen it to merge it."))
    elif not problem:
        first.append(Blocker("pull_unread", "deck has yet to read its checks. Wait a moment."))
    return _blocked(replace(found, pull=view), first, [])


def trouble(problem: Diagnostic) -> str:
    return _TROUBLE.get(problem.code) or problem.code.removeprefix("github_").replace("_", " ")


def _judged(found: Assessment, forge: ForgeState, mirror: Mirror, facts: PullFacts) -> Assessment:
    assert found.pull
    policy, base, head = forge.policy, found.candidate.base, found.candidate.head
    rules = _with_policy(facts.rules, forge)
    verdict = judge(
        replace(facts, rules=rules),
        needs_a_check=not (policy.gates or policy.allow_no_gates),
        behind=bool(base and head and rules.strict and not mirror.is_ancestor(base, head)),
    )
    methods = [each for each in verdict.methods if each in policy.merge_methods]
    if "rebase" in methods and base and head and _hides_rules(mirror, base, head):
        methods.remove("rebase")
    blockers = list(verdict.blockers)
    if verdict.methods and not methods:
        message = (
            f"GitHub allows {' or '.join(verdict.methods)}, and the policy does not. Allow it "
            "under `mergeMethods`. A change to .deck/ can be rebased only as a single commit."
        )
        blockers.append(Blocker("no_merge_method", message))
    names = {each.check.casefold(): name for name, each in policy.checks.items()}
    checks = [replace(g, name=names.get(g.name.casefold(), g.name)) for g in verdict.gates]
    view = replace(
        found.pull,
        record=facts.pull,
        methods=tuple(methods),
        queue=rules.queue is not None,
        needs_review=rules.approvals > 0,
        apart=tuple(
            replace(g, seconds=None, reason=f"Not required. {g.reason}") for g in verdict.apart
        ),
    )
    return _blocked(replace(found, gates=(*found.gates, *checks), pull=view), [], blockers)


def _with_policy(rules: BranchRules, forge: ForgeState) -> BranchRules:
    if not (checks := forge.policy.checks.values()):
        return rules
    required = tuple(Required(each.check, each.app) for each in checks)
    return replace(rules, rulesets=(*rules.rulesets, Ruleset("the policy", required=required)))


def _hides_rules(mirror: Mirror, base: str, head: str) -> bool:
    return changes_rules(mirror, base, head) and len(own_commits(mirror, base, head)) > 1


def _on_github(found: Assessment, forge: ForgeState, mirror: Mirror) -> Assessment:
    """Drops what a plain forge would say of checks, and of a policy that is not there."""
    tree, void = found.candidate.tree, {"no_gates", "check_unavailable", "no_merge_method"}
    if not forge.has_policy and tree and mirror.read_file(tree, POLICY_PATH) is None:
        void.add("breaks_policy")
    gates = [each for each in found.gates if each.source is None]
    entry = next((e for e in forge.audit.entries if e.commit == found.merged_as), None)
    for name, status in entry.gates if entry else ():
        if (name.startswith("forge/") or name in forge.policy.checks) and status == "pass":
            gates.append(GateResult(unquote(name.removeprefix("forge/")), "pass", source="forge"))
    blockers = tuple(each for each in found.blockers if each.code not in void)
    return replace(found, gates=tuple(gates), blockers=blockers)


def _blocked(found: Assessment, first: list[Blocker], last: list[Blocker]) -> Assessment:
    """Where git and GitHub give the same reason, it is given once."""
    once = ("forge_unreachable", "conflict", "head_unreadable", "pull_queued")
    every = [*first, *found.blockers, *last]
    codes = [each.code for each in every]
    kept = (e for at, e in enumerate(every) if e.code not in once or e.code not in codes[:at])
    return replace(found, blockers=tuple(kept))


def _merged(
    mirror: Mirror, forge: ForgeState, run_dir: RunDir, seen: Seen, request: Request, view: PullView
) -> Assessment:
    pull, audit = view.record, forge.audit
    commit, tip = pull.merged_as or pull.head, forge.listing.tip(pull.target)
    entry = next((e for e in (*audit.entries, *audit.earlier) if e.commit == commit), None)
    if entry and entry.approved:
        found = as_merged(mirror, forge, run_dir, seen, request, entry)
        return replace(_on_github(found, forge, mirror), pull=view)
    audited = entry or tip is None or mirror.is_ancestor(commit, tip)
    flaw = "no approval matches" if audited else "not audited yet"
    why = flaw
    if entry and entry.reason == MAYBE_NEWER:
        flaw, why = "unapproved, upgrade deck", MAYBE_NEWER
    message = f"{pull.merged_by or 'Someone'} merged it into {pull.target} as {commit[:7]}: {why}."
    return Assessment(
        forge=forge.address,
        candidate=Candidate(pull.target, _branch_of(pull), None, pull.head, None),
        blockers=(Blocker("already_merged", message),),
        merged_as=commit,
        pull=replace(view, flaw=flaw, notes=(message,)),
    )


def _branch_of(pull: Pull) -> str:
    owner = (pull.head_repo or pull.author).partition("/")[0]
    return f"{owner}:{pull.branch}" if pull.from_fork else pull.branch


def _notes(forge: ForgeState, view: PullView, local: str | None) -> Iterator[str]:
    pull = view.record
    if view.joined and local != pull.head:
        here = f"is at {local[:7]}" if local else "is gone"
        yield (
            f"The local branch {pull.branch} {here}, and the pull request is at {pull.head[:7]}. "
            "What you read, and what lands, is the pull request."
        )
    if pull.from_fork and forge.policy.gates:
        yield "It comes from a fork, so its code runs only after v."
    if not forge.has_policy:
        yield f"{forge.root} has no policy: GitHub's rules apply, and your key signs. {POLICY_ADDS}"


def _under_way(github: GitHub, pull: Pull) -> Iterator[Blocker]:
    intent = github.intents.all().get(pull.number)
    if intent is None or intent.pull.head != pull.head or pull.state != "open":
        return
    if intent.kind == "queued":
        yield Blocker("pull_queued", "It is in the merge queue. Wait for the queue's result.")
    elif intent.kind in (*UNSETTLED, "merged"):
        message = (
            "Its merge was sent, and the outcome is not known yet. deck keeps reading, and sends "
            f"nothing again. If it is still open {LOST_AFTER // 60} minutes on, you can sign anew."
        )
        yield Blocker("merge_unsettled", message)


def _unreadable(problem: Diagnostic, read_at: float | None) -> Blocker:
    last = f" This is as it was read {_ago(read_at)}." if read_at else ""
    return Blocker("forge_unreachable", f"{problem.advice}{last}")


def _ago(read_at: float | None) -> str:
    since = age(time.time() - (read_at or 0))
    return "moments ago" if since == "now" else f"{since} ago"


def _missing(seen: Seen, request: Request) -> Blocker:
    asked = [event for event in seen.run.events if event.type == "merge_requested"]
    said = asked[-1].text("unpublished") if asked else None
    message = f"{request.branch} has no pull request into {request.target}."
    why = f' The request says: "{said[:500]}"' if said else ""
    return Blocker("pull_missing", f"{message}{why} Ask again with `deck request`.")
