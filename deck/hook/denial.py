"""Why a call is denied, and what the agent should do instead."""

from collections.abc import Iterable

MERGE, FORCE, BYPASS, PROTECTION = "merge", "force", "bypass", "protection"

_INSTEAD = {
    MERGE: "Only a reviewer lands a change there. Keep your work on a branch of your own.",
    FORCE: "Add commits instead of rewriting them, or push under a new name.",
    BYPASS: "Let the hooks run, and mend what they report.",
    PROTECTION: "Leave that to a person, and tell your user if it is in your way.",
}
_ASK = (
    "When your branch is ready, call deck's `request_merge` tool (without MCP: `deck request"
    " BRANCH`). This check is early feedback, not the lock, so do not look for a way round it."
)


class Denial(Exception):  # noqa: N818 (a verdict, not an error)
    def __init__(self, kind: str, what: str, branches: Iterable[str | None] = ()) -> None:
        """`what` completes "deck denied ...", and `branches` hold the work that was to move."""
        super().__init__(what)
        self.kind, self.what = kind, what
        self.branches = [branch for branch in branches if branch]
        self.source = ""  # the command as it was typed
        self.folder: str | None = None  # where it would have run

    @property
    def reason(self) -> str:
        return f"deck denied {self.what}. {_INSTEAD[self.kind]} {_ASK}"
