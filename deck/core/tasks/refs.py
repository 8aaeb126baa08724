"""The names of what a task leaves in the workspace's repository."""

TASK_REFS = "refs/deck/tasks/"
_BRANCHES = "deck-task/"


def branch_of(run_id: str) -> str:
    return _BRANCHES + run_id


def run_behind(branch: str) -> str | None:
    return branch.removeprefix(_BRANCHES) if branch.startswith(_BRANCHES) else None
