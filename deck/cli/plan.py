"""`deck plan create`, `deck plan analyze`"""

import os
import sys
from argparse import Namespace
from pathlib import Path

from deck.cli.output import emit, report, say
from deck.core.plans.model import MAX_BYTES
from deck.core.text import count
from deck.engine.plans.analysis import analyse_plan
from deck.engine.plans.creating import Recipe, create_plan
from deck.engine.plans.pulls import Wanted
from deck.engine.plans.replies import analysis_json, conflict_words, created_json
from deck.engine.workbench import Workbench
from deck.store import files
from deck.store.plans import PLAN, no_plan, plan_folder, read_plan_file, write_plan
from deck.store.workspace import require_workspace


def run(args: Namespace) -> int:
    bench = Workbench(require_workspace(Path.cwd()))
    return _create(bench, args) if args.action == "create" else _analyze(bench, args)


def _create(bench: Workbench, args: Namespace) -> int:
    root = bench.workspace.root
    folder = plan_folder(root, args.out and os.path.abspath(args.out), "--out")
    pulls = Wanted(
        repo=args.repo,
        queries=tuple(filter(str.strip, [args.query or ""])),
        labels=tuple(args.label),
        drafts=not args.no_drafts,
        without=tuple(args.exclude),
    )
    recipe = Recipe(
        branches=args.branches,
        from_requests=args.requests,
        from_github=args.github,
        pulls=pulls,
        required_gates=args.require,
        max_workers=args.max_workers,
        target=args.target,
    )
    created = create_plan(bench, recipe)
    write_plan(root, folder, created.plan)
    if args.json:
        emit(created_json(created, root, folder))
        return 0
    plan, path = created.plan, os.path.relpath(root.joinpath(*folder, PLAN))
    say(f"Wrote {path}: {count(len(plan.items), 'item')} for {plan.target}.")
    pins = plan.pins
    for item in plan.items:
        after = f"  after {', '.join(item.deps)}" if item.deps else ""
        say(f"  {pins[item.name].commit[:7]}  {item.name}{after}")
    for name, reason in created.left_out.items():
        say(f"Left out {name}: {reason}")
    report(created.remarks, to=sys.stderr)
    return 0


def _analyze(bench: Workbench, args: Namespace) -> int:
    read = _read(args.file) if args.file else read_plan_file(bench.workspace.root)
    analysis = analyse_plan(bench, *read)
    plan, order, prediction = analysis.plan, analysis.order, analysis.prediction
    if args.json:
        emit(analysis_json(analysis))
        return int(analysis.has_issues)
    size = f"{count(len(plan.items), 'item')} for {plan.target}"
    if order.sound:
        levels = count(len(order.levels), "level")
        say(f"{analysis.path}: {size}, in {levels}, up to {order.parallelism} at once.")
        for number, level in enumerate(order.levels, start=1):
            say(f"  {number:>{len(str(len(order.levels)))}}  {', '.join(level)}")
    else:
        say(f"{analysis.path}: {size}, which cannot be put in order.")
    for name in prediction.landed if prediction else ():
        say(f"{plan.target} holds {name} already.")
    conflicts = prediction.conflicts if prediction else ()
    for conflict in conflicts:
        say(conflict_words(conflict, plan.target))
    report([*analysis.faults, *analysis.unchecked])
    if analysis.unchecked:
        say("Not everything could be checked for conflicts.")
    elif not conflicts:
        say("No conflicts.")
    return int(analysis.has_issues)


def _read(given: str) -> tuple[bytes, str]:
    """A person may name any file of theirs, as with `deck validate`."""
    path = os.path.join(given, PLAN) if os.path.isdir(given) else given
    real = Path(os.path.realpath(path))
    if (data := files.read(real.parent, real.name, limit=MAX_BYTES)) is None:
        raise no_plan(path)
    return data, path
