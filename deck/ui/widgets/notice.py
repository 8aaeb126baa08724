"""Says why a key did nothing, just above the footer, until the next key."""

from textual.timer import Timer

from deck.ui.rebinding import keymap
from deck.ui.views.ink import WARN, ink, prose
from deck.ui.widgets.lines import Page

_SECONDS = 10


class Notice(Page, can_focus=False):
    _timer: Timer | None = None

    def say(self, reason: str) -> None:
        self.hide()
        reason = keymap().worded(reason)
        lead = ink("▲ ", WARN)
        self.show(
            lambda width: [
                row for part in reason.split("\n") for row in prose(part, width, lead=lead)
            ]
        )
        self.add_class("shown")
        self._timer = self.set_timer(_SECONDS, self.hide)

    def hide(self) -> None:
        if self._timer:
            self._timer.stop()
        self.remove_class("shown")
