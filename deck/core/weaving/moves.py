"""The events of a weave that leave a run in its state. Each says whether it counted."""

import re

from deck.core.journal import Event
from deck.core.procedures.course import Course
from deck.core.weaving.records import Attempt, Batch, Weaving


def started(course: Course, event: Event, _: object) -> bool:
    batch = Batch.read(event.fields)
    if course.phase != "weave_due" or course.paused or batch is None:
        return False
    whole = course.here.weave == "umbrella"
    if whole and (batch.only_item or batch.only_gate):
        return False
    earlier = course.weaving
    number, dropped = (earlier.number + 1, earlier.dropped) if earlier else (1, set())
    course.weaving = Weaving(batch, number, course.state, whole, event.at, dropped)
    course.phase = "weave"
    return True


def tried(course: Course, event: Event, _: object) -> bool:
    if (weaving := under_way(course)) is None or (attempt := Attempt.read(event.fields)) is None:
        return False
    weaving.attempt, weaving.problem = attempt, None
    return True


def stopped(course: Course, event: Event, _: object) -> bool:
    if weaving := under_way(course):
        weaving.problem = (event.text("message") or "")[:2000]
    return weaving is not None


def dropped(course: Course, event: Event, _: object) -> bool:
    """It only stops, so it needs no signature. The weave begins again without the item."""
    last, name, base = course.weaving, event.text("item"), event.text("base") or ""
    if last is None or not last.makes_umbrella or course.paused:
        return False
    if name not in last.batch.commits.keys() - last.dropped:
        return False
    if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", base):
        return False
    commits = last.batch.commits
    gone = last.dropped | {each for each in commits if commits[each] == commits[name or ""]}
    batch = last.batch.model_copy(update={"base": base, "again": False})
    course.weaving = Weaving(batch, last.number + 1, last.state, True, event.at, gone)
    course.return_to(last.state, "weave")
    return True


def under_way(course: Course) -> Weaving | None:
    return course.weaving if course.phase == "weave" and not course.paused else None
