"""This user's private runs for pull requests that have none, and a workspace for `github:`."""

import os
from pathlib import Path

from deck.core.digests import digest
from deck.core.github.addresses import RepoName, host_from
from deck.paths import state_dir
from deck.store import files
from deck.store.journal import RunDir
from deck.store.reader import Place


def shadow_place(subject: str) -> Place:
    return Place(state_dir("shadows", digest(subject)[:24]), ("runs",))


def shadow_dir(subject: str, run_id: str) -> RunDir:
    place = shadow_place(subject)
    return RunDir(place.root, (*place.parts, run_id))


def empty_clone(repo: RepoName) -> Path:
    """A bare repository whose origin is `repo`, and that holds nothing. Raises DeckError."""
    origin = host_from(os.environ).git_url(repo)
    folder = state_dir("clones", digest(origin.casefold())[:24], f"{repo.name}.git")
    if not (folder / "HEAD").exists():
        for name in ("objects", "refs"):
            (folder / name).mkdir(exist_ok=True)
        config = f'[core]\nbare = true\n[remote "origin"]\nurl = "{origin}"\n'
        files.replace(folder, "config", data=config.encode())
        files.replace(folder, "HEAD", data=b"ref: refs/heads/unborn\n")
    return folder.resolve()


def is_empty_clone(folder: Path) -> bool:
    return folder.is_relative_to(state_dir("clones").resolve())
