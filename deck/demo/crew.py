"""The process in which the demo's agents work."""

import os
import subprocess
import threading
from pathlib import Path

from deck.demo.stage import Stage
from deck.verify.interpreter import python_argv

_LOG = "agents.log"
_TURN_SECONDS = 30


class Crew:
    def __init__(self, stage: Stage) -> None:
        self._log = stage.folder / _LOG
        with open(self._log, "wb") as log:
            self._process = subprocess.Popen(
                [*python_argv(__name__), str(stage.folder)],
                env=stage.env,
                cwd="/",
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def dismiss(self) -> str:
        """Stop the agents. Gives what went wrong with them, if anything did."""
        with self._process:
            self._process.kill()
        return self._log.read_text(errors="replace")


def main(argv: list[str]) -> int:
    stage = Stage(Path(argv[0]))
    threading.Thread(target=_work, args=(stage,), daemon=True).start()
    os.read(0, 1)
    # The pipe has closed with no dismissal: the demo was killed, and cannot clear up.
    stage.clear()
    os._exit(0)  # Before an agent can stir again.


def _work(stage: Stage) -> None:
    """One after another, so that the queue fills in the same order on any machine."""
    from deck.demo.agent import Agent
    from deck.demo.procedures import hesitant, releasing
    from deck.demo.scripts import boastful, honest, outdated, silencing
    from deck.demo.server import Server

    server = Server(stage)
    for script in (honest, boastful, outdated, silencing, releasing, hesitant):
        agent = Agent(script.__name__, stage, server)
        threading.Thread(target=script, args=(agent,), name=script.__name__, daemon=True).start()
        agent.on_deck.wait(_TURN_SECONDS)
        if script is honest:  # The SDK is slow to load, so not before there is something to read.
            threading.Thread(target=server.connect, daemon=True).start()
