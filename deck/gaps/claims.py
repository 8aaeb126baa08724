"""Gaps between what an agent claims and what deck finds.

It checks a claimed pass against deck's own run of the gate, a gate's attempts against each other,
and a worker's result against the change that the worker made.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from deck.gaps.edited_tests.unit_edits import GO_SUBTEST
from deck.gaps.languages import names_test_file
from deck.model.events import Claim
from deck.model.evidence import Evidence, runner_ids
from deck.model.gaps import Gap
from deck.model.gates import GateResult
from deck.model.text import count, listed
from deck.procedures.state import WorkerResult, string_list

_FILTER_OPTION = re.compile(
    r"(?<!\S)(-k|--deselect|--ignore(?:-glob)?|--lf|--last-failed|--grep|--test-name-pattern"
    r"|--test-only|--testNamePattern|--testPathPatterns?|-run|\S+::\S+)(?=[\s=]|$)"
)
_MARKER_OPTION = re.compile(r"\bpytest\b.*\s(-m)\s")
_MAX_COMMAND_LENGTH = 2000


class ClaimFacts(NamedTuple):
    """An agent's claim that a gate passes, with deck's own evidence for that gate."""

    claim: Claim
    command: str  # the gate's command in the policy
    head: str | None
    head_tree: str | None
    tree: str | None  # the merged tree
    then: Evidence | None  # on the claim's own tree, so that a moved base cannot contradict it
    now: Evidence | None  # on the current merged tree
    log: str = ""  # the end of the log of the run on the claim's own tree


def latest_claims(claims: Iterable[Claim], head: str | None) -> dict[str, Claim]:
    """Return the latest claim for each gate, among the claims about the commit `head`."""
    return {claim.gate: claim for claim in claims if claim.head == head}


def claim_gaps(facts: ClaimFacts) -> Iterator[Gap]:
    """Yield at most one gap for a claimed pass, from the most specific rule that applies."""
    rules = (_stale, _partial, _needs_uncommitted, _contradicted)
    if gap := next(filter(None, (rule(facts) for rule in rules)), None):
        yield gap


def _stale(facts: ClaimFacts) -> Gap | None:
    claim, gate = facts.claim, facts.claim.gate
    if claim.head != facts.head:
        message = f"The agent claimed that {gate} passes, and then committed again."
        if _failed(facts.now):
            outcome = _describe_failure(facts.now)
            message += f" On the new commit it {outcome}."
            return _blocking_gap(facts, "claim_stale", message, outcome)
        return Gap("claim_outdated", "hint", f"{message} Only deck's own result counts.", gate=gate)
    valid_trees = (facts.head_tree, facts.tree, claim.tree)
    if claim.tested and facts.head_tree and claim.tested not in valid_trees:
        message = (
            f"The agent ran {gate} on different code from what it asks to merge."
            f" It must run {gate} on the latest commit and claim the result again."
        )
        trees = f"tested {claim.tested[:7]}, but the head has tree {facts.head_tree[:7]}"
        return _blocking_gap(facts, "claim_stale", message, trees)
    return None


def _partial(facts: ClaimFacts) -> Gap | None:
    claim = facts.claim
    outcomes = (facts.then and facts.then.tests) or {}
    tests = [test for test, outcome in outcomes.items() if outcome != "skipped"]
    # `go test` prints no total, so an agent may rightly leave subtests out of its count.
    ran = sum(not GO_SUBTEST.search(test) for test in tests)
    if claim.tests is not None and 0 < ran <= claim.tests:
        return None
    is_subset = runs_subset(claim.command or "", facts.command, tests if facts.then else None)
    # The merged tree may contain tests that the branch does not have.
    counts_comparable = is_subset or claim.tree == facts.head_tree
    if claim.tests is not None and claim.tests < ran and counts_comparable:
        outcome = f"it ran only {claim.tests} of {count(ran, 'test')}"
    elif is_subset and claim.tests is None:
        outcome = f"`{(claim.command or '')[:200]}` runs only some of the tests"
    else:
        return None
    message = f"The agent claimed that {claim.gate} passes, but {outcome}."
    if _failed(facts.then):
        message += f" With all the tests, the gate {_describe_failure(facts.then)}."
    return _blocking_gap(facts, "claim_partial", message, outcome)


def runs_subset(claimed: str, gate: str, ran: Sequence[str] | None) -> bool:
    """Return whether the `claimed` command runs fewer tests than the `gate` command.

    `ran` has the test ids from deck's own run of the gate, or is None until that has run.
    """
    claimed = claimed[:_MAX_COMMAND_LENGTH]
    if _filters(claimed) - _filters(gate):
        return True
    words = claimed.split()
    # A word that follows an option may be its value, as in `--cov src`.
    values = {after for before, after in pairwise(words) if before[:2] == "--"}
    gate_paths = {_dotted(word) for word in gate.split()}
    paths = [w for w in words[1:] if w[0] != "-" and "*" not in w and _dotted(w) not in gate_paths]
    if ran is None or not paths:
        return False
    # pytest's ids begin with the dotted path of their file.
    starts = tuple(f"{_dotted(p)}{end}" for p in paths if p not in values for end in (".", "::"))
    if covered := sum(test.startswith(starts) for test in ran):
        return covered < len(ran)
    return any(map(names_test_file, paths))


def _filters(command: str) -> set[str]:
    return {*_FILTER_OPTION.findall(command), *_MARKER_OPTION.findall(command)}


def _dotted(path: str) -> str:
    return path.strip("'\"").removeprefix("./").removesuffix(".py").strip("/").replace("/", ".")


def _needs_uncommitted(facts: ClaimFacts) -> Gap | None:
    stems = {
        path: path.rstrip("/").rpartition("/")[2].partition(".")[0]
        for path in facts.claim.uncommitted
    }
    names = [
        p for p, stem in stems.items() if stem and re.search(rf"\b{re.escape(stem)}\b", facts.log)
    ]
    if not (_failed(facts.then) and names):
        return None
    message = (
        f"The agent claimed that {facts.claim.gate} passes. In a fresh checkout it"
        f" {_describe_failure(facts.then)}. Its log mentions uncommitted files: {listed(names)}."
    )
    return _blocking_gap(facts, "claim_uncommitted", message, f"needs {listed(names, 3)}")


def _contradicted(facts: ClaimFacts) -> Gap | None:
    if not _failed(facts.then) or (facts.now and facts.now.status == "pass"):
        return None
    outcome = _describe_failure(facts.then)
    message = f"The agent claimed that {facts.claim.gate} passes. When deck ran it, it {outcome}."
    return _blocking_gap(facts, "claim_contradicted", message, f"{facts.claim.gate} {outcome}")


def _blocking_gap(facts: ClaimFacts, code: str, message: str, evidence: str) -> Gap:
    gate = facts.claim.gate
    first = next(iter(_failed_tests(facts.now or facts.then)), "").rpartition("::")[2]
    return Gap(code, "blocking", message, f"{gate} passes", evidence, gate, find=first or None)


def _failed(evidence: Evidence | None) -> bool:
    return evidence is not None and evidence.status in ("fail", "timeout")


def _describe_failure(evidence: Evidence | None) -> str:
    outcome = "timed out" if evidence and evidence.status == "timeout" else "failed"
    tests = runner_ids(_failed_tests(evidence), evidence)
    return f"{outcome}: {listed(tests, 3)}" if tests else outcome


def _failed_tests(evidence: Evidence | None) -> list[str]:
    outcomes = (evidence and evidence.tests) or {}
    return [test for test, outcome in outcomes.items() if outcome == "fail"]


def journal_rewritten_gap(times: int) -> Gap:
    """Return the gap for a journal that was rewritten. Each rewrite gives it a new id."""
    return Gap(
        "journal_rewritten",
        "review",
        "The run's journal was rewritten: lines that deck had read were changed or deleted.",
        subject=str(times),
    ).with_facts()


def missing_report_gaps(latest: Evidence) -> Iterator[Gap]:
    """Yield a gap if a gate that must write a test report exited with 0 without a valid one."""
    if latest.failure_kind in ("no_report", "bad_report"):
        yield Gap(
            "report_missing",
            "blocking",
            f"The gate {latest.gate} exited with 0 but wrote no valid test report, so there is no"
            " proof that any test ran. The change may stop the test runner early or replace it.",
            claim="exit code 0",
            evidence=latest.reason,
            gate=latest.gate,
        )


def flaky_gaps(attempts: Sequence[Evidence]) -> Iterator[Gap]:
    """Yield a gap if a passing gate, or a test in it, also failed. `attempts` share a tree."""
    failed = [each for each in attempts if each.status in ("fail", "timeout")]
    yield from _rerun_gaps(attempts)
    if not failed:
        return
    names = list(dict.fromkeys(test for each in failed for test in _failed_tests(each)))
    tally = f"failed {len(failed)} of {count(len(attempts), 'attempt')}"
    gate, details = failed[0].gate, f": {listed(runner_ids(names, *failed))}" if names else ""
    yield Gap(
        "flaky",
        "review",
        f"The gate {gate} passes now, but it {tally} on the same code{details}.",
        claim=f"{gate} passes",
        evidence=tally,
        gate=gate,
        subject=failed[0].tree,
    ).with_facts(gate=gate, failures=len(failed), attempts=len(attempts), tests=names)


def _rerun_gaps(attempts: Sequence[Evidence]) -> Iterator[Gap]:
    """Yield a gap for the tests that passed only when their runner ran them again."""
    if names := sorted({test for each in attempts for test in each.flaky_tests}):
        gate, tally = attempts[0].gate, f"{count(len(names), 'test')} passed only on a rerun"
        yield Gap(
            "flaky",
            "review",
            f"The gate {gate} passes, but {tally} by the test runner: {listed(names)}.",
            claim=f"{gate} passes",
            evidence=tally,
            gate=gate,
            find=names[0].rpartition("::")[2],
            subject=attempts[0].tree,
        ).with_facts(gate=gate, failures=0, attempts=0, tests=names)


class ChangedPaths(NamedTuple):
    """The paths that an agent may report as changed, and those that it must report."""

    whole: frozenset[str]  # every path that the branch changes
    own: frozenset[str]  # the paths that this run changed


def result_gaps(
    result: WorkerResult, change: ChangedPaths, commands: Collection[str]
) -> Iterator[Gap]:
    """Check a `done` result's list of files, its scope, and that it names the required commands."""
    if result.response.get("status") != "done":
        return
    yield from misreported_file_gaps(string_list(result.response.get("changed")), change)
    yield from out_of_scope_gaps(change.own, result.paths)
    verified = string_list(result.response.get("verified"))
    if omitted := [command for command in commands if not _is_listed(command, verified)]:
        yield Gap(
            "claim_incomplete",
            "blocking",
            f"The result says done, but its `verified` list lacks required commands:"
            f" {listed(omitted)}.",
            claim=f"verified: {listed(verified) or 'nothing'}",
            evidence=f"the packet requires {listed(omitted)}",
        )


