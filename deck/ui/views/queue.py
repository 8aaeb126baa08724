"""The queue's rows, and the pages for a problem and for an empty queue."""

import time
from collections.abc import Hashable, Iterable, Sequence
from pathlib import PurePath
from typing import NamedTuple

from textual.content import Content

from deck.model.diagnostics import Diagnostic
from deck.model.gate_progress import with_times
from deck.model.queue import Group, QueueSection, silence
from deck.model.runs import Summary
from deck.model.text import count
from deck.model.times import age
from deck.ui.views.stacks import row_mark, with_relations
from deck.ui.views.status_marks import need_mark
from deck.ui.views.text import (
    ACCENT,
    BAD,
    BLANK,
    GOOD,
    MUTED,
    STRONG,
    WARN,
    cell,
    dot_joined,
    heading,
    line,
    paragraphs,
    styled,
    with_tilde,
    wrapped,
)

_TITLES: dict[Group, str] = {
    "human": "Needs you",
    "problems": "Problems",
    "batch": "Ready to land",
    "reviewers": "Waiting on other reviewers",
    "agent": "Waiting on an agent",
    "gates": "Gates running",
    "idle": "Idle agents",
    "done": "Done",
}
_MARK_WIDTH, _AGE_WIDTH, _MAX_AGENT_WIDTH = 12, 5, 11
_SECOND_LINE_WIDTH = 39
_NOT_ASKED_WIDTH = len("  not asked again…")
_ROWS_MEASURED = 100


class GroupHeading(NamedTuple):
    """The heading of a group of rows, with the number of rows in it."""

    group: Group
    size: int


class SecondLine(NamedTuple):
    """The line below an open run on a wide screen, with its agent, size and note."""

    run: Summary


class QueueColumns(NamedTuple):
    """The widths of the columns that only some queues need. Each includes its gap, or is 0."""

    repo: int = 0
    agent: int = 0
    size: int = 0
    two_lines: bool = False  # An open run has a `SecondLine`.
    mark: int = _MARK_WIDTH


QueueRow = Summary | SecondLine | Diagnostic | GroupHeading | None  # None is a blank line


def rows_of(sections: Sequence[QueueSection], *, wide: bool) -> list[QueueRow]:
    """Flatten sections into rows.

    A wide screen has lines to spare, so it spaces the sections, and gives each open run two.
    """
    rows: list[QueueRow] = []
    for section in sections:
        rows += [None] * wide + [GroupHeading(section.group, len(section.entries))]
        if wide and section.group not in ("done", "problems"):
            runs = (each for each in section.entries if isinstance(each, Summary))
            rows += (row for run in runs for row in (run, SecondLine(run)))
        else:
            rows += section.entries
    return rows[wide:]


def is_second_line(row: QueueRow) -> bool:
    return isinstance(row, SecondLine)


def identify(row: QueueRow) -> Hashable | None:
    """Return a row's identity for selection, or None for a heading or a blank line."""
    if isinstance(row, Summary):
        return row.key
    return row if isinstance(row, Diagnostic) else None


def columns_for(
    open_runs: Sequence[Summary], repos: Iterable[str | None], *, wide: bool
) -> QueueColumns:
    """Return the columns for a queue. The repository has one only if the rows differ in it."""
    names = {repo or "" for repo in repos}
    repo = _column_width(map(_repo, names), 14) if len(names) > 1 else 0
    mark = max([_MARK_WIDTH, *(need_mark(run).cell_length + 1 for run in open_runs if run.prompt)])
    if wide:
        return QueueColumns(repo, two_lines=True, mark=mark)
    agent = _column_width((run.agent or "" for run in open_runs), _MAX_AGENT_WIDTH)
    size = _column_width((_size(run).plain for run in open_runs), 16)
    return QueueColumns(repo, agent, size, mark=mark)


def width_needed(rows: Sequence[QueueRow], columns: QueueColumns) -> int:
    """Return the width that shows the first rows' titles whole, on a wide screen.

    Notes change often, so they get a fixed allowance.
    """
    needed = _SECOND_LINE_WIDTH + columns.repo
    for row in rows[:_ROWS_MEASURED]:
        if isinstance(row, Summary):
            needed = max(needed, columns.mark + _title(row).cell_length + _AGE_WIDTH)
        elif isinstance(row, Diagnostic):
            needed = max(needed, _problem(row).cell_length)
    return needed


def draw(row: QueueRow, width: int, columns: QueueColumns) -> Content:
    """Render one row."""
    if row is None:
        return BLANK
    if isinstance(row, GroupHeading):
        title = _TITLES[row.group]
        drawn = styled(title.upper(), f"bold {ACCENT}") if row.group == "human" else heading(title)
        return line(drawn, styled(str(row.size), MUTED), gap="  ")
    if isinstance(row, Diagnostic):
        return _problem(row)
    if isinstance(row, SecondLine):
        return _second_line(row.run, columns)
    changed_at = row.prompt.since if row.prompt else row.updated_at or row.created_at
    when = styled((age(time.time() - changed_at) if changed_at else "").rjust(_AGE_WIDTH), MUTED)
    mark, room = cell(need_mark(row), columns.mark), width - columns.mark - _AGE_WIDTH
    if columns.two_lines and row.waiting_on:
        return line(mark, cell(_title(row), room), when)
    # The columns give way, one by one, before the title becomes too short to read.
    repo = columns.repo if room >= 39 else 0
    size = columns.size if row.waiting_on and room - repo - columns.size >= 36 else 0
    size = 0 if row.prompt else size  # What it wants to run matters more.
    agent = columns.agent if room - repo - columns.size - columns.agent >= 36 else 0
    return line(
        mark,
        cell(cell(styled(_repo(row.repo or ""), MUTED), repo - 2), repo),
        cell(cell(styled(row.agent or "", MUTED), agent - 2), agent),
        _title_and_note(row, room - repo - agent - size),
        cell(line(styled(" " * (size - _size(row).cell_length)), _size(row)), size),
        when,
    )


