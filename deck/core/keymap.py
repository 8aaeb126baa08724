"""The user's own keys over the table's: what is wrong with them, and how hints then read."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from deck.core.diagnostics import Diagnostic, unknown_name
from deck.core.keys import KEYS, VIEWER_HELP, Key

Chosen = Mapping[str, Sequence[str]]

_NAMES = {
    "step(1)": "down",
    "step(-1)": "up",
    "page(1)": "pageDown",
    "page(-1)": "pageUp",
    "edge(-1)": "first",
    "edge(1)": "last",
    "turn(-1)": "previousTab",
    "turn(1)": "nextTab",
    "app.toggle_theme": "theme",
    "app.quit": "quit",
}
# So that a dialog is always confirmed by typing, and can always be left.
_FIXED = ("open", "back", "confirm", "sign", "cancel")
_NAMED = re.compile(r"space|f[1-9]|f1[0-2]|ctrl\+[a-z]|insert|delete|backspace")
_TAKEN = {
    **dict.fromkeys(("enter", "ctrl+m", "ctrl+j"), "opens and confirms"),
    **dict.fromkeys(("esc", "escape"), "goes back"),
    **dict.fromkeys(("up", "down", "left", "right", "home", "end"), "always moves"),
    **dict.fromkeys(("pageup", "pagedown", "tab", "ctrl+i"), "always moves"),
    **dict.fromkeys(("ctrl+c", "ctrl+q"), "always quits"),
    "ctrl+l": "draws the screen again",
    **dict.fromkeys("123456789", "opens a tab"),
    **dict.fromkeys(("backspace", "ctrl+h", "delete"), "edits text"),
    **dict.fromkeys(
        (*(key for keys, _ in VIEWER_HELP for key in keys.split()), "0", "$", "ctrl+f", "ctrl+b"),
        "belongs to the diff and the log",
    ),
    "ctrl+p": "opens the command palette",
}
_HINT = re.compile(
    r"(Press |(?:it|that|back|gap|one|another|first),? with )"
    r"(space|\S|j or k)(?=[.,](?:\s|$)| in the )"
)


def name_of(key: Key) -> str:
    return _NAMES.get(key.action) or re.sub("_(.)", lambda found: found[1].upper(), key.action)


def default_of(key: Key) -> str:
    return key.shown.split()[0]


ACTIONS = {name_of(key): key for key in KEYS if name_of(key) not in _FIXED}


def spelt(key: str) -> str:
    """One spelling for each key: `Ctrl-K` is `ctrl+k`, and `shift+m` is `M`."""
    if len(key) == 1:
        return "space" if key == " " else key
    key = re.sub(r"^(ctrl|control|c)[-+]|^\^", "ctrl+", key.lower())
    return key[-1].upper() if re.fullmatch(r"shift[-+][a-z]", key) else key


def faults_in_keys(chosen: Chosen) -> Iterator[tuple[str, Diagnostic]]:
    """Each with the action on whose line it lies."""
    holders = {default_of(key): name for name, key in ACTIONS.items() if name not in chosen}
    for name, keys in chosen.items():
        if name in _FIXED:
            message = f"{name} cannot be bound: Enter, Esc and the typed confirmation are fixed."
            yield name, Diagnostic("unknown_action", "", message, "Remove the line.")
        elif name not in ACTIONS:
            yield name, unknown_name("unknown_action", "", "action", name[:60], ACTIONS)
        for key in map(spelt, keys if name in ACTIONS else ()):
            if key in _TAKEN and key != default_of(ACTIONS[name]):
                message = f"{name} cannot have {key}, which {_TAKEN[key]}."
                yield name, Diagnostic("key_clash", "", message, "Choose another key.")
            elif not (_NAMED.fullmatch(key) or (len(key) == 1 and key.isprintable())):
                message = f'keys.{name}: "{key[:40]}" is not a key.'
                advice = "Write one character, space, f1 to f12, or ctrl+ and a letter."
                yield name, Diagnostic("bad_value", "", message, advice)
            elif (other := holders.setdefault(key, name)) != name:
                message = f"{name} and {other} both have the key {key}."
                yield name, Diagnostic("key_clash", "", message, "Give one of them another.")


class Keymap:
    """For keys without faults. The code names a key by its default, and this gives the user's."""

    def __init__(self, chosen: Chosen) -> None:
        self.chosen = {ACTIONS[name]: list(map(spelt, keys)) for name, keys in chosen.items()}
        self._instead = {default_of(key): keys[0] for key, keys in self.chosen.items()}

    def shown(self, defaults: str) -> str:
        return " ".join(self._instead.get(each, each) for each in defaults.split(" "))

    def table(self) -> list[Key]:
        return [replace(key, shown=self.shown(key.shown)) for key in KEYS]

    def worded(self, message: str) -> str:
        """`Send the run back with x.`"""
        return _HINT.sub(lambda found: found[1] + self.shown(found[2]), message)
