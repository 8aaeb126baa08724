"""Puts the user's keys into Textual's bindings, and within reach of every view."""

from collections.abc import Iterable

from textual.keys import _character_to_key

from deck.core.keymap import Chosen, Keymap

_current = Keymap({})


def keymap() -> Keymap:
    return _current


def rebind(chosen: Chosen) -> dict[str, str]:
    """Gives Textual's keymap, whose ids are the actions. Arrows and their like stay."""
    global _current
    _current = Keymap(chosen)
    return {
        key.action: ",".join((*map(_textual_name, keys), *key.keys.split(",")[1:]))
        for key, keys in _current.chosen.items()
    }


def rebound(pairs: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """The space that marks a file as viewed is the diff's own."""
    return [(key if what == "viewed" else _current.shown(key), what) for key, what in pairs]


def _textual_name(key: str) -> str:
    return _character_to_key(key) if len(key) == 1 else key
