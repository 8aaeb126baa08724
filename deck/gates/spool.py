"""Stores a queued job with its caller's environment, and starts the process that runs it."""

import json
import os
import sys
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from deck.gates import packages, toolchains
from deck.gates.detached import VERIFIER, own_variables, spawn_detached
from deck.gates.job import Job
from deck.gates.process import python_argv
from deck.gates.queue import queue_folder
from deck.gates.standby import hand_over
from deck.model.diagnostics import DeckError
from deck.storage import files


def spooled_form(job: Job, module: str = VERIFIER) -> bytes:
    """Serialise a job, with only the variables that a verifier reads, and no credentials."""
    env = own_variables(os.environ)
    env |= {name: os.environ[name] for name in toolchains.VARIABLES if name in os.environ}
    env |= packages.caller_variables()
    env["PATH"] = os.pathsep.join(map(str, toolchains.trusted_path(job.dirs)))
    fields = {"version": 1, "argv": python_argv(module), "env": env, "job": job.to_json()}
    return json.dumps({**fields, "module": module}).encode()


def store(job_id: str, data: bytes) -> None:
    """Write a job's file, which only this user can read. Raises DeckError."""
    files.replace(queue_folder(), f"{job_id}.job", data=data, durable=False, mode=0o600)


class SpooledJob(NamedTuple):
    """A stored job, and the command and environment of its verifier."""

    argv: list[str]
    env: dict[str, str]
    job: str  # from `Job.to_json`

    @classmethod
    def read(cls, job_id: str) -> "SpooledJob | None":
        """Return a stored job, or None if its file is missing or damaged."""
        try:
            fields = json.loads(files.read(queue_folder(), f"{job_id}.job") or b"")
            argv, module = fields["argv"], fields.get("module", VERIFIER)
            argv = argv if os.path.exists(argv[0]) else python_argv(module)
            return cls(argv, fields["env"], fields["job"])
        except (DeckError, ValueError, LookupError, TypeError):  # Its gates read as interrupted.
            return None

    def spawn(self, job_id: str, locks: Sequence[int]) -> None:
        """Start the job's verifier, which inherits `locks`. Raises OSError."""
        if not hand_over(self.argv, self.env, job_id, locks):
            spawn_detached([*self.argv, job_id, *map(str, locks)], self.env, None, locks)

    def replace_process(self, job_id: str, locks: Sequence[int]) -> NoReturn:
        """Turn this process into the job's verifier. Raises OSError."""
        for lock in locks:
            os.set_inheritable(lock, True)
        sys.stderr.flush()
        os.execve(self.argv[0], [*self.argv, job_id, *map(str, locks)], self.env)
