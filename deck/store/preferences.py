"""Reads the user's preferences. Checking them takes heavy imports, so the last result is kept."""

import contextlib
import json
import os
from dataclasses import asdict
from pathlib import Path

from deck import __version__
from deck.core.diagnostics import DeckError
from deck.core.digests import digest
from deck.core.keys import KEYS
from deck.core.preferences import Preferences
from deck.paths import cache_dir, config_file
from deck.store import files
from deck.store.workspace import find_workspace

_CHECKED = "preferences.json"


def config_bytes() -> bytes | None:
    # The user's own file may well be a link into their dotfiles.
    real = Path(os.path.realpath(config_file()))
    return files.read(real.parent, real.name, limit=1 << 20)


def load_preferences() -> Preferences:
    """Raises DeckError."""
    if (data := config_bytes()) is None:
        return Preferences()
    mark = digest([digest(data), __version__, repr(KEYS)])
    with contextlib.suppress(DeckError, OSError, KeyError, TypeError, ValueError):
        return Preferences(**json.loads(files.read(cache_dir(), _CHECKED) or b"")[mark])

    from deck.core.config import parse_config

    preferences = parse_config(data, str(config_file())).preferences()
    with contextlib.suppress(DeckError, OSError):
        files.replace_json(cache_dir(), _CHECKED, value={mark: asdict(preferences)}, durable=False)
    return preferences


def usual_sources(preferences: Preferences) -> list[str]:
    """The current workspace, and the config's. Any other folder counts only if there are none."""
    listed = list(dict.fromkeys(preferences.sources))
    return [".", *listed] if not listed or _in_a_workspace() else listed


def _in_a_workspace() -> bool:
    with contextlib.suppress(DeckError, OSError):
        return any(map(os.path.isdir, (".deck/runs", ".lexrunner"))) or bool(find_workspace(Path()))
    return True  # Opening it will say what is wrong.
