"""Asks before a run is aborted or archived. Neither needs a key, and neither can be undone."""

from collections.abc import Callable, Sequence

from textual.content import Content

from deck.core.runs import Summary
from deck.core.text import one_line
from deck.ui.dialogs.typed import ConfirmDialog, TypedDialog, edited
from deck.ui.views.ink import MUTED, STRONG, ink, label, line, paragraphs, prose

_ABORTS = "The run ends for good, with any question or request that it has. Its branch stays."
_ARCHIVES = "The run leaves the queue for good. Its files stay, and the filter `archived` shows it."


class AbortDialog(TypedDialog):
    def __init__(self, run: Summary, abort: Callable[[str], None]) -> None:
        super().__init__("Abort", "abort", "end the run")
        self._run, self._abort = run, abort
        self._reason, self._explaining = "", False
        self.frame.add_class("alarming")

    def facts(self, width: int) -> Sequence[Content]:
        if self._explaining:
            reason = prose(self._reason, width - 1, lead=label("reason"))
            reason[-1] = line(reason[-1], ink(" ", "reverse"))
        else:
            text = self._reason or "none; Tab to give the agent one"
            reason = prose(text, width, "" if self._reason else MUTED, lead=label("reason"))
        return paragraphs(_about(self._run, _ABORTS, width), reason)

    def prompt(self, width: int) -> Sequence[Content]:
        return [ink(""), ink("")] if self._explaining else super().prompt(width)

    def keys(self) -> Sequence[tuple[str, str]]:
        if self._explaining:
            return [("enter", "keep the reason"), ("esc", "cancel")]
        return [*super().keys(), ("tab", "reason")]

    def paste(self, text: str) -> None:
        if self._explaining:
            self._reason += one_line(text)
        else:
            super().paste(text)

    def press(self, key: str, character: str) -> None:
        if key in ("tab", "shift+tab") or (self._explaining and key == "enter"):
            self._explaining = not self._explaining
        elif self._explaining and key != "escape":
            self._reason = edited(self._reason, key, character)
        else:
            super().press(key, character)

    def confirmed(self) -> None:
        self._abort(self._reason)
        self.close()


class ArchiveDialog(ConfirmDialog):
    """Nothing is lost, so Enter is enough."""

    def __init__(self, run: Summary, archive: Callable[[], None]) -> None:
        super().__init__("Archive", "archive", archive)
        self._run = run

    def facts(self, width: int) -> Sequence[Content]:
        return _about(self._run, _ARCHIVES, width)


def _about(run: Summary, effect: str, width: int) -> list[Content]:
    return paragraphs([ink(run.task or run.run_id, STRONG)], prose(effect, width))
