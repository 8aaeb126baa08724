"""Starts deck's own code in a new Python, which an agent's files cannot stand in for."""

import json
import os
import sys
from pathlib import Path

_BOOT = (
    "import importlib, json, sys; sys.path[:] = json.loads(sys.argv[2]); "
    "import deck.collecting; deck.collecting.collect_seldom(); "
    "sys.exit(importlib.import_module(sys.argv[1]).main(sys.argv[3:]))"
)


def python_argv(module: str) -> list[str]:
    """The command that calls `main(arguments)` in `module`."""
    try:
        here = os.getcwd()
    except FileNotFoundError:
        here = ""
    path = [entry for entry in sys.path if os.path.isabs(entry) and os.path.realpath(entry) != here]
    # For a deck that runs from its own checkout; last, so that it shadows nothing.
    path.append(str(Path(__file__).parents[2]))
    return [sys.executable, "-I", "-c", _BOOT, module, json.dumps(path)]
