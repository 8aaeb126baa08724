"""Compares the outcome of each test on the base with its outcome on the candidate."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from deck.core.evidence import TestOutcome
from deck.core.gaps.edits import Edit, TestEdits, function_of, name_in

Outcomes = Mapping[str, TestOutcome]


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
            fresh[name_in(test)].append(test)
    gone = {edit.name for edit in edits.edits if edit.gone}
    vanished: list[str] = []
    renames = []
    for test in ran:
        if test in candidate or (base[test] == "fail" and _is_load_error(test, candidate)):
            continue
        name = name_in(test)
        names = [*edits.moved.get(name, ()), *([] if name in gone else [name])]
        if heir := next((each for each in names if fresh.get(each)), None):
            fresh[heir].pop()
        elif found := _renamed(name, fresh, edits) if len(vanished) < 20 else None:
            renames.append(found)
        else:
            vanished.append(test)
    # A test that is both moved and skipped is better told as skipped.
    silent = Counter(name_in(t) for t, o in candidate.items() if o == "skipped" and t not in base)
    skipped += [test for test in vanished if silent[name_in(test)]]
    vanished = [test for test in vanished if not silent[name_in(test)]]
    new = tuple(test for tests in fresh.values() for test in tests)
    return Shift(tuple(vanished), tuple(skipped), new, tuple(renames))


def _renamed(name: str, fresh: dict[str, list[str]], edits: TestEdits) -> Edit | None:
    if not any(name in edit.text for edit in edits.edits):
        return None
    for heir in [each for each, tests in fresh.items() if tests][:50]:
        if edit := edits.renames(name, heir):
            fresh[heir].pop()
            return edit
    return None


def _is_load_error(test: str, candidate: Outcomes) -> bool:
    """A file that cannot be loaded is reported as one failed test, which goes when it is mended."""
    if "::" in test:
        return test.startswith("unittest.loader.")
    if re.search(r"\.[cm]?[jt]sx?$", test):
        return True
    return any(function_of(each).startswith((f"{test}::", f"{test}.")) for each in candidate)
