"""`deck stream`: what another deck runs here over ssh."""

import sys
from argparse import Namespace

from deck.core.diagnostics import error
from deck.stream.server import Server


def run(args: Namespace) -> int:
    if sys.stdin.isatty():
        advice = "Run `deck HOST:PATH` on the machine that has your key."
        raise error("bad_stream", "", "Another deck runs this command over ssh.", advice)
    Server().run()
    return 0
