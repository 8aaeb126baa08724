"""Joins a plan to the course of any procedure that has the `grounding` key."""

from collections.abc import Mapping
from typing import Any

from deck.core.grounding.fold import moved
from deck.core.grounding.planner import Plan, valid_keyword
from deck.core.grounding.records import Grounding
from deck.core.procedures.conditions import in_words
from deck.core.procedures.course import Course
from deck.core.procedures.options import PROVIDE_PARAMS


def opened(course: Course, params: Mapping[str, Any]) -> Grounding | None:
    """None if the procedure follows no plan. Raises DeckError for a bad keyword."""
    if (names := course.procedure.grounding) is None:
        return None
    keyword = valid_keyword(params.get(names.keyword), f"params.{names.keyword}")
    problem = params.get(names.problem) if names.problem else course.task
    return Grounding(course.run_id, (Plan(keyword, in_words(problem or ""), course.since or 0),))


def after(
    course: Course,
    action: str,
    response: object,
    *,
    commit: str | None = None,
    signed: bool = False,
) -> Grounding | None:
    """The course's grounding once this decision is taken. Raises DeckError if it cannot be."""
    if course.paused:
        return course.grounding
    if course.phase == "params" and action == PROVIDE_PARAMS:
        said = response if isinstance(response, dict) else {}
        return opened(course, {**said, **course.params})
    own = course.here.actions.get(action) if course.phase in ("choice", "human") else None
    if not (own and own.plan and course.grounding):
        return course.grounding
    now = course.since or 0
    return moved(course.grounding, own.plan, response, now=now, commit=commit, signed=signed)
