"""Shows an alarm in full, and takes a reviewer's signed acknowledgement."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from textual.content import Content

from deck.core.board import Alarm
from deck.core.text import clean
from deck.ui.dialogs.signing import SigningDialog
from deck.ui.views.approval import alarm_facts

if TYPE_CHECKING:
    from deck.review.desk import Desk


class AlarmDialog(SigningDialog):
    def __init__(self, desk: "Desk", alarm: Alarm) -> None:
        super().__init__("Alarm", "acknowledge", "sign", refusal="Not acknowledged")
        self._desk, self._alarm = desk, alarm
        self.frame.add_class("alarming")
        if desk.read_only:
            self.start_over("This deck is read-only, so it will not sign.")

    def facts(self, width: int) -> Sequence[Content]:
        return alarm_facts(self._alarm, width)

    def confirmed(self) -> None:
        acknowledge = partial(self._desk.acknowledge_alarm, self._alarm)
        self.sign(
            partial(acknowledge, ask=self.ask, step=self.step, cancel=self.cancel), self._done
        )

    def _done(self, message: str) -> None:
        self.app.notify(clean(message), markup=False)  # It may quote the forge.
        self.close()
