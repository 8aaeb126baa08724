"""What a scripted agent can do. It has a worktree, git and the `deck` command, like any other."""

import json
import sys
import threading
import time

from deck.demo.stage import Stage
from deck.git.command import run
from deck.store.journal import RunDir
from deck.store.workspace import RUNS

_POLL_SECONDS = 0.5


class Agent:
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.on_deck = threading.Event()  # set once it has a run
        self._branch = self._run_id = ""
        self._tree = stage.workspace

    def starts(self, branch: str, *, at: str = "main") -> None:
        self._branch, self._tree = branch, self.stage.folder / "worktrees" / branch
        self.stage.run("git", "worktree", "add", "-q", "-b", branch, self._tree, at)

    def git(self, *args: str) -> str:
        return self.stage.run("git", *args, cwd=self._tree)

    def replaces(self, path: str, old: str, new: str) -> None:
        text = (self._tree / path).read_text()
        if old not in text:
            raise ValueError(f"{path} does not hold {old!r}")
        (self._tree / path).write_text(text.replace(old, new, 1))

    def appends(self, path: str, text: str) -> None:
        with open(self._tree / path, "a") as file:
            file.write(text)

    def commits(self, subject: str) -> None:
        self.git("commit", "-qam", subject)

    def runs_tests(self) -> str:
        result = run([sys.executable, "run_tests.py"], env=self.stage.env, cwd=self._tree)
        return "fail" if result.code else "pass"

    def asks(self, **claims: str) -> None:
        flags = [f"--claim={gate}={status}" for gate, status in claims.items()]
        reply = self.stage.run("deck", "request", self._branch, "--json", *flags)
        self._run_id = json.loads(reply)["runId"]
        self.on_deck.set()

    def waits_to_be_sent_back(self) -> None:
        """Reads the journal, since polling `deck show` would keep a processor busy."""
        run_dir = RunDir(self.stage.workspace / ".git", (*RUNS, self._run_id))
        while not run_dir.read().run.feedback:
            time.sleep(_POLL_SECONDS)
        time.sleep(1)  # Long enough for the reviewer to see the run change hands.
