"""Asks before an agent's code runs with the reviewer's own rights."""

from collections.abc import Callable, Sequence

from textual.content import Content

from deck.core.runs import Summary
from deck.ui.dialogs.typed import ConfirmDialog
from deck.ui.views.ink import STRONG, WARN, ink, paragraphs, prose

_WARNING = (
    "No sandbox works on this machine. The gates would run the agent's code as you, "
    "within reach of your files and keys. `deck doctor` says how to get a sandbox."
)


class UnsandboxedDialog(ConfirmDialog):
    def __init__(self, run: Summary, start: Callable[[], None]) -> None:
        super().__init__("Verify without a sandbox", "run the gates", start, word="yes")
        self._run = run
        self.frame.add_class("alarming")

    def facts(self, width: int) -> Sequence[Content]:
        title = ink(self._run.task or self._run.run_id, STRONG)
        return paragraphs([title], prose(_WARNING, width, lead=ink("▲ ", WARN)))
