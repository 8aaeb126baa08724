"""The history view."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from deck.core.team.past import BranchPast
from deck.ui.background import in_background
from deck.ui.dialogs.page import PageDialog
from deck.ui.views import past
from deck.ui.views.ink import MUTED, prose

if TYPE_CHECKING:
    from deck.review.desk import Desk


class HistoryDialog(PageDialog):
    def __init__(self, desk: "Desk") -> None:
        super().__init__("History", lambda width: prose("Reading…", width, MUTED))
        self._desk = desk

    def on_mount(self) -> None:
        in_background(self, self._desk.history, self._done, self.show_refusal)

    def _done(self, found: Sequence[BranchPast]) -> None:
        self.page.show(partial(past.page, found))
