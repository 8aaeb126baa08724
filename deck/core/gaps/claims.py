"""Gaps between what an agent said and what deck has checked."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from deck.core.evidence import Evidence
from deck.core.gaps.choosing import chooses
from deck.core.journal import Claim
from deck.core.merging import Gap
from deck.core.text import count, listed


@dataclass(frozen=True)
class Checked:
    """A claim of a pass, beside what deck knows."""

    claim: Claim
    command: str  # the gate's
    head: str | None
    head_tree: str | None
    tree: str | None  # the merged one
    then: Evidence | None  # on the tree that the claim was made on: a moved base falsifies nothing
    now: Evidence | None
    log: str = ""  # the end of `then`'s


def standing_claims(claims: Iterable[Claim], asked: str | None) -> dict[str, Claim]:
    """By gate. A later claim supersedes an earlier one, and asking for a new commit voids them."""
    return {claim.gate: claim for claim in claims if claim.head == asked}


def claim_gaps(checked: Checked) -> Iterator[Gap]:
    """At most one, the most telling."""
    rules = (_tested_something_else, _partial, _needs_uncommitted, _contradicted)
    if gap := next(filter(None, (rule(checked) for rule in rules)), None):
        yield gap


def rewritten_journal(times: int) -> Gap:
    return Gap(
        "journal_rewritten",
        "review",
        "The run's journal was rewritten: lines that this deck had read are changed or gone.",
        subject=str(times),
    )


def _tested_something_else(it: Checked) -> Gap | None:
    claim, gate = it.claim, it.claim.gate
    if claim.head != it.head:
        said = f"The agent claimed that {gate} passes, and then committed again."
        if _failed(it.now):
            return _gap(it, "claim_stale", f"{said} Now it {_failure(it.now)}.", _failure(it.now))
        return Gap("claim_outdated", "hint", f"{said} Only deck's own result counts.", gate=gate)
    if claim.tested and it.head_tree and claim.tested not in (it.head_tree, it.tree, claim.tree):
        message = f"The agent ran {gate} on another tree than the one that it asks to merge."
        trees = f"tested {claim.tested[:7]}, but the head holds {it.head_tree[:7]}"
        return _gap(it, "claim_stale", f"{message} Run it again, and claim again.", trees)
    return None


def _partial(it: Checked) -> Gap | None:
    claim = it.claim
    outcomes = (it.then and it.then.tests) or {}
    tests = [test for test, outcome in outcomes.items() if outcome != "skipped"]
    ran = len(tests)
    if claim.tests is not None and 0 < ran <= claim.tests:
        return None
    chosen = chooses(claim.command or "", it.command, tests if it.then else None)
    # The merged tree may hold tests that the branch does not have.
    if claim.tests is not None and claim.tests < ran and (chosen or claim.tree == it.head_tree):
        found = f"it ran {count(claim.tests, 'test')} of {ran}"
    elif chosen and claim.tests is None:
        found = f"`{(claim.command or '')[:200]}` chooses among the tests"
    else:
        return None
    message = f"The agent claimed that {claim.gate} passes, but {found}."
    failure = f" In full, it {_failure(it.then)}." if _failed(it.then) else ""
    return _gap(it, "claim_partial", message + failure, found)


def _needs_uncommitted(it: Checked) -> Gap | None:
    stems = {
        path: path.rstrip("/").rpartition("/")[2].partition(".")[0] for path in it.claim.uncommitted
    }
    named = [
        p for p, stem in stems.items() if stem and re.search(rf"\b{re.escape(stem)}\b", it.log)
    ]
    if not (_failed(it.then) and named):
        return None
    message = (
        f"The agent claimed that {it.claim.gate} passes. In a fresh checkout it"
        f" {_failure(it.then)}, and its log names what was not committed: {listed(named)}."
    )
    return _gap(it, "claim_uncommitted", message, f"needs {listed(named, 3)}")


def _contradicted(it: Checked) -> Gap | None:
    if not _failed(it.then) or (it.now and it.now.status == "pass"):
        return None
    found = _failure(it.then)
    message = f"The agent claimed that {it.claim.gate} passes. When deck ran it, it {found}."
    return _gap(it, "claim_contradicted", message, f"{it.claim.gate} {found}")


def _gap(it: Checked, code: str, message: str, evidence: str) -> Gap:
    gate = it.claim.gate
    first = next(iter(_failed_tests(it.now or it.then)), "").rpartition("::")[2]
    return Gap(code, "blocking", message, f"{gate} passes", evidence, gate, find=first or None)


def _failed(evidence: Evidence | None) -> bool:
    return evidence is not None and evidence.status in ("fail", "timeout")


def _failure(evidence: Evidence | None) -> str:
    found = "timed out" if evidence and evidence.status == "timeout" else "failed"
    tests = _failed_tests(evidence)
    return f"{found}: {listed(tests, 3)}" if tests else found


def _failed_tests(evidence: Evidence | None) -> list[str]:
    return [test for test, how in ((evidence and evidence.tests) or {}).items() if how == "fail"]
