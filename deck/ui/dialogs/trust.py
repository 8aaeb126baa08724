"""The trust view. It is worked out when it opens, and closing it stops the work."""

import threading
from functools import partial
from typing import TYPE_CHECKING

from deck.core.trust import Trust
from deck.ui.background import hand_over, in_background
from deck.ui.dialogs.page import PageDialog
from deck.ui.views import trust

if TYPE_CHECKING:
    from deck.review.desk import Desk

_MOST_UPDATES = 100


class TrustDialog(PageDialog):
    def __init__(self, desk: "Desk") -> None:
        super().__init__("Trust", partial(trust.progress, 0, 0))
        self._desk, self._cancel = desk, threading.Event()

    def on_mount(self) -> None:
        gather = partial(self._desk.trust, self._progress, self._cancel)
        in_background(self, gather, self._done, self.show_refusal)

    def on_unmount(self) -> None:
        self._cancel.set()

    def _progress(self, done: int, total: int) -> None:
        """Called on the worker's thread."""
        if done % (total // _MOST_UPDATES + 1) == 0:
            hand_over(self, self.page.show, partial(trust.progress, done, total))

    def _done(self, found: Trust) -> None:
        self.page.show(partial(trust.page, found))