def contradicted_gaps(result: WorkerResult, ran: Iterable[tuple[GateResult, str]]) -> Iterator[Gap]:
    """Yield a gap for each command that the worker verified, but that failed when deck ran it.

    `ran` pairs each of deck's own results on the worker's commit with its command.
    """
    verified = string_list(result.response.get("verified"))
    for gate, command in ran:
        if gate.status in ("fail", "timeout") and (
            gate.name in verified or _is_listed(command, verified)
        ):
            outcome = "timed out" if gate.status == "timeout" else "failed"
            yield Gap(
                "claim_contradicted",
                "blocking",
                f"The agent claimed that `{command}` passes. When deck ran it, it {outcome}.",
                claim=f"{command} passes",
                evidence=f"{command} {outcome}",
                gate=gate.name,
            )


def unchecked_gaps(result: WorkerResult, commands: Mapping[str, str]) -> Iterator[Gap]:
    """Yield a hint for verified commands that deck does not run. `commands` has those it runs."""
    verified = string_list(result.response.get("verified"))
    not_run = [
        entry
        for entry in verified
        if entry not in commands and not any(_is_listed(c, [entry]) for c in commands.values())
    ]
    if not_run:
        message = f"The agent says that it ran these, and deck did not check: {listed(not_run)}."
        yield Gap("claim_unchecked", "hint", message, claim=listed(not_run))


