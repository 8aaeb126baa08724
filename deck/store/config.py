"""Reads the user's config file."""

import os
from pathlib import Path

from deck.core.config import Config, parse_config
from deck.paths import config_file
from deck.store import files


def load_config() -> Config:
    """The defaults when there is no file. Raises DeckError."""
    # The user's own file may well be a link into their dotfiles.
    real = Path(os.path.realpath(config_file()))
    data = files.read(real.parent, real.name, limit=1 << 20)
    return Config() if data is None else parse_config(data, str(config_file()))
