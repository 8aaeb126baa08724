"""What LexRunner would say about a run. None of it is on disk, so deck works it out."""

from collections import Counter
from collections.abc import Mapping, Sequence

from deck.core.lexrunner_fields import Fields, objects, text, when
from deck.core.runs import Option, PendingDecision

DecisionPoints = Mapping[str, PendingDecision]  # by state

_PAUSE = Option("pause", "Pause the run.")
_ABORT = Option("abort", "Abort the run.", risk_level="medium")
_RESTART = Option("restart", "Start a new run with the same parameters.")
_CARRY_ON = (Option("continue", "Carry on."), _PAUSE, _ABORT)

NEXT_OPTIONS: Mapping[str, tuple[Option, ...]] = {
    "planning": _CARRY_ON,
    "executing": _CARRY_ON,
    "gated": (
        Option("continue", "Carry on once the gate passes."),
        Option("retry", "Run the failing gate again."),
        Option("skip", "Skip the current gate.", requires_llm_decision=True, risk_level="medium"),
        _PAUSE,
        _ABORT,
    ),
    "paused": (Option("resume", "Resume the run."), _ABORT),
    "failed": (
        Option("retry", "Try again what failed."),
        _RESTART,
        Option("abort", "Give the run up for good.", risk_level="low"),
    ),
    "completed": (_RESTART,),
    "aborted": (_RESTART,),
}

_VIOLATION_FLAGS = {
    "DIRECT_MERGE": "direct-merge-attempted",
    "BYPASS_GATES": "gates-bypassed",
    "MODIFY_CI_CONFIG": "ci-config-modified",
}


def _point(prompt: str, *actions: str) -> PendingDecision:
    options = tuple(Option(action, requires_llm_decision=True) for action in actions)
    return PendingDecision(prompt, options, inferred=True)


KNOWN_PROCEDURES: Mapping[str, DecisionPoints] = {
    "merge-weave-main": {
        "decision_gate_failure": _point("A gate failed. What next?", "retry", "skip", "abort")
    },
    "pr-review": {
        "decision_findings": _point(
            "The findings are in. What is the verdict?",
            *("approve", "request_changes", "needs_more_context", "abort"),
        )
    },
}


def options_in(fields: Fields, name: str) -> tuple[Option, ...]:
    """A list of options as LexRunner spells them, or of bare actions."""
    listed = fields.get(name)
    entries = listed if isinstance(listed, list) else []
    return tuple(
        Option(
            action,
            text(option, "description") or "",
            option.get("requiresLLMDecision") is True,
            text(option, "riskLevel"),
        )
        for option in (one if isinstance(one, dict) else {"action": one} for one in entries)
        if (action := text(option, "action"))
    )


def decision_points(procedure: Fields) -> DecisionPoints:
    return {
        state: PendingDecision(
            text(point, "prompt") or f"Decide how to leave {state}.",
            options_in(point, "options"),
            inferred=True,
        )
        for point in objects(procedure, "decisionPoints")
        if (state := text(point, "state"))
    }


def risk_flags(failures: Sequence[Fields]) -> tuple[str, ...]:
    violations = [line for line in failures if text(line, "violation")]
    severities = Counter(text(line, "severity") for line in violations)
    kinds = {text(line, "violation") for line in violations}
    counts = {
        "violations": len(violations),
        "critical-violations": severities["critical"],
        "error-violations": severities["error"],
    }
    return (
        *(f"{name}:{number}" for name, number in counts.items() if number),
        *(flag for kind, flag in _VIOLATION_FLAGS.items() if kind in kinds),
    )


def pending_decision(
    state: str, points: DecisionPoints, decisions: Sequence[Fields], failures: Sequence[Fields]
) -> PendingDecision | None:
    """Inferred: `gated` alone may only mean that gates are running, so it needs a failure too."""
    entries = [when(line) for line in decisions if text(line, "to", "state_after") == state]
    entered = entries[-1] if entries else None
    if point := points.get(state):
        return PendingDecision(point.prompt, point.options, entered, inferred=True)
    since = [line for line in failures if "gate" in line and (when(line) or 0) >= (entered or 0)]
    if state != "gated" or not since:
        return None
    gates = ", ".join(dict.fromkeys(text(line, "gate") or "A gate" for line in since))
    prompt = f"{gates} failed. What next?"
    return PendingDecision(prompt, NEXT_OPTIONS[state], when(since[0]), inferred=True)
