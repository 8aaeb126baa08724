"""Checks that checkReceipt, verifyReceipt and the snapshot parameter come together."""

from collections.abc import Iterator

from deck.core.diagnostics import Diagnostic
from deck.core.procedures.lint.sheet import Sheet
from deck.core.procedures.model import Procedure, State
from deck.core.tasks.records import SNAPSHOT


def faults(procedure: Procedure, sheet: Sheet) -> Iterator[Diagnostic]:
    states = procedure.states
    mended = not sheet.lost  # What is missing may only be misspelt.
    for name, state in states.items():
        place = ("states", name, "verifyReceipt")
        if state.verify_receipt and state.merge:
            message, advice = f"{name} has both merge and verifyReceipt.", "Verify a state earlier."
            yield sheet.fault("contradictory_keys", place, message, advice)
        if state.verify_receipt and mended and not state.on_fail:
            message, advice = f"{name} has no way on for a bad receipt.", "Give it `onFail`."
            yield sheet.fault("missing_key", place, message, advice)
        if state.verify_receipt and mended and not procedure.takes_receipts:
            message = f"{name} verifies a receipt, but no action takes one."
            yield sheet.fault("missing_key", place, message, "Give an action `checkReceipt: true`.")
        yield from _of_actions(name, state, procedure, sheet)


def _of_actions(
    name: str, state: State, procedure: Procedure, sheet: Sheet
) -> Iterator[Diagnostic]:
    verified = sheet.lost or any(each.verify_receipt for each in procedure.states.values())
    for key, action in state.actions.items():
        place = ("states", name, "actions", key, "checkReceipt")
        if not action.check_receipt:
            continue
        if SNAPSHOT not in procedure.params and not sheet.lacks("params", SNAPSHOT):
            message = f"{key} takes a receipt, but there is no parameter named {SNAPSHOT}."
            advice = f"Add `{SNAPSHOT}: {{schema: {{type: object}}}}` to params."
            yield sheet.fault("unknown_param", place, message, advice)
        if action.response_schema or action.envelope or action.check_result:
            message = f"The response to {key} is a TaskReceipt, which has its own schema."
            advice = "Remove schema, envelope and checkResult."
            yield sheet.fault("contradictory_keys", place, message, advice)
        if not verified:
            message = f"No state verifies the receipt of {key}."
            yield sheet.doubt("no_effect", place, message, "Give one `verifyReceipt: true`.")
