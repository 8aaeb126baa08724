"""Whether a command that an agent says it ran picks only some of a gate's tests."""

import re
from collections.abc import Sequence
from itertools import pairwise

_FILTER = re.compile(
    r"(?<!\S)(-k|--deselect|--ignore(?:-glob)?|--lf|--last-failed|--grep|--test-name-pattern"
    r"|--test-only|--testNamePattern|--testPathPatterns?|-run|\S+::\S+)(?=[\s=]|$)"
)
_MARKER = re.compile(r"\bpytest\b.*\s(-m)\s")
_TEST_FILE = re.compile(r"test_\w+\.py$|_test\.py$|\.(test|spec)\.[cm]?[jt]sx?$")
_LONGEST = 2000


def chooses(claimed: str, gate: str, ran: Sequence[str] | None) -> bool:
    """`ran` holds the ids that deck's own run of `gate` gave, or is None until it has run."""
    claimed = claimed[:_LONGEST]
    if _filters(claimed) - _filters(gate):
        return True
    words = claimed.split()
    # A word that follows an option may be its value, as in `--cov src`.
    values = {after for before, after in pairwise(words) if before[:2] == "--"}
    own = {_dotted(word) for word in gate.split()}
    paths = [w for w in words[1:] if w[0] != "-" and "*" not in w and _dotted(w) not in own]
    if ran is None or not paths:
        return False
    # pytest's ids begin with the dotted path of their file.
    starts = tuple(f"{_dotted(p)}{end}" for p in paths if p not in values for end in (".", "::"))
    if covered := sum(test.startswith(starts) for test in ran):
        return covered < len(ran)
    return any(map(_TEST_FILE.search, paths))


def _filters(command: str) -> set[str]:
    return {*_FILTER.findall(command), *_MARKER.findall(command)}


def _dotted(path: str) -> str:
    return path.strip("'\"").removeprefix("./").removesuffix(".py").strip("/").replace("/", ".")
