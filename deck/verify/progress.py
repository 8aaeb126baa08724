"""Says which gates a verifier has yet to run, and by a lock, that it is still alive.

The file in the user's state is the one that counts. Its copy in the run is for other users.
"""

import contextlib
import os
import re
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from deck.core.digests import digest
from deck.core.evidence import Progress
from deck.core.gates import Content
from deck.paths import state_dir
from deck.store import files
from deck.store.journal import ALIVE, RunDir
from deck.verify.held import is_held, place
from deck.verify.publish import EVIDENCE, evidence_folder, wake_watchers

PROGRESS_NAME = re.compile(r"([0-9a-f]{40,64})\.progress")
_MAX_BYTES = 1 << 20


class _Stored(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, defer_build=True)

    version: Literal[1] = 1
    tree: str
    waiting: tuple[str, ...]
    current: str | None
    started_at: float = Field(ge=0, lt=1e11)


@dataclass
class Beacon:
    """The writer's side, for one run and tree."""

    run_dir: RunDir | None
    tree: str
    waiting: list[str]
    started_at: float = field(default_factory=time.time)
    locks: list[int] = field(default_factory=list)

    @property
    def log(self) -> Path:
        return own_path(self.run_dir, self.tree).with_suffix(".log")

    def show(self, current: str | None = None) -> None:
        stored = _Stored(
            tree=self.tree, waiting=tuple(self.waiting), current=current, started_at=self.started_at
        )
        data = stored.model_dump_json(by_alias=True).encode()
        path = own_path(self.run_dir, self.tree)
        with files.folder(path.parent) as folder:
            locks = [place(folder, path.name, data)]
        if self.run_dir:
            with contextlib.suppress(OSError), evidence_folder(self.run_dir) as folder:
                locks.append(place(folder, f"{self.tree}.progress", data))
        self.let_go()
        self.locks = locks
        if self.run_dir:
            wake_watchers(self.run_dir)

    def finish(self) -> None:
        if self.run_dir:
            with contextlib.suppress(OSError), evidence_folder(self.run_dir) as folder:
                os.unlink(f"{self.tree}.progress", dir_fd=folder)
        self.log.unlink(missing_ok=True)
        own_path(self.run_dir, self.tree).unlink(missing_ok=True)
        self.let_go()
        if self.run_dir:
            wake_watchers(self.run_dir)

    def let_go(self) -> None:
        while self.locks:
            os.close(self.locks.pop())


def own_path(run_dir: RunDir | None, tree: str) -> Path:
    owner = os.path.realpath(run_dir.path) if run_dir else f"process {os.getpid()}"
    return state_dir("progress") / f"{digest([owner, tree])[:32]}.json"


def own_progress(run_dir: RunDir | None, tree: str) -> Progress | None:
    path = own_path(run_dir, tree)
    if (found := _read(path.parent, path.name)) is None:
        return None
    log = Content(path.parent, (f"{path.stem}.log",)) if found.current else None
    return replace(found, own=True, log=log)


def is_running(run_dir: RunDir | None, tree: str) -> bool:
    found = own_progress(run_dir, tree)
    return found is not None and found.alive


def published_progress(run_dir: RunDir, tree: str) -> Progress | None:
    found = _read(run_dir.root, *run_dir.parts, EVIDENCE, f"{tree}.progress")
    if found and run_dir.replica:  # A lock does not travel, so the copy is marked.
        found = replace(found, alive=(run_dir.path / EVIDENCE / f"{tree}.progress{ALIVE}").exists())
    return found if found and found.tree == tree else None


def _read(root: Path, *parts: str) -> Progress | None:
    for _ in range(20):
        try:
            with open(files.open_regular(root, *parts), "rb") as file:
                alive = is_held(file.fileno())
                if not alive and os.fstat(file.fileno()).st_nlink == 0:
                    continue  # Its writer has replaced it since it was opened, and so is not dead.
                found = _Stored.model_validate_json(file.read(_MAX_BYTES))
        except (OSError, ValueError):
            return None
        return Progress(found.tree, found.waiting, found.current, alive, False, found.started_at)
    return None
