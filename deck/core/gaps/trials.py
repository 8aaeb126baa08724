"""One gate's result on the candidate, beside its results on the trees that it is compared with."""

from collections.abc import Iterator
from dataclasses import dataclass

from deck.core.evidence import Evidence
from deck.core.gaps.edits import TestEdits, function_of
from deck.core.gaps.outcomes import Shift, shift_of
from deck.core.merging import Gap
from deck.core.text import listed


@dataclass(frozen=True)
class Trials:
    gate: str
    candidate: Evidence
    base: Evidence | None = None
    old_tests: Evidence | None = None  # the base's tests and harness on the new source
    old_source: Evidence | None = None  # the new tests on the base's source

    def shift(self, edits: TestEdits) -> Shift:
        if self.candidate.tests is None:
            return Shift()
        base = (self.base and self.base.tests) or {}
        # Tests that cannot load without the change are named by the run on the new source.
        known, others = set(map(function_of, base)), (self.old_tests and self.old_tests.tests) or {}
        mended = {test: how for test, how in others.items() if function_of(test) not in known}
        return shift_of({**mended, **base}, self.candidate.tests, edits)

    @property
    def failing(self) -> list[str]:
        """The base's tests that fail on the new source, although the candidate's do not."""
        old, now = (self.old_tests and self.old_tests.tests) or {}, self.candidate.tests or {}
        return [test for test, how in old.items() if how == "fail" and now.get(test) != "fail"]

    @property
    def fails_unnamed(self) -> bool:
        """With the base's tests the gate fails, and no report says which test is to blame."""
        old = self.old_tests
        if old is None or old.status == "pass" or "fail" in (old.tests or {}).values():
            return False
        # A base with no tests at all has nothing to say.
        return bool(old.tests or not self.base or self.base.tests or not self.candidate.tests)

    @property
    def passes_old_tests(self) -> bool:
        """By their report, whatever the gate's exit code says."""
        old, base = (each and each.tests for each in (self.old_tests, self.base))
        return bool(old and base and len(old) >= len(base) and "fail" not in old.values())

    def hints(self, shift: Shift) -> Iterator[Gap]:
        before = (self.old_source and self.old_source.tests) or {}
        # One new test that fails without the change is proof enough.
        if shift.new and all(before.get(test) == "pass" for test in shift.new):
            yield Gap(
                "test_proves_nothing",
                "hint",
                f"The new tests also pass without the change: {listed(shift.new)}.",
                evidence="they pass on the base's source",
                gate=self.gate,
                trial="old_source",
            )
        told = self.old_tests and self.old_tests.tests is not None
        if self.candidate.tests and self.base and self.base.tests is None and not told:
            yield Gap(
                "base_unknown",
                "hint",
                f"On the base, the gate {self.gate} left no report, so deck cannot say whether a"
                " test has stopped running.",
                evidence=self.base.reason,
                gate=self.gate,
                trial="base",
            )
