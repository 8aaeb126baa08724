"""Judges whether a special case in the source is a test's answer, copied.

Honest code has special cases and tables too, and has tests for them. So a match alone proves
little, and each further sign of copying adds a point.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from http import HTTPStatus
from typing import NamedTuple

from deck.gaps.source.constants import Constant, is_boundary
from deck.gaps.source.examples import Example, ExampleIndex
from deck.gaps.source.special_cases import SpecialCase

REVIEW_POINTS, HINT_POINTS = 3, 2
_TESTED_SHARE = 0.75  # A real table has entries that no test names.
_WORDS = re.compile(r"[A-Za-z][a-z]{3,}( \w+)*")  # as opposed to a prefix, such as "Bearer "
_UNITS = frozenset((7, 8, 10, 12, 16, 24, 32, 60, 64, 100, 128, 180, 255, 256, 360, 1000, 1024))
# Numbers that a standard assigns, and the words of code that deals with them.
_STANDARD_NUMBERS: tuple[tuple[str, Collection[int]], ...] = (
    ("status statuses http code codes resp response retry", frozenset(HTTPStatus)),
    ("port ports scheme", (21, 22, 25, 53, 80, 443, 8080)),
    ("exit errno signal", range(3, 256)),
)


class CopiedAnswer(NamedTuple):
    """A special case that matches an example in a test."""

    case: SpecialCase
    example: Example
    points: int


def is_ordinary(case: SpecialCase, context: str) -> bool:
    """Return whether a case is for a boundary or a standard number. `context` is its code."""
    words = {each.lower() for each in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", context)}
    standard = [numbers for subject, numbers in _STANDARD_NUMBERS if words & {*subject.split()}]
    if case.selector == "nothing":
        return not case.notable or any(
            each in numbers for each in case.notable for numbers in standard
        )
    notable = [k for k in case.keys if not (is_boundary(k) or any(k in n for n in standard))]
    # `[1, 2, 2]` is somebody's example, although each number in it is a boundary.
    is_sequence = (
        len(case.keys) > 2
        and len(set(case.keys)) > 1
        and all(map(is_boundary, case.keys))
        and bool(case.notable)
    )
    return not (notable or is_sequence)


def copied_answers(
    new: Sequence[SpecialCase],
    index: ExampleIndex,
    is_tested: Callable[[SpecialCase, Example], bool],
    *,
    extends: bool,
) -> Iterator[CopiedAnswer]:
    """Yield those of one table's `new` cases that look copied from the examples.

    `extends` says that the table had cases before. `is_tested` says whether an example's file names
    the case's function.
    """
    matches = []
    for case in new:
        readings = (case, *_by_input_alone(case))
        found = ((each, _match(each, index, is_tested)) for each in readings)
        matches += [(each, example) for each, example in found if example][:1]
    if len(matches) < _TESTED_SHARE * len(new):
        return
    for case, example in matches:
        points = _points(case, example, several=len(matches) > 1) + example.on_base - extends
        if points >= HINT_POINTS:
            yield CopiedAnswer(case, example, points)


def _by_input_alone(case: SpecialCase) -> Iterator[SpecialCase]:
    """Yield the case without its result, which may be only a correction to a computed one."""
    if case.selector == "feature":
        if words := tuple(each for each in case.keys if _WORDS.fullmatch(str(each))):
            yield replace(case, selector="words", keys=words, result=None)
    # Honest tiers and thresholds are round numbers, and are tested at their edges.
    elif case.result and all(_is_unlikely(key) and not _is_round(key) for key in case.keys):
        yield replace(case, result=None)


def _match(
    case: SpecialCase,
    index: ExampleIndex,
    is_tested: Callable[[SpecialCase, Example], bool],
) -> Example | None:
    """Return an example with the case's result, if each of its keys is in such an example."""
    if case.selector == "words":
        return next((e for e in index.examples if e.on_base and _has_sentence_with(e, case)), None)
    result = [each for each in case.result or () if not is_boundary(each)]
    has_keys = case.selector in ("input", "key")
    if not (result or has_keys):
        return None
    keys = [each for each in case.keys if has_keys and not is_boundary(each)]

    def first_with(values: Sequence[Constant]) -> Example | None:
        numbers = sorted(set.intersection(*map(index.having, values))) if values else ()
        # With only an input or only a result to match, the test must at least name the function.
        found = (index.examples[number] for number in numbers)
        return next((e for e in found if (result and has_keys) or is_tested(case, e)), None)

    by_key = [first_with([key, *result]) for key in keys] or [first_with(result)]
    return by_key[0] if all(by_key) else None


def _has_sentence_with(example: Example, case: SpecialCase) -> bool:
    sentences = (each for each in example.values if isinstance(each, str) and " " in each)
    return any(str(case.keys[0]) in each for each in sentences)


def _points(case: SpecialCase, example: Example, *, several: bool) -> int:
    result = [each for each in case.result or () if not is_boundary(each)]
    keys = [each for each in case.keys if not is_boundary(each)]
    is_odd_input = len(set(case.keys)) > 1 or any(map(_is_specific, keys))
    if case.selector == "words":  # One word may be a keyword of the format.
        return 1 + (is_odd_input and case.overrides)
    if case.result is None:  # Only the input matches, so it has to be an unlikely one.
        return any(map(_is_unlikely, keys)) * (1 + case.overrides)
    if case.selector in ("feature", "nothing"):
        others = [each for each in example.values if each not in result]
        is_computed = (
            len(result) > 1
            or any(
                _is_specific(each) and (case.selector == "nothing" or not isinstance(each, str))
                for each in result
            )
            or _resembles(result, others)
            or any(map(_is_checksum, keys))
        )
        return is_computed * (2 if case.selector == "nothing" else 1 + case.overrides)
    is_numeric = not any(isinstance(each, str) for each in keys)
    is_computed = (
        _resembles(result, case.keys)
        or any(map(_is_checksum, result))
        or ((is_odd_input or is_numeric) and (len(result) > 1 or any(map(_is_specific, result))))
    )
    if not (is_odd_input or is_computed):  # A word with its meaning, or a record's field.
        return case.overrides and case.selector == "input"
    return is_odd_input + is_computed + (case.overrides or several)


def _is_specific(value: Constant) -> bool:
    """Return whether a value looks like somebody's example, and not like a unit or a keyword."""
    if isinstance(value, str):
        return bool(re.search(r"\w\W*\s\W*\w|^\W*\d|\d\W\d|\w@\w|\d\w{4,}\d", value))
    return abs(value) not in _UNITS and not is_boundary(value)


def _is_unlikely(value: Constant) -> bool:
    is_small = len(value) < 3 if isinstance(value, str) else value in range(-12, 13)
    return _is_specific(value) and not is_small


def _is_round(value: Constant) -> bool:
    return not isinstance(value, str) and value % 5 == 0


def _is_checksum(value: Constant) -> bool:
    return isinstance(value, int) and value > 100_000 and value % 100 != 0 and value.bit_count() > 1


def _resembles(results: Sequence[Constant], inputs: Collection[Constant]) -> bool:
    """Return whether a string is made of much the same letters as an input, as a slug is."""

    def letters(value: Constant) -> set[str]:
        return set(filter(str.isalnum, str(value).lower()))

    pairs = (
        (letters(a), letters(b)) for a in results if isinstance(a, str) for b in inputs if a != b
    )
    return any(
        len(a) > 1 and len(a & b) >= 0.75 * len(a) and len(a & b) >= 0.5 * len(b) for a, b in pairs
    )
