"""What a scripted agent can do. Like any other it has git, the `deck` command and the server."""

import json
import sys
import threading
import time
from collections.abc import Mapping
from typing import Any

from deck.demo.server import RefusedError, Server
from deck.demo.stage import Stage
from deck.git.command import run
from deck.store.journal import RunDir
from deck.store.workspace import RUNS

_POLL_SECONDS = 0.5


class Agent:
    def __init__(self, name: str, stage: Stage, server: Server) -> None:
        self.stage, self._name, self._server = stage, name, server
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
        self.git("commit", "-qam", subject, f"--author={self._name} <agent@example.com>")

    def runs_tests(self) -> str:
        result = run([sys.executable, "run_tests.py"], env=self.stage.env, cwd=self._tree)
        return "fail" if result.code else "pass"

    def asks(self, **claims: str) -> None:
        flags = [f"--claim={gate}={status}" for gate, status in claims.items()]
        self._waits_out_a_pause()
        self._has_run(json.loads(self.stage.run("deck", "request", self._branch, "--json", *flags)))

    def asks_the_server(self, **claims: str) -> None:
        self._waits_out_a_pause()
        self._has_run(self._server.call("request_merge", branch=self._branch, claims=claims))

    def begins(self, procedure: str, mode: str, task: str, **params: str) -> None:
        order = {"procedure": procedure, "mode": mode, "task": task, "params": params}
        self._has_run(self._server.call("start_run", repo=".", **order))

    def follows(self, responses: Mapping[str, object]) -> None:
        """To the run's end. Where it has no response, it waits for somebody else to move."""
        while True:
            known = len(self._events())
            status = self._server.call("get_status", runId=self._run_id)
            if status["waitingOn"] is None:
                return
            offered = (option["action"] for option in status["nextOptions"])
            if action := next((each for each in offered if each in responses), None):
                self._decides(action, responses[action], status["step"])
                continue
            time.sleep(_POLL_SECONDS)
            while status["waitingOn"] != "gates" and len(self._events()) == known:
                time.sleep(_POLL_SECONDS)

    def waits_to_be_sent_back(self) -> None:
        """For ever, if the run is aborted instead."""
        while "sent_back" not in self._events():
            time.sleep(_POLL_SECONDS)
        time.sleep(1)  # Long enough for the reviewer to see the run change hands.
        if "aborted" in self._events():
            threading.Event().wait()

    def _decides(self, action: str, response: object, step: int) -> None:
        decision = {"action": action, "response": response, "step": step}
        try:
            self._server.call("submit_decision", runId=self._run_id, **decision)
        except RefusedError:
            # A reviewer may have moved first. Any other refusal is the script's fault.
            if self._server.call("get_status", runId=self._run_id)["step"] == step:
                raise

    def _has_run(self, reply: Mapping[str, Any]) -> None:
        self._run_id = reply["runId"]
        self.on_deck.set()

    def _waits_out_a_pause(self) -> None:
        """On a request, the only answer that there is resumes it."""
        while self._run_id and (seen := self._events()).count("paused") > seen.count("answered"):
            time.sleep(_POLL_SECONDS)

    def _events(self) -> list[str]:
        """From the journal, since polling deck would keep a processor busy."""
        run_dir = RunDir(self.stage.workspace / ".git", (*RUNS, self._run_id))
        return [event.type for event in run_dir.read().run.events]
