"""`deck completion SHELL`. The script is made from the parser itself."""

import argparse

import shtab

from deck.cli.parser import whole_parser

_PATHS = {
    **dict.fromkeys(("FILE", "PATH"), shtab.FILE),
    **dict.fromkeys(("SOURCE", "FOLDER", "BARE_REPO"), shtab.DIRECTORY),
}
# Where a command could stand, so could a source, which one argparse parser cannot say.
_SOURCES = {
    "bash": "\ncomplete -o bashdefault -o dirnames -F _shtab_deck deck",
    "fish": "\ncomplete -c deck -n __fish_use_subcommand -a '(__fish_complete_directories)'",
}


def run(args: argparse.Namespace) -> int:
    parser = whole_parser()
    _mark_paths(parser)
    print(shtab.complete(parser, args.shell) + _SOURCES.get(args.shell, ""))
    return 0


def _mark_paths(parser: argparse.ArgumentParser) -> None:
    for action in parser._actions:
        if action.metavar in _PATHS:
            vars(action)["complete"] = _PATHS[str(action.metavar)]
        for inner in action.choices.values() if isinstance(action.choices, dict) else ():
            _mark_paths(inner)
