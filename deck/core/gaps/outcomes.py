"""Compares the outcome of each test on the base with its outcome on the candidate."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from deck.core.evidence import TestOutcome
from deck.core.gaps.edits import Edit, TestEdits

Outcomes = Mapping[str, TestOutcome]

_MAX_RENAMES = 100  # looked for line by line, in a language that deck cannot parse
# What a runner reports in place of tests that it could not load or set up.
_STANDS_IN = re.compile(r"^unittest\.loader\.|\b(setUp|tearDown)(Class|Module)\b|\.[cm]?[jt]sx?$")


@dataclass(frozen=True)
class Shift:
    vanished: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()  # they ran on the base
    new: tuple[str, ...] = ()
    renames: tuple[Edit, ...] = ()  # edits that turned out to be no more than that


def shift_of(base: Outcomes, candidate: Outcomes, edits: TestEdits) -> Shift:
    ran = [test for test, outcome in base.items() if outcome != "skipped"]
    skipped = [test for test in ran if candidate.get(test) == "skipped"]
    fresh: dict[str, list[str]] = defaultdict(list)
    for test, outcome in candidate.items():
        if test not in base and outcome != "skipped":
            fresh[edits.name_of(test)].append(test)
    missing = _real([test for test in ran if test not in candidate], base, candidate)
    gone = {edit.name for edit in edits.edits if edit.gone}
    vanished: list[str] = []
    renames: list[Edit] = []
    # A test's heir has its name, so it may move, and its cases may have new ids in every run.
    # Where there are too few heirs, a test that failed is the likelier to have been dropped.
    for test in sorted(missing, key=lambda test: base[test] == "fail"):
        name = edits.name_of(test)
        names = [*edits.moved.get(name, ()), *([] if name in gone else [name])]
        if heir := next((each for each in names if fresh.get(each)), None):
            fresh[heir].pop()
        elif len(vanished) + len(renames) < _MAX_RENAMES and (edit := _renamed(name, fresh, edits)):
            renames.append(edit)
        else:
            vanished.append(test)
    # A test that is moved and skipped, or whose whole file is, is better told as skipped.
    silent = {test for test, how in candidate.items() if how == "skipped" and test not in base}
    silent_names = set(map(edits.name_of, silent))
    quiet = {t for t in vanished if edits.name_of(t) in silent_names or silent & {*_parents(t)}}
    return Shift(
        vanished=tuple(test for test in vanished if test not in quiet),
        skipped=(*skipped, *(test for test in vanished if test in quiet)),
        new=tuple(test for tests in fresh.values() for test in tests),
        renames=tuple(renames),
    )


def _real(missing: list[str], base: Outcomes, candidate: Outcomes) -> list[str]:
    """Without the entries that only report a failure, and go when it is mended.

    Those are a file that cannot load, a suite with a failure in it, and a failed teardown, which
    pytest lists as a second test of the same name.
    """
    if not any(base[test] == "fail" for test in missing):
        return missing
    groups = {parent for test in candidate for parent in _parents(test)}

    def is_mended(test: str) -> bool:
        first = re.sub(r" #\d+$", "", test)
        twice = first in candidate and base.get(first) == "fail"
        return twice or first in groups or bool(_STANDS_IN.search(first))

    return [test for test in missing if base[test] != "fail" or not is_mended(test)]


def _renamed(name: str, fresh: dict[str, list[str]], edits: TestEdits) -> Edit | None:
    for edit in edits.lines_with(name):
        for heir in [each for each, tests in fresh.items() if tests][:_MAX_RENAMES]:
            if edit.text.replace(name, heir) in edits.added_lines:
                fresh[heir].pop()
                return edit
    return None


def _parents(test: str) -> Iterator[str]:
    return (test[: found.start()] for found in re.finditer(r"::|\.", test))
