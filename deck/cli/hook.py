"""`deck hook claude|codex`. A client takes exit code 2 for a denial, so no fault may give it."""

from __future__ import annotations

import json
import os
import signal
import sys

from deck.hook.denial import Denial
from deck.hook.judge import judge

TYPE_CHECKING = False  # in place of typing's, whose import is slow
if TYPE_CHECKING:
    from argparse import Namespace

_SECONDS = 5  # below the time limit that `deck init` gives the client


class _OutOfTime(BaseException):
    """No `except Exception` on the way up may swallow it."""


def run(args: Namespace) -> int:
    return answer(args.client)


def answer(client: str) -> int:
    """Read one call from standard input, and print a denial or nothing."""
    outcome = "the call was not checked"
    signal.signal(signal.SIGALRM, _give_up)
    signal.setitimer(signal.ITIMER_REAL, _SECONDS)
    try:
        call = json.loads(sys.stdin.buffer.read().decode(errors="replace"))
        if call.get("hook_event_name", "PreToolUse") != "PreToolUse":
            return 0
        folder = os.path.abspath(call.get("cwd") or ".")
        given = call.get("tool_input")
        if isinstance(given, dict) and (denial := judge(call["tool_name"], given, folder)):
            # Said first, so that it stands whatever becomes of the record.
            _deny(denial)
            outcome = "the denial was not logged"
            _record(denial, client, call, folder)
    except (Exception, _OutOfTime) as cause:
        print(f"deck hook: {outcome}: {ascii(cause)[:300]}", file=sys.stderr)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return 0


def _give_up(*_: object) -> None:
    raise _OutOfTime(f"{_SECONDS} seconds have passed")


def _deny(denial: Denial) -> None:
    verdict = {
        "hookEventName": "PreToolUse",
        "permissionDecision": "deny",
        "permissionDecisionReason": denial.reason,
    }
    print(json.dumps({"hookSpecificOutput": verdict}), flush=True)


def _record(denial: Denial, client: str, call: dict[str, object], folder: str) -> None:
    from deck.core.risks import TRIAL_KEY
    from deck.hook.record import record

    if not call.get(TRIAL_KEY):
        record(denial, client, str(call.get("session_id") or "")[:200], folder)
