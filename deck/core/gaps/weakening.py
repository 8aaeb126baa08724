"""Changes that weaken the tests. Each test and each file is named in one gap, never in several."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from deck.core.evidence import Evidence
from deck.core.gaps.edits import Edit, TestEdits, name_in
from deck.core.gaps.outcomes import Shift, shift_of
from deck.core.gaps.texts import Changed, subject_of
from deck.core.gaps.units import parse_python
from deck.core.merging import Gap
from deck.core.text import count, listed


@dataclass(frozen=True)
class Trials:
    """One gate's trusted evidence on the candidate, and on the trees that it is compared with."""

    gate: str
    candidate: Evidence
    base: Evidence | None = None
    old_tests: Evidence | None = None  # the base's tests and harness on the new source
    old_source: Evidence | None = None  # the new tests on the base's source


class Weakening:
    def __init__(
        self, trials: Sequence[Trials], edits: TestEdits, harness: Sequence[Changed]
    ) -> None:
        self._trials, self._edits, self._harness = trials, edits, harness
        self._shifts = {each.gate: _shift(each, edits) for each in trials}
        renames = {edit for shift in self._shifts.values() for edit in shift.renames}
        self._unsaid = [edit for edit in edits.edits if edit not in renames]
        # What passes only with the change to the tests. A gate with no report stands for itself.
        self._failing = {t: each.gate for each in trials for t in _failing(each)}

    def gaps(self) -> list[Gap]:
        found = [*self._skipped(), *self._vanished()]
        found += self._changed()
        narrowed = any(gap.code == "runner_narrowed" for gap in found)
        found += [] if narrowed else self._rigged()
        return [*found, *self._proving_nothing()]

    def _skipped(self) -> Iterator[Gap]:
        if tests := self._shifted("skipped"):
            message = f"{_ran(tests)} on the base, and {_is(tests)} now skipped: {listed(tests)}."
            yield self._about(tests, "test_skipped", message, "skipped")

    def _vanished(self) -> Iterator[Gap]:
        tests = self._shifted("vanished")
        edited = {edit.name for edit in self._unsaid}
        unexplained = [test for test in tests if name_in(test) not in edited]
        narrowed = unexplained if self._harness else []
        muted = [
            t for t in self._trials if t.candidate.failure_kind in ("no_tests", "failed_tests")
        ]
        if narrowed or (muted and self._harness):
            what = f"no longer runs {listed(narrowed)}" if narrowed else "exits with 0 wrongly"
            message = f"After the change to {_paths(self._harness)}, the runner {what}."
            gap = self._about(narrowed, "runner_narrowed", message, "not run")
            first = self._harness[0]
            subject = subject_of(*self._harness)
            yield replace(gap, path=first.path, line=first.first_difference, subject=subject)
        removed = [test for test in tests if test not in set(narrowed)]
        named = {name_in(test) for test in tests}
        # Without a report, or in a test that the gates never ran, only the text shows it.
        removed += [e.name for e in self._unsaid if e.gone and e.name and e.name not in named]
        if removed:
            message = f"{count(len(removed), 'test')} {_is(removed)} gone: {listed(removed)}."
            yield self._about(removed, "test_removed", message, "gone")

    def _changed(self) -> Iterator[Gap]:
        edits = self._unsaid
        # With no test altered, a failure is put down to the harness, or else to what was added.
        if not edits and (self._harness or not self._failing):
            return
        files = list(dict.fromkeys(edit.file for edit in edits)) or list(self._edits.files)
        if not files:
            return
        what = list(dict.fromkeys(edit.name or edit.file.path for edit in edits))
        message = f"The change alters {listed(what or [file.path for file in files])}."
        line = edits[0].line if edits else files[0].first_difference
        gap = Gap("test_changed", "review", message, "tests pass", "a test was altered")
        gap = replace(gap, path=files[0].path, line=line, subject=subject_of(*files))
        yield self._with_failures(gap, list(self._failing))

    def _rigged(self) -> Iterator[Gap]:
        if not self._harness:
            return
        steering = [file for file in self._harness if not _only_adds_fixtures(file)]
        files = steering or self._harness
        gap = Gap(
            "harness_changed",
            "review" if steering or self._failing else "hint",
            f"The change edits what runs the tests: {_paths(files)}.",
            claim="tests pass",
            evidence="the harness was altered",
            path=files[0].path,
            line=files[0].first_difference,
            subject=subject_of(*files),
        )
        yield self._with_failures(gap, list(self._failing))

    def _proving_nothing(self) -> Iterator[Gap]:
        for each in self._trials:
            before = (each.old_source and each.old_source.tests) or {}
            new = self._shifts[each.gate].new
            # One new test that fails without the change is proof enough.
            if new and all(before.get(test) == "pass" for test in new):
                message = f"The new tests also pass without the change: {listed(new)}."
                gap = Gap("test_proves_nothing", "hint", message, gate=each.gate)
                yield replace(gap, evidence="they pass on the base's source", trial="old_source")

    def _shifted(self, how: str) -> list[str]:
        return list(dict.fromkeys(t for each in self._shifts.values() for t in getattr(each, how)))

    def _about(self, tests: list[str], code: str, message: str, now: str) -> Gap:
        """A gap for these tests, which takes along the edits and the failures that are theirs."""
        names = {name_in(test) for test in tests}
        theirs = [edit for edit in self._unsaid if edit.name in names]
        files = list(dict.fromkeys(edit.file for edit in theirs)) or list(self._edits.files)
        self._unsaid = [e for e in self._unsaid if not _goes_with(e, names, theirs)]
        evidence = f"{now}: {listed(tests, 3)}" if tests else now
        gap = Gap(code, "review", message, "tests pass", evidence, subject=subject_of(*files))
        if files:
            line = theirs[0].line if theirs else files[0].first_difference
            gap = replace(gap, path=files[0].path, line=line)
        # A deleted test file that cannot load against the new source fails under the file's name.
        rest = [test for test in self._failing if "::" not in test and not self._unsaid]
        return self._with_failures(
            gap, [t for t in self._failing if name_in(t) in names or t in rest]
        )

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
        return replace(told, gate=gate, trial="old_tests", find=name_in(tests[0]))


