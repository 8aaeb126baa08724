"""`deck mcp [--lexrunner-names]`"""

import gc
import os
import sys
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from deck.cli.output import report, say
from deck.engine.engine import Engine
from deck.mcp import boot
from deck.store.workspace import Workspace, find_workspace, require_workspace

_BOOT_SECONDS = 5  # Codex gives a server ten seconds to start.
_GRACE_SECONDS = 3  # On a busy machine, loading alone can use that up.


def run(args: Namespace) -> int:
    engine = Engine(_workspace())
    gc.disable()  # What is loaded now lives as long as the server, so collecting only slows it.
    with ThreadPoolExecutor(1) as worker:
        checking, deadline = worker.submit(boot.check, engine), time.monotonic() + _BOOT_SECONDS
        from deck.mcp.server import serve  # Loads while git is being asked.

        try:
            found = checking.result(max(deadline - time.monotonic(), _GRACE_SECONDS))
        except TimeoutError:
            found = []
            say("warning: The forge is slow to answer, so checks wait for a call.", to=sys.stderr)
        gc.freeze()
        gc.enable()
        report(found, to=sys.stderr)
        if any(each.severity == "error" for each in found):
            return 2
        if sys.stdin.isatty():
            say("This is for an MCP client to start. `deck init` registers it.", to=sys.stderr)
        serve(engine, worker, lexrunner_names=args.lexrunner_names)
    return 0


def _workspace() -> Workspace:
    """The current directory comes first: in a worktree, the variable names the main checkout."""
    here = Path.cwd()
    return find_workspace(here) or require_workspace(
        Path(os.environ.get("CLAUDE_PROJECT_DIR") or here)
    )
