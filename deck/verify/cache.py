"""Setup's package cache. Every setup gets a copy, and only the base's copy is kept afterwards."""

import contextlib
import time
from dataclasses import dataclass
from pathlib import Path

from deck.core.diagnostics import DeckError
from deck.core.digests import digest
from deck.paths import cache_dir
from deck.verify.held import holding
from deck.verify.scratch import copy_folder, kilobytes, remove_folder

_MAX_KILOBYTES = 2 << 20  # Beyond this, copying costs more than it saves.
_WORTH_KEEPING_KILOBYTES = 512
_REFRESH_SECONDS = 86_400
_FOLDERS = {
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "npm_config_cache": "npm",
    "npm_config_store_dir": "pnpm",
    "pnpm_config_store_dir": "pnpm",
}


def cache_variables(folder: Path) -> dict[str, str]:
    return {name: str(folder / part) for name, part in _FOLDERS.items()}


@dataclass
class PackageCache:
    forge: str
    isolation: str  # What ran without a sandbox never feeds what runs in one.
    missed: bool = False  # a candidate had to download much that the kept cache lacks

    def lend(self, target: Path) -> None:
        with holding(self._folder / "lock"):
            try:
                if self._kept.is_dir():
                    copy_folder(self._kept, target)
            except DeckError:
                remove_folder(target)
        target.mkdir(exist_ok=True)

    def take_back(self, used: Path, *, trusted: bool) -> None:
        if used.is_dir() and not used.is_symlink():
            size = kilobytes(used)
            if trusted:
                self._keep(used if size <= _MAX_KILOBYTES else None)
                self.note_refresh()
            elif size > kilobytes(self._kept) + _WORTH_KEEPING_KILOBYTES:
                self.missed = True
        remove_folder(used)

    @property
    def wants_refresh(self) -> bool:
        """Whether a setup of the base, only to fill the cache, is worth it: once a day at most."""
        stamp = self._folder / "refreshed"
        age = time.time() - stamp.stat().st_mtime if stamp.exists() else _REFRESH_SECONDS
        return self.missed and age >= _REFRESH_SECONDS

    def note_refresh(self) -> None:
        (self._folder / "refreshed").touch()

    def _keep(self, used: Path | None) -> None:
        """A copy, since uv and pnpm install by hard links, which a gate can write through."""
        draft = self._folder / "draft"
        with holding(self._folder / "lock"), contextlib.suppress(OSError, DeckError):
            for stale in (self._kept, draft):
                remove_folder(stale)
            if used:
                copy_folder(used, draft)
                draft.rename(self._kept)

    @property
    def _folder(self) -> Path:
        return cache_dir("packages", digest([self.forge, self.isolation])[:24])

    @property
    def _kept(self) -> Path:
        return self._folder / "kept"
