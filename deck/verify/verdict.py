"""Decides what a gate's exit code and report amount to."""

from dataclasses import dataclass, replace

from deck.core.evidence import EvidenceStatus, FailureKind, TestOutcome
from deck.core.junit import parse_report
from deck.core.policy import Gate
from deck.core.tasks.check import Check
from deck.core.text import count
from deck.core.times import duration


@dataclass(frozen=True)
class Verdict:
    status: EvidenceStatus
    failure_kind: FailureKind | None = None
    reason: str | None = None
    exit_code: int | None = None
    tests: dict[str, TestOutcome] | None = None


def judge(gate: Gate, code: int | None, report: bytes | str | None, checkout: str) -> Verdict:
    """`code` is None after a timeout. `report` is its bytes, or why it cannot be read, or None."""
    if code is None:
        return Verdict("timeout", "timeout", f"It was stopped after {duration(gate.timeout)}.")
    tests = None
    if isinstance(report, bytes):
        try:
            tests = parse_report(report, checkout)
        except ValueError as cause:
            report = f"{cause}."
    outcomes = list((tests or {}).values())
    failed = outcomes.count("fail")

    def failure(kind: FailureKind, reason: str) -> Verdict:
        return Verdict("fail", kind, reason, code, tests)

    if code != 0:
        reason = f"{count(failed, 'test')} failed." if failed else f"It exited with {code}."
        return failure("nonzero_exit", reason)
    if failed:
        return failure("failed_tests", f"It exited with 0, but {count(failed, 'test')} failed.")
    if gate.needs_report:
        if report is None:
            return failure("no_report", "It exited with 0, but wrote no report to $DECK_JUNIT.")
        if tests is None:
            return failure("bad_report", f"Its report cannot be read: {report!s}")
        if "pass" not in outcomes:
            return failure("no_tests", "It exited with 0, but no test ran.")
    return Verdict("pass", exit_code=code, tests=tests)


def as_expected(check: Check, verdict: Verdict, log: bytes, *, whole: bool) -> Verdict:
    """A task's check has its own idea of a good exit code, and of good output."""
    code = verdict.exit_code
    if code is None or (verdict.status != "pass" and not check.exit_code):
        return verdict
    wrong_code = code != check.exit_code and f"It exited with {code}, not {check.exit_code}."
    if reason := wrong_code or check.unmet_by(log, whole=whole):
        return replace(verdict, status="fail", failure_kind="not_as_expected", reason=reason)
    return replace(verdict, status="pass", failure_kind=None, reason=None)