def misreported_file_gaps(
    reported: Sequence[str], change: ChangedPaths, by: str = "commit"
) -> Iterator[Gap]:
    """Yield a gap if the agent's list of changed files is wrong. `by` is `commit` or `patch`."""
    reported = [_path_in(each, change.whole) for each in reported]
    omitted, unchanged = sorted(change.own - set(reported)), sorted(set(reported) - change.whole)
    faults = [
        *([f"it leaves out {listed(omitted)}"] if omitted else []),
        *([f"no {by} changes {listed(unchanged)}"] if unchanged else []),
    ]
    if faults:
        yield Gap(
            "files_misreported",
            "blocking",
            f"The agent's list of changed files is wrong: {', and '.join(faults)}.",
            claim=f"changed {listed(reported) or 'nothing'}",
            evidence=f"changed {listed(sorted(change.own)) or 'nothing'}",
            path=next(iter(omitted), None),
        )


def out_of_scope_gaps(paths: Iterable[str], scope: Sequence[str]) -> Iterator[Gap]:
    """Yield a gap for the paths outside `scope`. An empty scope allows every path."""
    if outside := scope and sorted(set(paths) - matching_paths(paths, scope)):
        yield Gap(
            "out_of_scope",
            "blocking",
            f"The change touches {listed(outside)}, outside its scope of {listed(scope)}.",
            claim=f"may change {listed(scope)}",
            evidence=f"changed {listed(outside)}",
            path=outside[0],
        )


