"""Pure rules of `deck prune`: how old is old, and which runs another one relies on."""

import re
from collections.abc import Iterable, Mapping

from deck.core.diagnostics import error
from deck.core.journal import Run

_UNITS = {"s": 1, "h": 3_600, "d": 86_400, "w": 604_800}
_RUN_ID = re.compile(r"[0-9A-Z]{26}")


def parse_age(text: str) -> float:
    """No `m`: someone who meant months would lose all but the last minutes. Raises DeckError."""
    unit = r"s|seconds?|h|hours?|d|days?|w|weeks?"
    if found := re.fullmatch(rf"([0-9]{{1,6}}(?:\.[0-9]+)?) ?({unit})", text.strip().lower()):
        return float(found[1]) * _UNITS[found[2][0]]
    if text.strip() == "0":
        return 0
    message, advice = f'"{text[:40]}" is not an age.', "Write 12h, 30d or 8w, or 0 for any age."
    raise error("bad_value", "--older-than", message, advice)


def size_in_words(size: float) -> str:
    for unit in ("B", "kB", "MB"):
        if size < 999.5:
            return f"{size:.0f} {unit}"
        size /= 1000
    return f"{size:.1f} GB"


def relied_on(users: Iterable[Run], finished: Mapping[str, Run]) -> set[str]:
    """Those of `finished` that `users` need, at first hand or through one another.

    Any mention of an id counts: a plan, a task's branch, an umbrella. Keeping too much is cheap.
    """
    needed: set[str] = set()
    queue = list(users)
    for user in queue:
        named = set(_RUN_ID.findall(" ".join(str(event.fields) for event in user.events)))
        if items := _items_of(user):
            named |= {
                run_id
                for run_id, run in finished.items()
                if run.request and {run.request.branch, run.request.head} & items
            }
        fresh = (named & finished.keys()) - needed
        needed |= fresh
        queue += [finished[run_id] for run_id in fresh]
    return needed


def _items_of(weave: Run) -> set[str]:
    started = [event for event in weave.events if event.type == "weave_started"]
    fields = ("branches", "commits")
    return {str(each) for e in started for name in fields for each in e.mapping(name).values()}
