"""Checks the `grounding` key, and the actions that move its plan."""

from collections.abc import Iterator

from deck.core.diagnostics import Diagnostic
from deck.core.procedures.lint.sheet import Sheet
from deck.core.procedures.model import Procedure

_KEY = ("grounding",)


def faults(procedure: Procedure, sheet: Sheet) -> Iterator[Diagnostic]:
    moves = {
        ("states", state, "actions", name, "plan"): action.plan
        for state, each in procedure.states.items()
        for name, action in each.actions.items()
        if action.plan
    }
    if (names := procedure.grounding) is None:
        if moves and not sheet.lacks(*_KEY):
            message, advice = (
                "There is no plan to move.",
                "Name a keyword parameter as `grounding`.",
            )
            yield sheet.fault("missing_key", next(iter(moves)), message, advice)
        return
    for key, name in (("keyword", names.keyword), ("problem", names.problem)):
        if name and name not in procedure.params and not sheet.lacks("params", name):
            yield sheet.unknown("unknown_param", (*_KEY, key), "parameter", name, procedure.params)
    if (param := procedure.params.get(names.keyword)) and param.optional:
        message = f"A plan needs a keyword, so {names.keyword} cannot be optional."
        place = ("params", names.keyword, "optional")
        yield sheet.fault("contradictory_keys", place, message, "Remove `optional`.")
    if "advance" not in moves.values() and not any(lost[0] == "states" for lost in sheet.lost):
        message, advice = "No action advances the plan.", "Give one `plan: advance`."
        yield sheet.doubt("no_effect", _KEY, message, advice)
