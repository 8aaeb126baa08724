"""The queue: which runs it shows, under which heading, and in what order."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from deck.core.diagnostics import Diagnostic
from deck.core.runs import Need, Summary
from deck.core.text import count

Group = Literal["human", "problems", "agent", "gates", "done"]

_NEEDS: dict[str, int] = {need: rank for rank, need in enumerate(get_args(Need))}
_REWORK = ("gap", "failed", "conflict", "returned")
_ARCHIVED = ("archived", "is:archived")
_QUIET_SECONDS = 300


@dataclass(frozen=True)
class Section:
    group: Group
    entries: tuple[Summary | Diagnostic, ...]


@dataclass(frozen=True)
class Counts:
    need_you: int
    gaps: int
    rework: int  # an agent must mend them, and may not have begun
    running: int
    done: int


def group_of(run: Summary) -> Group:
    return run.waiting_on or "done"


def silence(run: Summary, now: float) -> str | None:
    """`silent for 12 min`, if it is the agent's turn and the run has not changed for a while."""
    last = run.updated_at or run.created_at
    if run.waiting_on != "agent" or last is None or now - last < _QUIET_SECONDS:
        return None
    minutes = int((now - last) // 60)
    if minutes < 120:
        return f"silent for {minutes} min"
    hours = minutes // 60
    return f"silent for {hours} h" if hours < 48 else f"silent for {count(hours // 24, 'day')}"


def counts(runs: Iterable[Summary]) -> Counts:
    """Archived runs are not counted, and no filter changes the count."""
    live = [run for run in runs if not run.archived]
    groups = Counter(map(group_of, live))
    gaps = sum(run.need == "gap" for run in live)
    rework = sum(run.waiting_on == "agent" and run.need in _REWORK for run in live)
    running = groups["agent"] + groups["gates"] - rework
    return Counts(groups["human"], gaps, rework, running, groups["done"])


def arrange(
    runs: Iterable[Summary], problems: Iterable[Diagnostic] = (), query: str = ""
) -> tuple[Section, ...]:
    """Group what matches every word of `query`. `-word` excludes; `archived` shows the archive."""
    words = query.casefold().split()
    archive = any(word in _ARCHIVED for word in words)
    terms = [word for word in words if word not in (*_ARCHIVED, "-")]
    groups: dict[Group, list[Summary | Diagnostic]] = {group: [] for group in get_args(Group)}
    for run in sorted((run for run in runs if run.archived == archive), key=_place):
        if not terms or _matches(terms, _searchable(run)):
            groups[group_of(run)].append(run)
    if not archive:
        groups["problems"] = [
            problem
            for problem in sorted(dict.fromkeys(problems), key=lambda each: (each.path, each.code))
            if _matches(terms, f"problem {problem}")
        ]
    return tuple(Section(group, tuple(entries)) for group, entries in groups.items() if entries)


def _place(run: Summary) -> tuple[int, float, str, str]:
    """Open runs go by when they began, so that a busy agent does not shuffle the rows."""
    if run.waiting_on is None:
        return 0, -(run.updated_at or run.created_at or 0), run.run_id, run.source
    return _NEEDS[run.need], -(run.created_at or run.updated_at or 0), run.run_id, run.source


def _searchable(run: Summary) -> str:
    fields = (run.need, run.state, run.repo, run.task, run.note, run.mode, run.procedure)
    return " ".join(filter(None, (*fields, run.run_id, "draft" * run.draft)))


def _matches(terms: list[str], text: str) -> bool:
    text = text.casefold()
    return all(term[1:] not in text if term[0] == "-" else term in text for term in terms)
