"""The rows of the queue, and what stands in for them when there are none."""

import time
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from textual.content import Content

from deck.core.diagnostics import Diagnostic
from deck.core.queue import Group, Section, silence
from deck.core.runs import Summary
from deck.core.times import age
from deck.ui.views.ink import (
    ACCENT,
    BAD,
    BLANK,
    MUTED,
    STRONG,
    WARN,
    cell,
    heading,
    homely,
    ink,
    line,
    paragraphs,
    prose,
)
from deck.ui.views.marks import need_mark

_TITLES: dict[Group, str] = {
    "human": "Needs you",
    "problems": "Problems",
    "reviewers": "Waiting on other reviewers",
    "agent": "Waiting on an agent",
    "gates": "Gates running",
    "done": "Done",
}
_MARK, _AGE = 12, 5


@dataclass(frozen=True)
class Heading:
    group: Group
    size: int


Row = Summary | Diagnostic | Heading | None  # None is a blank line


def rows_of(sections: Sequence[Section], *, airy: bool) -> list[Row]:
    rows: list[Row] = []
    for section in sections:
        if airy:
            rows.append(None)
        rows += [Heading(section.group, len(section.entries)), *section.entries]
    return rows[airy:]


def identify(row: Row) -> Hashable | None:
    if isinstance(row, Summary):
        return row.key
    return row if isinstance(row, Diagnostic) else None


def repo_width(repos: Iterable[str | None]) -> int:
    """No column is spent on a name that every row shares."""
    names = {repo or "" for repo in repos}
    return min(max(len(_repo(name)) for name in names), 14) + 2 if len(names) > 1 else 0


def draw(row: Row, width: int, repos: int) -> Content:
    if row is None:
        return BLANK
    if isinstance(row, Heading):
        title = _TITLES[row.group]
        drawn = ink(title.upper(), f"bold {ACCENT}") if row.group == "human" else heading(title)
        return line(drawn, ink(str(row.size), MUTED), gap="  ")
    if isinstance(row, Diagnostic):
        mark = ink("! problem", BAD if row.severity == "error" else WARN)
        place = "/".join(PurePath(row.path).parts[-2:])
        return line(cell(mark, _MARK), line(ink(place), ink(row.message, MUTED), gap="  "))
    repos = repos if width >= 56 else 0
    room = width - _MARK - repos - _AGE
    silent = silence(row, time.time())
    name = ink(row.task or row.run_id, "" if row.waiting_on else MUTED)
    task = line(ink("draft", WARN) if row.draft else BLANK, name, gap=" ")
    note = ink(silent or row.note, MUTED)
    moment = row.updated_at or row.created_at
    # The task says what a row is, so the note gives way first, and goes before it is a stump.
    spare = max(room - task.cell_length, room // 3 if room >= 54 else 0)
    if silent and room >= 2 * note.cell_length:
        spare = note.cell_length + 2
    notes = min(note.cell_length + 2, spare) if spare >= min(note.cell_length + 2, 12) else 0
    return line(
        cell(need_mark(row), _MARK),
        cell(cell(ink(_repo(row.repo or ""), MUTED), repos - 2), repos),
        cell(task, room - notes),
        cell(line(ink("  "), note), notes),
        ink((age(time.time() - moment) if moment else "").rjust(_AGE), MUTED),
    )


def problem_page(problem: Diagnostic, width: int) -> list[Content]:
    place = f"{problem.path}:{problem.line}" if problem.line else problem.path
    return paragraphs(
        prose(homely(place), width, STRONG),
        prose(problem.message, width),
        prose(problem.suggestion, width, lead=ink("→ ", ACCENT)) if problem.suggestion else [],
        [ink(f"{problem.severity} · {problem.code}", MUTED)],
    )


def empty_page(sources: Sequence[str], width: int) -> list[Content]:
    def command(text: str, what: str) -> list[Content]:
        return prose(what, width, MUTED, lead=cell(ink(f"  {text}", ACCENT), 25))

    return paragraphs(
        [ink("No runs yet", STRONG)],
        prose("A run appears here as soon as an agent asks for a merge.", width),
        [
            *command("deck init", "write a policy for this project, once"),
            *command("deck request BRANCH", "ask for a merge, and start the gates"),
            *command("deck demo", "try it on a scratch repository"),
        ],
        prose("\n".join(map(homely, sources)), width, MUTED, lead=ink("Watching ", MUTED))
        if sources
        else [],
    )


def _repo(name: str) -> str:
    return name.rstrip("/").rpartition("/")[2]
