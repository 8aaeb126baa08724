"""Reads the user's config file."""

from deck.core.config import Config, parse_config
from deck.paths import config_file
from deck.store.preferences import config_bytes


def load_config() -> Config:
    """Without the preferences. The defaults when there is no file. Raises DeckError."""
    data = config_bytes()
    return Config() if data is None else parse_config(data, str(config_file()), preferences=False)
