"""Writes a starting policy, unless there is one anywhere already."""

import os
import re
import shutil

from deck.core.diagnostics import DeckError, error
from deck.core.policy import Policy, parse_policy
from deck.git.command import run, scrubbed_env
from deck.lock.rules import POLICY_PATH
from deck.setup.init.base import sources_of
from deck.setup.init.context import Context
from deck.setup.init.template import entry, policy_text
from deck.setup.recipes import find_recipe
from deck.store import files
from deck.verify.toolchains import outside_path

_PARTS = POLICY_PATH.split("/")


def settle_policy(context: Context) -> None:
    base, say = context.base, context.talk.say
    if base.problem:
        say(f"warning: {base.problem}")
    if base.policy is not None:
        say(f"The forge has a policy on {base.branch} already, so nothing was written.")
        _check_listed(context, parse_policy(base.policy, f"{base.branch}:{POLICY_PATH}"))
        return
    existing = files.read(context.workspace.root, *_PARTS)
    if existing is None and base.commit:
        existing = base.mirror.read_file(base.commit, POLICY_PATH)
    if existing is None:
        context.draft = _write(context)
    else:
        say(f"{POLICY_PATH} exists already, and is left as it is.")
        context.draft = parse_policy(existing)
        _check_listed(context, context.draft)


def _write(context: Context) -> Policy:
    workspace, base, say = context.workspace, context.base, context.talk.say
    if not workspace.owned:
        message = "This workspace belongs to another user."
        raise error("unwritable", workspace.root, message, "Run `deck init` in your own clone.")
    sources = sources_of(base, workspace)
    recipe = find_recipe(
        sources, _node_version(context) if "package.json" in sources.names else None
    )
    text = policy_text(base.branch, context.reviewer, context.public_key, recipe).encode()
    policy = parse_policy(text)
    try:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(files.open_regular(workspace.root, *_PARTS, flags=flags), "wb") as file:
            file.write(text)
    except OSError as cause:
        raise files.explain(cause, workspace.root / POLICY_PATH, writing=True) from None

    if recipe:
        say(f"Wrote {POLICY_PATH} to protect {base.branch}, using {recipe.kind} ({recipe.marker}).")
    else:
        say(f"Wrote {POLICY_PATH} to protect {base.branch}.")
        say(
            f"  Nothing at the top of {base.branch} shows a Python, Node, cargo or make test suite."
        )
    for note in recipe.notes if recipe else ():
        say(f"  {note}")
    return policy


def _check_listed(context: Context, policy: Policy) -> None:
    if listed := policy.rules.reviewer_with(context.public_key):
        context.talk.say(f"  It lists your key, for {listed}.")
        return
    held = policy.reviewers.get(context.reviewer)
    keys = f"[{', '.join([*held, context.public_key])}]" if held else context.public_key
    verb = "Change your line to this" if held else "Add this line"
    how = ", on a branch that a listed reviewer lands" if context.draft is None else ""
    step = f"{verb} under `reviewers` in {POLICY_PATH}{how}:"
    context.first.append((step, entry(context.reviewer, keys)))


def _node_version(context: Context) -> tuple[int, ...] | None:
    path = os.pathsep.join(map(str, outside_path(context.workspace)))
    if (node := shutil.which("node", path=path)) is None:
        return None
    try:
        said = run([node, "--version"], env={**scrubbed_env(), "PATH": path}, timeout=10).text
    except DeckError:
        return None
    return tuple(map(int, re.findall(r"\d+", said))) or None
