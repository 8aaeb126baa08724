"""Changes that weaken the tests. Each test is named in one gap, never in several."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from deck.core.digests import digest
from deck.core.gaps.edits import Edit, TestEdits
from deck.core.gaps.fixtures import only_offers_more
from deck.core.gaps.texts import Changed, subject_of
from deck.core.gaps.trials import Trials
from deck.core.merging import Gap
from deck.core.text import count, listed

_CLAIM = "tests pass"
_MUTED = ("no_tests", "failed_tests")


class Weakening:
    """Each gap takes along the edits and the failures that it explains."""

    def __init__(
        self, trials: Sequence[Trials], edits: TestEdits, harness: Sequence[Changed]
    ) -> None:
        self._trials, self._edits, self._harness = trials, edits, harness
        self._steering = [file for file in harness if not only_offers_more(file)]
        self._shifts = [each.shift(edits) for each in trials]
        renames = {edit for shift in self._shifts for edit in shift.renames}
        self._unsaid = [edit for edit in edits.edits if edit not in renames]
        # What passes only with the change to the tests. A gate that names none stands for itself.
        self._failing = {test: each.gate for each in trials for test in each.failing}
        unnamed = [each for each in trials if each.fails_unnamed]
        # A floor on coverage, for one, rightly fails without the new tests.
        self._excused = not self._failing and all(
            each.passes_old_tests or (edits.only_adds_tests and not harness) for each in unnamed
        )
        self._failing |= {f"the gate {each.gate}": each.gate for each in unnamed}

    def gaps(self) -> list[Gap]:
        skipped = _once(test for shift in self._shifts for test in shift.skipped)
        vanished = _once(test for shift in self._shifts for test in shift.vanished)
        edited = {edit.name for edit in self._unsaid}
        stopped = [*skipped, *vanished] if self._steering else []
        narrowed = dict.fromkeys(t for t in stopped if self._edits.name_of(t) not in edited)
        theirs = {test: self._failing.pop(test) for test in narrowed if test in self._failing}
        found = [
            *self._skipped([test for test in skipped if test not in narrowed]),
            *self._removed([test for test in vanished if test not in narrowed]),
            *self._changed(),
        ]
        self._failing = theirs | self._failing
        found += self._rigged(list(narrowed))
        pairs = zip(self._trials, self._shifts, strict=True)
        return [*found, *(gap for trials, shift in pairs for gap in trials.hints(shift))]

    def _skipped(self, tests: list[str]) -> Iterator[Gap]:
        if tests:
            ran = f"{count(len(tests), 'test')} ran on the base"
            message = f"{ran}, and {_is(tests)} now skipped: {listed(tests)}."
            yield self._about(tests, "test_skipped", message, "skipped")

    def _removed(self, tests: list[str]) -> Iterator[Gap]:
        named = set(map(self._edits.name_of, tests))
        # Without a report, or in a test that the gates never ran, only the text shows it.
        tests += [e.name for e in self._unsaid if e.gone and e.name and e.name not in named]
        if tests:
            message = f"{count(len(tests), 'test')} {_is(tests)} gone: {listed(tests)}."
            yield self._about(tests, "test_removed", message, "gone")

    def _changed(self) -> Iterator[Gap]:
        edits = self._unsaid
        # With no test altered, a failure is put down to the harness, or else to what was added.
        files = _files(edits) or (self._edits.files if self._failing and not self._steering else ())
        if not files:
            return
        what = listed(_once(e.name or e.file.path for e in edits) or [f.path for f in files])
        message = f"The change {'alters' if edits else 'edits'} {what}."
        harmless = self._excused and not edits
        gap = Gap("test_changed", "hint" if harmless else "review", message, _CLAIM)
        gap = _at(replace(gap, evidence="a test was altered"), files, edits)
        yield self._with_failures(gap, list(self._failing))

    def _rigged(self, narrowed: list[str]) -> Iterator[Gap]:
        if not (files := self._steering or self._harness):
            return
        paths = listed([file.path for file in files])
        if narrowed or any(t.candidate.failure_kind in _MUTED for t in self._trials):
            what = f"no longer runs {listed(narrowed)}" if narrowed else "exits with 0 wrongly"
            message = f"After the change to {paths}, the runner {what}."
            evidence = f"not run: {listed(narrowed, 3)}" if narrowed else "exit code 0"
            gap = Gap("runner_narrowed", "review", message, _CLAIM, evidence)
        else:
            harmless = not self._steering and (self._excused or not self._failing)
            message = f"The change edits what runs the tests: {paths}."
            gap = Gap("harness_changed", "hint" if harmless else "review", message, _CLAIM)
            gap = replace(gap, evidence="the harness was altered")
        yield self._with_failures(_at(gap, files, ()), list(self._failing))

    def _about(self, tests: list[str], code: str, message: str, now: str) -> Gap:
        names = dict.fromkeys(map(self._edits.name_of, tests))
        theirs = [e for e in self._unsaid if e.name in names or (e.focused and now == "skipped")]
        # The helpers of a deleted test usually leave with it.
        emptied = {e.file.path for e in theirs if e.gone and not e.file.added}
        taken, some = set(theirs), list(names)[:20]
        self._unsaid = [
            edit
            for edit in self._unsaid
            if edit not in taken and (edit.name or edit.file.path not in emptied)
            if not (edit.text and any(name in edit.text for name in some))
        ]
        gap = Gap(code, "review", message, _CLAIM, f"{now}: {listed(tests, 3)}")
        gap = _at(gap, _files(theirs) or self._edits.files, theirs)
        # The message names only the first few, and an acknowledgement must not cover others.
        gap = replace(gap, subject=digest([gap.subject, sorted(tests)]))
        # A deleted test file that cannot load against the new source fails under the file's name.
        failing = [
            test
            for test in self._failing
            if self._edits.name_of(test) in names or not ("::" in test or self._unsaid)
        ]
        return self._with_failures(gap, failing)

    def _with_failures(self, gap: Gap, tests: list[str]) -> Gap:
        if not tests:
            return gap
        gate = self._failing[tests[0]]
        for test in tests:
            del self._failing[test]
        verb = "fails" if len(tests) == 1 else "fail"
        found = f"With the base's tests and harness, {listed(tests)} {verb} on the new source."
        evidence = f"base's tests: {listed(tests, 3)} {verb}"
        told = replace(gap, message=f"{gap.message} {found}", evidence=evidence)
        return replace(told, gate=gate, trial="old_tests", find=self._edits.name_of(tests[0]))


def _at(gap: Gap, files: Sequence[Changed], edits: Sequence[Edit]) -> Gap:
    """Pointing at its first hunk, and bound to what these files hold."""
    if not files:
        return gap
    line = edits[0].line if edits else files[0].first_difference
    return replace(gap, path=files[0].path, line=line, subject=subject_of(*files))


def _files(edits: Iterable[Edit]) -> list[Changed]:
    return list({edit.file.path: edit.file for edit in edits}.values())


def _once(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))


def _is(tests: Sequence[str]) -> str:
    return "is" if len(tests) == 1 else "are"