def _title_and_note(run: Summary, room: int) -> Content:
    """The title identifies the row, so the note is cut first, and dropped if too little is left."""
    title, note = _title(run), _note(run)
    spare = max(room - title.cell_length, room // 3 if room >= 39 else 0)
    if silence(run, time.time()) and room >= 2 * note.cell_length:
        spare = note.cell_length + 2
    if run.unasked and room >= 2 * _NOT_ASKED_WIDTH:
        spare = max(spare, _NOT_ASKED_WIDTH)
    if run.prompt:
        spare = max(spare, room * 3 // 5)
    width = min(note.cell_length + 2, spare) if spare >= min(note.cell_length + 2, 12) else 0
    return line(cell(title, room - width), cell(line(styled("  "), note), width))


def _second_line(run: Summary, columns: QueueColumns) -> Content:
    repo = styled(_repo(run.repo or "") if columns.repo else "", MUTED)
    agent = styled(run.agent or "", MUTED).truncate(_MAX_AGENT_WIDTH, ellipsis=True)
    # The size would push these notes off the line.
    size = BLANK if run.unasked or run.prompt else _size(run)
    return line(styled("  "), dot_joined(repo, agent, size, _note(run)))


def _title(run: Summary) -> Content:
    name = styled(run.title, "" if run.waiting_on else MUTED)
    return line(styled("draft", WARN) if run.draft else BLANK, row_mark(run), name, gap=" ")


def _note(run: Summary) -> Content:
    """Return a run's note, with the number of open gaps that the header and the tab also count."""
    if run.prompt:
        return styled(run.prompt.text)
    note = silence(run, time.time()) or with_times(run.note, run.activity, time.time())
    gaps = count(run.open_gaps, "gap")
    if run.open_gaps and not (note.startswith(gaps) or f", {gaps}" in note):
        note = f"{note}, {gaps}" if run.unasked and run.need != "question" else f"{gaps}, {note}"
    if run.session and not run.is_session:
        # The end of a note is cut first, so the session leads only when it is the agent's turn.
        parts = (f"agent {run.session.state}", note)
        note = ", ".join(filter(None, parts if run.waiting_on == "agent" else parts[::-1]))
    return styled(with_relations(run, note), MUTED)


def _size(run: Summary) -> Content:
    if run.added is None:
        return BLANK
    return line(styled(f"+{run.added}", GOOD), styled(f"−{run.removed}", BAD), gap=" ")


def _problem(problem: Diagnostic) -> Content:
    mark = styled("! problem", BAD if problem.severity == "error" else WARN)
    place = "/".join(PurePath(problem.path).parts[-2:])
    return line(
        cell(mark, _MARK_WIDTH), line(styled(place), styled(problem.message, MUTED), gap="  ")
    )


def _column_width(texts: Iterable[str], limit: int) -> int:
    longest = max((styled(text).cell_length for text in set(texts)), default=0)
    return min(longest, limit) + 2 if longest else 0


def marked(drawn: Content, is_marked: bool) -> Content:
    """Put the mark column before a row of the queue."""
    return line(styled("● " if is_marked else "  ", ACCENT), drawn)


def problem_page(problem: Diagnostic, width: int) -> list[Content]:
    place = f"{problem.path}:{problem.line}" if problem.line else problem.path
    return paragraphs(
        wrapped(with_tilde(place), width, STRONG),
        wrapped(problem.message, width),
        wrapped(problem.suggestion, width, lead=styled("→ ", ACCENT)) if problem.suggestion else [],
        [styled(f"{problem.severity} · {problem.code}", MUTED)],
    )


def empty_page(sources: Sequence[str], width: int, *, outside_repository: bool) -> list[Content]:
    """Return the page that says why the queue is empty, and how to fill it."""
    title, reason = "No runs yet", "A run appears here as soon as an agent asks for a merge."
    commands = {
        "deck init": "write a policy for this project, once",
        "deck request BRANCH": "ask for a merge, and start the gates",
    }
    if outside_repository:
        title = "Not in a git repository"
        reason = "deck reviews the work in a project. Quit, and start it in one, or name one:"
        commands = {
            "deck PATH": "open a project on this machine",
            "deck HOST:PATH": "open one over SSH",
            "deck github:OWNER/REPO": "open a repository's pull requests",
        }
    commands["deck demo"] = "try it on a scratch repository"
    indent = max(map(len, commands)) + 6
    return paragraphs(
        [styled(title, STRONG)],
        wrapped(reason, width),
        [
            row
            for command, text in commands.items()
            for row in wrapped(
                text, width, MUTED, lead=cell(styled(f"  {command}", ACCENT), indent)
            )
        ],
        wrapped("\n".join(map(with_tilde, sources)), width, MUTED, lead=styled("Watching ", MUTED))
        if sources
        else [],
    )


def _repo(name: str) -> str:
    return name.rstrip("/").rpartition("/")[2]