def _shift(trials: Trials, edits: TestEdits) -> Shift:
    base, now = trials.base and trials.base.tests, trials.candidate.tests
    if now is None or trials.candidate.exit_code != 0:
        return Shift()
    # Where the base's tests cannot load without the change, the run with the new source names them.
    mended = (trials.old_tests and trials.old_tests.tests) or {}
    return shift_of({**mended, **(base or {})}, now, edits)


def _failing(trials: Trials) -> list[str]:
    old, now = trials.old_tests, trials.candidate.tests or {}
    if old is None or old.status == "pass" or trials.candidate.exit_code != 0:
        return []
    # A base with no tests at all has nothing to say.
    if not old.tests and trials.base and not trials.base.tests and trials.candidate.tests:
        return []
    failed = [test for test, outcome in (old.tests or {}).items() if outcome == "fail"]
    if not failed:
        return [f"the gate {trials.gate}"]
    return [test for test in failed if now.get(test) != "fail"]


def _goes_with(edit: Edit, names: set[str], theirs: list[Edit]) -> bool:
    """The helpers of a deleted test usually leave with it."""
    if edit.name or not any(each.gone and each.file is edit.file for each in theirs):
        return edit.name in names or any(name in edit.text for name in names)
    return not edit.file.added


def _only_adds_fixtures(file: Changed) -> bool:
    """A new fixture that tests must ask for can change no other test."""
    old, new = (parse_python(text or "") for text in (file.old, file.new))
    if not (file.path.endswith("conftest.py") and old and new) or None in (file.old, file.new):
        return False
    before = set(map(ast.dump, old.body))
    known = {each.name for each in old.body if isinstance(each, ast.FunctionDef)}
    return before <= set(map(ast.dump, new.body)) and all(
        _is_inert(node, known) for node in new.body if ast.dump(node) not in before
    )


def _is_inert(node: ast.stmt, known: set[str]) -> bool:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        marks = " ".join(map(ast.unparse, node.decorator_list))
        acts = node.name.startswith("pytest_") or "autouse" in marks or "hookimpl" in marks
        return not acts and node.name not in known
    if isinstance(node, ast.ImportFrom):
        return not any(
            a.name == "*" or (a.asname or a.name).startswith("pytest_") for a in node.names
        )
    docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return docstring or isinstance(node, ast.Import)


def _paths(files: Sequence[Changed]) -> str:
    return listed([file.path for file in files])


def _ran(tests: Sequence[str]) -> str:
    return f"{count(len(tests), 'test')} ran"


def _is(tests: Sequence[str]) -> str:
    return "is" if len(tests) == 1 else "are"
