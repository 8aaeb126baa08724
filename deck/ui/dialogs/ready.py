"""Asks before a draft is marked ready, which tells everyone who watches the repository."""

from collections.abc import Callable, Sequence

from textual.content import Content

from deck.core.runs import Summary
from deck.ui.dialogs.typed import ConfirmDialog
from deck.ui.views.ink import STRONG, ink, paragraphs, prose

_EFFECT = (
    "GitHub will ask its reviewers for a review, and may start more checks. Nothing is merged."
)


class ReadyDialog(ConfirmDialog):
    def __init__(self, run: Summary, mark: Callable[[], None]) -> None:
        super().__init__("Mark the draft ready", "mark it ready", mark, word="ready")
        self._run = run

    def facts(self, width: int) -> Sequence[Content]:
        return paragraphs([ink(self._run.task or self._run.run_id, STRONG)], prose(_EFFECT, width))
