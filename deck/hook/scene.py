"""The repositories that a call touches, read only when a rule needs one."""

from __future__ import annotations

from collections.abc import Callable

TYPE_CHECKING = False  # in place of typing's, whose import is slow
if TYPE_CHECKING:
    from deck.hook.repository import Repository


class Scene:
    def __init__(self, folder: str) -> None:
        self.folder = folder  # the agent's own
        self._repositories: dict[str, Repository] = {}
        self._changes: list[Callable[[], None]] = []

    def later(self, change: Callable[[], None]) -> None:
        """Note what a command does to a repository, in case a later command's verdict needs it."""
        self._changes.append(change)

    def repository(self, folder: str) -> Repository:
        """As the commands so far would leave it."""
        from deck.hook.repository import Repository, workspace_of

        changes, self._changes = self._changes, []
        for change in changes:
            change()
        workspace = workspace_of(folder)
        key = str(workspace.root) if workspace else folder
        if key not in self._repositories:
            self._repositories[key] = Repository(workspace, workspace or workspace_of(self.folder))
        return self._repositories[key]