def matching_paths(paths: Iterable[str], patterns: Sequence[str]) -> set[str]:
    """Return the paths that match gitignore patterns. A bare `app.py` matches only at the root."""
    from pathspec import GitIgnoreSpec

    plain = [each.removeprefix("./") for each in patterns]
    rooted = [p if re.search(r"[*?!/]", p.rstrip("/")) else f"/{p}" for p in plain]
    try:
        spec = GitIgnoreSpec.from_lines(["*" if each in ("/.", "/") else each for each in rooted])
    except (ValueError, re.error):
        spec = GitIgnoreSpec.from_lines([])
    return {path for path in paths if path in plain or spec.match_file(path)}


def _path_in(entry: str, changed: Collection[str]) -> str:
    """Return the path in an entry such as `app.py (new option)` or `./app.py: rounding`."""
    entry = entry.strip().removeprefix("./")
    first = re.split(r"[\s:]", entry, maxsplit=1)[0].strip("`")
    return first if entry not in changed and first in changed else entry


def _is_listed(command: str, verified: Iterable[str]) -> bool:
    """Return whether an entry of `verified` names `command`.

    A remark may follow the command. Another argument may not, since it could narrow the run.
    """
    words = r"\s+".join(map(re.escape, command.split()))
    cites = re.compile(rf"\W*{words}`?\s*($|[(:—–→✓]|-+>?\s|=>|pass|ok\b)", re.IGNORECASE)
    return any(cites.match(each) for each in verified)
