"""The text of a starting policy."""

import json

from deck.lock.document import DocumentError, load
from deck.setup.recipes import Recipe

_TOP = """\
# deck reads this file from the first protected branch on the forge, never from a working tree.
version: 1
protected: [{branch}]

# Only a signature by one of these keys moves a protected branch.
reviewers:
  {reviewer}
"""
_SETUP = "# Runs before the gates, in a throwaway checkout of the merged tree, with the network."
_GATES = """\
# Every gate must pass. One has no network unless it says `network: true`.
# Naming $DECK_JUNIT requires a report there, in which tests ran and none failed."""
_NO_GATES = """\
# Nothing can land until there is a gate, or this file says `allowNoGates: true`.
gates:
#  test:
#    run: ./run-tests --junit $DECK_JUNIT"""


def policy_text(branch: str, reviewer: str, public_key: str, recipe: Recipe | None) -> str:
    lines = [_TOP.format(branch=_scalar(branch, "[{}]"), reviewer=entry(reviewer, public_key))]
    if recipe and recipe.setup:
        lines += [_SETUP, _command("setup", " &&\n".join(recipe.setup), ""), ""]
    if recipe and recipe.gates:
        lines += [_GATES, "gates:"]
        for name, command in recipe.gates.items():
            lines += [f"  {name}:", _command("run", command, "    ")]
    else:
        lines.append(_NO_GATES)
    return "\n".join(lines) + "\n"


def entry(reviewer: str, public_key: str) -> str:
    return f"{_scalar(reviewer)}: {public_key}"


def _command(key: str, command: str, indent: str) -> str:
    lines = command.split("\n")
    if len(lines) == 1 or not all(line.isprintable() for line in lines):
        return f"{indent}{key}: {_scalar(command)}"
    return "\n".join([f"{indent}{key}: |", *(f"{indent}  {line}" for line in lines)])


def _scalar(text: str, within: str = "- {}") -> str:
    """Quoted only where YAML would otherwise read something else."""
    try:
        plain = text.isprintable() and load(within.format(text).encode()).value == [text]
    except DocumentError:
        plain = False
    return text if plain else json.dumps(text)
