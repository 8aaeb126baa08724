"""Where deck keeps things. The user's folders are looked up on each call, never cached."""

from pathlib import Path

from platformdirs.unix import Unix

_PACKAGE = Path(__file__).parent
# A wheel carries the styles inside the package; a checkout keeps them beside it.
STYLES = _PACKAGE / "styles" if (_PACKAGE / "styles").is_dir() else _PACKAGE.parent / "styles"
BUILTIN = _PACKAGE / "builtin"

# The XDG folders on macOS too, as git and most terminal tools do.
_USER = Unix("deck")


def state_dir(*parts: str) -> Path:
    """A private folder under `$XDG_STATE_HOME/deck`, made if need be."""
    return _private(_USER.user_state_path, parts)


def cache_dir(*parts: str) -> Path:
    """A private folder under `$XDG_CACHE_HOME/deck`, made if need be."""
    return _private(_USER.user_cache_path, parts)


def config_file() -> Path:
    return _USER.user_config_path / "config.yaml"


def _private(root: Path, parts: tuple[str, ...]) -> Path:
    folder = root.joinpath(*parts)
    if not folder.is_dir():
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
