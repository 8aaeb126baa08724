"""Every key, on one screen of 80x24."""

from collections.abc import Sequence
from itertools import zip_longest

from textual.content import Content

from deck.core.keys import VIEWER_HELP
from deck.ui.dialogs.page import PageDialog
from deck.ui.rebinding import keymap
from deck.ui.views.ink import ACCENT, BLANK, cell, heading, ink, line, paragraphs

_TWO_COLUMNS = 70
# Actions that share a line, and what it says.
_PAIRS = {
    ("step(1)", "step(-1)"): "Down, up",
    ("page(1)", "page(-1)"): "Half a page",
    ("edge(-1)", "edge(1)"): "First, last",
    ("open", "back"): "Open, back",
    ("turn(-1)", "turn(1)"): "Change tab, or 1…8",
    ("mark", "weave"): "Mark requests, weave them",
    ("help", "app.quit"): "Help, quit",
}


class HelpDialog(PageDialog):
    def __init__(self) -> None:
        super().__init__("Keys", _page)


def _page(width: int) -> list[Content]:
    keys = _by_section()
    keys["Deck"].append(("ctrl+p", "Command palette"))
    keys["In a diff or log"] = list(VIEWER_HELP)
    columns = [
        paragraphs(*(_section(name, keys[name]) for name in names))
        for names in (("Review", "Move"), ("In a diff or log", "Weave", "Deck"))
    ]
    if width < _TWO_COLUMNS:
        return paragraphs(*columns)
    return [
        line(cell(left, width // 2), right)
        for left, right in zip_longest(*columns, fillvalue=BLANK)
    ]


def _by_section() -> dict[str, list[tuple[str, str]]]:
    table = {key.action: key for key in keymap().table()}
    sections: dict[str, list[tuple[str, str]]] = {}
    for action, key in table.items():
        together = next((pair for pair in _PAIRS if action in pair), None)
        if together is None:
            sections.setdefault(key.section, []).append((key.shown, key.help))
        elif action == together[0]:
            shown = " ".join(table[each].shown for each in together)
            sections.setdefault(key.section, []).append((shown, _PAIRS[together]))
    return sections


def _section(name: str, entries: Sequence[tuple[str, str]]) -> list[Content]:
    room = max([6, *(len(keys) for keys, _ in entries)]) + 2
    rows = (line(cell(ink(keys, f"bold {ACCENT}"), room), ink(text)) for keys, text in entries)
    return [heading(name), *rows]
