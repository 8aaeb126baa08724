"""Failing tests, one on each row, with where each failed and why."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from textual.content import Content

from deck.model.gates import ContentRef, GateResult, TestFailure
from deck.model.text import count
from deck.ui.views.text import BAD, BLANK, MUTED, cell, heading, line, styled, wrapped

_MARK = "✗ "
_MESSAGE_WIDTH = 26  # Names and places are shortened to leave this much.
_FEW = 4
_FILE_IN_NAME = re.compile(r"^[^:\s]+\.py::|^(?:[a-z_]\w*\.)+(?=[A-Z]\w*[#.])")


class FailureRow(NamedTuple):
    """A failing test in the list of gates."""

    gate: GateResult
    failure: TestFailure

    @property
    def traceback(self) -> ContentRef | None:
        """The traceback, or None if the report had none."""
        return ContentRef(text=self.failure.traceback) if self.failure.traceback else None

    @property
    def ends_with_cause(self) -> bool:
        """Whether the traceback is Python's, which has the error last."""
        return (self.failure.path or "").endswith(".py")


class FailureColumns(NamedTuple):
    """The column widths of a table of failing tests."""

    name: int
    place: int
    short_names: bool  # without the file or package, which the place shows
    short_places: bool  # without the folders

    @classmethod
    def fitting(cls, failures: Sequence[TestFailure], width: int) -> "FailureColumns":
        """Return the least abbreviated columns that leave room for the messages."""
        message = min(max((len(each.message) for each in failures), default=0), _MESSAGE_WIDTH)
        room = width - len(_MARK) - (message and message + 2)
        for short_names, short_places in ((False, False), (True, False), (True, True)):
            name = max((_name(each, short_names).cell_length for each in failures), default=0)
            place = max((_place(each, short_places).cell_length for each in failures), default=0)
            if name + (place and place + 2) <= room:
                return cls(name, place, short_names, short_places)
        place = min(place, width // 3)
        return cls(min(name, max(room - (place and place + 2), width // 3)), place, True, True)

    def row(self, failure: TestFailure, width: int) -> Content:
        return line(
            line(styled(_MARK, BAD), _without_middle(_name(failure, self.short_names), self.name)),
            _without_middle(_place(failure, self.short_places), self.place),
            styled(failure.message),
            gap="  ",
        ).truncate(width, ellipsis=True)


def failure_lines(gates: Sequence[GateResult], width: int, height: int = 0) -> list[Content]:
    """Return a count and the first failing tests. A taller pane, by `height`, gets more."""
    failed = [gate for gate in gates if gate.failed_tests]
    if not (total := sum(len(gate.failed_tests) for gate in failed)):
        return []
    limit = max(_FEW, (height - 14) // 2)
    limit += total == limit + 1  # The line that counts the rest would take its place.
    shown = [each for gate in failed for each in gate.first_failures(limit)][:limit]
    columns = FailureColumns.fitting(shown, width)
    reported = all(gate.status == "reported" for gate in failed)
    title = line(
        heading(count(total, "failing test")), styled("  as reported", MUTED) if reported else BLANK
    )
    rest = styled(f"  and {total - len(shown):,} more in the Gates tab", MUTED)
    return [title, *(columns.row(each, width) for each in shown), *[rest] * (total > len(shown))]


def failure_notes(row: FailureRow, width: int) -> list[Content]:
    """Return the selected test's whole id and place, and its message if no traceback shows it."""
    failure = row.failure
    rows = wrapped(failure.name, width) + (
        wrapped(failure.place, width, MUTED) if failure.place else []
    )
    if len(rows) == 2 and line(*rows, gap="  ").cell_length <= width:
        rows = [line(*rows, gap="  ")]
    if failure.traceback:
        return rows
    missing = "deck has no traceback for this test." + (" This is the log." if row.gate.log else "")
    return [*rows, *wrapped(f"{failure.message} {missing}".strip(), width, MUTED)]


def _name(failure: TestFailure, short: bool) -> Content:
    return styled(_FILE_IN_NAME.sub("", failure.name) if short and failure.path else failure.name)


def _place(failure: TestFailure, short: bool) -> Content:
    return styled(failure.place.rpartition("/")[2] if short else failure.place, MUTED)


def _without_middle(content: Content, width: int) -> Content:
    """Fit text to `width`, and keep its end unless cutting a test's parameters is enough."""
    if content.cell_length > width > 8 and not 0 < content.plain.find("[") < width - 1:
        end = content[-(width // 2) :]
        content = line(cell(content, width - end.cell_length), end)
    return cell(content, width)
