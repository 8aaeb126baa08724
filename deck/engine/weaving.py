"""A procedure's weave step, on an agent's side."""

import os
from collections.abc import Mapping
from typing import Any

from deck.assess.moves import Moves
from deck.assess.plan_commits import resolve_plan
from deck.core.diagnostics import DeckError, Diagnostic, error
from deck.core.procedures.course import strings
from deck.core.weaving.records import Batch
from deck.engine.asking import ask
from deck.engine.workbench import Workbench
from deck.store.plans import inside, load_plan
from deck.weave import launch
from deck.weave.branch import write_umbrella
from deck.weave.pinning import check_target, narrowed, pinned

MUTATIONS = "ALLOW_MUTATIONS"
NO_MUTATIONS = Diagnostic(
    "mutations_not_allowed",
    "dryRun",
    f"Mutations not allowed: writing the umbrella's branch needs {MUTATIONS}=true.",
    "Your user can set it for the server. Until then, use dryRun=true.",
)


def may_mutate() -> bool:
    return os.environ.get(MUTATIONS) == "true"


def batch_for(bench: Workbench, params: Mapping[str, Any], *, whole: bool) -> Batch:
    """`whole`: an umbrella is made of every item, and needs every gate. Raises DeckError."""
    plan, path = load_plan(bench.workspace.root, _text(params, "planFile"))
    if (forge := bench.forge()) is None:
        message = "The forge has no policy, which says how a plan's items are checked."
        raise error("policy_missing", path, message, "Run `deck init`, and commit what it writes.")
    check_target(forge, plan.target, path)
    found = resolve_plan(bench.project, plan, path).complete()
    batch = pinned(bench.project, plan, found.base, found.items, path)
    if whole:
        return batch
    batch = narrowed(batch, forge, _text(params, "onlyItem"), _text(params, "onlyGate"))
    return batch.model_copy(update={"again": True})


def licence(bench: Workbench, params: Mapping[str, Any]) -> launch.Licence:
    """Raises DeckError."""
    root, given = bench.workspace.root, _text(params, "outDir")
    parts = inside(root, given, "outDir") if given else None
    if parts is not None and (".git" in map(str.casefold, parts) or not (root / ".git").exists()):
        message = "This is among git's own files."
        raise error("outside_workspace", "outDir", message, "Give a folder in a working tree.")
    return launch.Licence("deck.engine.weave_calls", unsandboxed=True, out_dir=parts)


def begin(bench: Workbench, moves: Moves) -> None:
    course = moves.course
    batch = batch_for(bench, course.params, whole=course.here.weave == "umbrella")
    batch = batch.model_copy(update={"again": batch.again or course.attempt > 1})
    launch.begin(moves, batch, licence(bench, course.params))


def resume(bench: Workbench, moves: Moves) -> None:
    launch.resume(moves, licence(bench, moves.course.params))


def ask_for_umbrella(bench: Workbench, moves: Moves) -> None:
    """Raises DeckError."""
    if not may_mutate():
        raise DeckError(NO_MUTATIONS)
    branch, title = write_umbrella(moves)
    assert moves.course.weaving
    bench.refresh()
    ask(bench, moves, branch, moves.course.weaving.batch.plan.target, title)


def _text(params: Mapping[str, Any], name: str) -> str | None:
    return next((each for each in strings(params.get(name)) if "\0" not in each), None)
