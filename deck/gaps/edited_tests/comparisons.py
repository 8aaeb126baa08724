"""Compares the outcome of each test on the base with its outcome on the candidate."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from deck.gaps.edited_tests.unit_edits import TestEdits, UnitEdit, function_of
from deck.gaps.languages import is_placeholder_id
from deck.model.evidence import Evidence, TestOutcome
from deck.model.gaps import Gap
from deck.model.text import listed

Outcomes = Mapping[str, TestOutcome]

_MAX_RENAMES = 100  # to search for line by line, in a language that deck cannot parse


@dataclass(frozen=True)
class OutcomeDiff:
    """The tests that stopped or started running between the base and the candidate."""

    vanished: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()  # they ran on the base
    new: tuple[str, ...] = ()
    renames: tuple[UnitEdit, ...] = ()  # edits that only rename a test


class GateComparison(NamedTuple):
    """One gate's evidence on the candidate and on the trees that it is compared with."""

    gate: str
    candidate: Evidence
    base: Evidence | None = None
    old_tests: Evidence | None = None  # the base's tests and harness on the new source
    old_source: Evidence | None = None  # the new tests on the base's source

    def outcome_diff(self, edits: TestEdits) -> OutcomeDiff:
        """Compare the tests in the base's report with those in the candidate's."""
        if self.candidate.tests is None:
            return OutcomeDiff()
        base = (self.base and self.base.tests) or {}
        # Tests that cannot load on the base appear only in the `old_tests` report.
        old = (self.old_tests and self.old_tests.tests) or {}
        loadable = set(map(function_of, base))
        unloadable = {test: old[test] for test in old if function_of(test) not in loadable}
        if unloadable and edits.moved:  # That run also has the base's tests under new names.
            renamed = {new for test in base for new in edits.moved.get(edits.name_of(test), ())}
            renamed -= set(map(edits.name_of, base.keys() & old.keys()))
            unloadable = {t: o for t, o in unloadable.items() if edits.name_of(t) not in renamed}
        diff = _diff_outcomes({**unloadable, **base}, self.candidate.tests, edits)
        uncertain = set(self.candidate.uncertain_skips)
        return replace(diff, skipped=tuple(test for test in diff.skipped if test not in uncertain))

    @property
    def failing_old_tests(self) -> list[str]:
        """The base's tests that fail on the new source, although the candidate's do not."""
        old, new = (self.old_tests and self.old_tests.tests) or {}, self.candidate.tests or {}
        return [test for test in old if old[test] == "fail" and new.get(test) != "fail"]

    @property
    def fails_without_failing_test(self) -> bool:
        """Whether the gate fails with the base's tests, but no report names a failing test."""
        old = self.old_tests
        if old is None or old.status == "pass" or "fail" in (old.tests or {}).values():
            return False
        # The failure means nothing if the base has no tests at all.
        return bool(old.tests or not self.base or self.base.tests or not self.candidate.tests)

    @property
    def passes_old_tests(self) -> bool:
        """Whether the report shows that the base's tests pass, whatever the exit code is."""
        old, base = (each and each.tests for each in (self.old_tests, self.base))
        return bool(old and base and len(old) >= len(base) and "fail" not in old.values())

    def hints(self, diff: OutcomeDiff) -> Iterator[Gap]:
        """Yield hints for new tests that prove nothing, and for a base without a report."""
        before = (self.old_source and self.old_source.tests) or {}
        # One new test that fails without the change is enough.
        if diff.new and all(before.get(test) == "pass" for test in diff.new):
            yield Gap(
                "test_proves_nothing",
                "hint",
                f"The new tests also pass without the change, so they do not test it: "
                f"{listed(diff.new)}.",
                evidence="they pass on the base's source",
                gate=self.gate,
                trial="old_source",
            )
        has_old_report = self.old_tests and self.old_tests.tests is not None
        if self.candidate.tests and self.base and self.base.tests is None and not has_old_report:
            yield Gap(
                "base_unknown",
                "hint",
                f"The gate {self.gate} wrote no test report on the base, so deck cannot tell"
                " whether a test has stopped running.",
                evidence=self.base.reason,
                gate=self.gate,
                trial="base",
            )


def _diff_outcomes(base: Outcomes, candidate: Outcomes, edits: TestEdits) -> OutcomeDiff:
    ran = [test for test, outcome in base.items() if outcome != "skipped"]
    skipped = [test for test in ran if candidate.get(test) == "skipped"]
    new_tests: dict[str, list[str]] = defaultdict(list)
    for test, outcome in candidate.items():
        if test not in base and outcome != "skipped":
            new_tests[edits.name_of(test)].append(test)
    missing = [test for test in ran if test not in candidate]
    missing = _without_fixed_failures(missing, base, candidate)
    removed = {edit.name for edit in edits.edits if edit.removed}
    vanished: list[str] = []
    renames: list[UnitEdit] = []
    # Match by name, since a test may move, and its cases may get new ids in every run. If there
    # are too few matches, a test that failed is the most likely to have been dropped.
    for test in sorted(missing, key=lambda test: base[test] == "fail"):
        name = edits.name_of(test)
        names = [*edits.moved.get(name, ()), *([] if name in removed else [name])]
        if successor := next((each for each in names if new_tests.get(each)), None):
            new_tests[successor].pop()
        elif len(vanished) + len(renames) < _MAX_RENAMES and (
            edit := _take_rename(name, new_tests, edits)
        ):
            renames.append(edit)
        else:
            vanished.append(test)
    # Report a test as skipped if it was moved and skipped, or if its whole file is skipped.
    newly_skipped = {
        test for test, outcome in candidate.items() if outcome == "skipped" and test not in base
    }
    skipped_names = set(map(edits.name_of, newly_skipped))
    moved_and_skipped = {
        t for t in vanished if edits.name_of(t) in skipped_names or newly_skipped & {*_parents(t)}
    }
    return OutcomeDiff(
        vanished=tuple(test for test in vanished if test not in moved_and_skipped),
        skipped=(*skipped, *(test for test in vanished if test in moved_and_skipped)),
        new=tuple(test for tests in new_tests.values() for test in tests),
        renames=tuple(renames),
    )


def _without_fixed_failures(missing: list[str], base: Outcomes, candidate: Outcomes) -> list[str]:
    """Drop the entries that only report a failure, and so disappear when it is fixed.

    Those are a file that cannot load, a suite with a failure in it, and a failed teardown, which
    pytest lists as a second test of the same name.
    """
    if not any(base[test] == "fail" for test in missing):
        return missing
    groups = {parent for test in candidate for parent in _parents(test)}

    def is_fixed(test: str) -> bool:
        first = re.sub(r" #\d+$", "", test)
        is_repeat = first in candidate and base.get(first) == "fail"
        return is_repeat or first in groups or is_placeholder_id(first)

    return [test for test in missing if base[test] != "fail" or not is_fixed(test)]


def _take_rename(name: str, new_tests: dict[str, list[str]], edits: TestEdits) -> UnitEdit | None:
    """Find an edited line that only renames test `name` to one in `new_tests`, and consume it."""
    for edit in edits.lines_with(name):
        for successor in [each for each, tests in new_tests.items() if tests][:_MAX_RENAMES]:
            if edit.text.replace(name, successor) in edits.added_lines:
                new_tests[successor].pop()
                return edit
    return None


def _parents(test: str) -> Iterator[str]:
    """Yield the ids of the packages, module and class that contain a test."""
    return (test[: match.start()] for match in re.finditer(r"::|\.", test))
