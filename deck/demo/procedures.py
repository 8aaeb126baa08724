"""The demo's agents that follow a built-in procedure, with one prepared response an action."""

from deck.demo.agent import Agent

_RELEASE: dict[str, object] = {
    "judge_readiness": {
        "decision": "ready",
        "rationale": "One commit since v1.0.0, and no signature changes.",
        "concerns": ["Totals change for every standard-rated line."],
        "confidence": 0.9,
    },
    "screen_release": {
        "decision": "clear",
        "rationale": "No secrets, and no dependencies.",
        "confidence": 0.8,
    },
    "write_notes": {
        "summary": "1.1.0 follows the new standard tax rate.",
        "changes": ["The standard rate is 20%, up from 19%."],
        "upgrading": ["Issue invoices at the old rate before you upgrade."],
    },
}
_REVIEW: dict[str, object] = {
    "report_probe": {
        "cases": ["An empty invoice totals 0, as test_empty_invoice shows."],
        "undo": "A revert undoes it, apart from invoices that were already sent.",
    },
    "submit_review": {
        "verdict": "approve",
        "summary": "Rounds once instead of on every line, and tests that.",
        "suggestions": ["Test that half a cent rounds up."],
        "rationale": "The new test fails without the change.",
        "confidence": 0.85,
    },
}


def releasing(agent: Agent) -> None:
    """Gets as far as the human step, and goes on from whatever the reviewer answers."""
    checklist = {
        "commit": agent.git("rev-parse", "main"),
        "steps": ["git tag v1.1.0 main", "git push origin v1.1.0"],
        "rollback": "git push origin :v1.1.0",
    }
    agent.begins("release-cut", "release-manager", "Release 1.1.0", version="1.1.0")
    agent.follows({**_RELEASE, "write_checklist": checklist})


def hesitant(agent: Agent) -> None:
    """Has no response to its first decision, which stays pending until a reviewer takes it."""
    intent = "An invoice's total is rounded once."
    agent.begins(
        "pr-review", "senior-dev", "Review the rounding fix", branch="fix-rounding", intent=intent
    )
    agent.follows(_REVIEW)
