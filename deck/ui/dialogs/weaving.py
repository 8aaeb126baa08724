"""Asks before rows are woven, or an item is dropped. Neither lands anything, so Enter is enough."""

from collections.abc import Callable, Sequence

from textual.content import Content

from deck.core.merging import Candidate
from deck.core.plans.order import Node, dependents
from deck.core.text import count, listed
from deck.core.weaving.matrix import Row, Weave
from deck.ui.dialogs.typed import ConfirmDialog
from deck.ui.views.ink import MUTED, STRONG, WARN, ink, line, paragraphs, prose, short
from deck.ui.views.weave import names_in_columns

_WEAVES = (
    "deck runs the gates on each one and on all together, in the sandbox, and sets aside what "
    "fails. The rest become one request, on a new branch. Nothing lands until you sign that."
)
_DROPS = "The others are woven again without it. Its own branch and request stay as they are."


class WeaveDialog(ConfirmDialog):
    def __init__(self, chosen: Sequence[Candidate], weave: Callable[[], None]) -> None:
        super().__init__("Weave", "weave", weave)
        self._chosen = sorted(chosen, key=lambda each: each.branch)

    def facts(self, width: int) -> Sequence[Content]:
        chosen = self._chosen
        names = [line(ink(short(e.head), MUTED), ink(e.branch), gap=" ") for e in chosen]
        title = ink(f"{count(len(chosen), 'request')} into {chosen[0].target}", STRONG)
        return paragraphs([title], names_in_columns(names, width), prose(_WEAVES, width))


class DropDialog(ConfirmDialog):
    def __init__(self, weave: Weave, item: Row, drop: Callable[[], None]) -> None:
        super().__init__("Drop an item", "drop", drop)
        self._item = item
        self._along = list(dependents([Node(r.name, r.deps) for r in weave.rows], [item.name]))

    def facts(self, width: int) -> Sequence[Content]:
        along = f"What depends on it goes too: {listed(self._along, 10)}."
        return paragraphs(
            [line(ink(self._item.name, STRONG), ink(short(self._item.commit), MUTED), gap="  ")],
            prose(_DROPS, width),
            prose(along, width, lead=ink("▲ ", WARN)) if self._along else [],
        )
