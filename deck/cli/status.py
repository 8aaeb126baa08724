"""`deck status`."""

import contextlib
import sys
import time
from argparse import Namespace

from deck.assess.github.shadows import follow_pulls
from deck.assess.survey import Survey
from deck.cli.output import emit, report, say, table
from deck.core.diagnostics import Diagnostic
from deck.core.runs import Summary
from deck.core.shapes import summary_json
from deck.core.times import age
from deck.store.source import Source, open_source

_ORDER = ("human", "agent", "gates", None)


def run(args: Namespace) -> int:
    with contextlib.ExitStack() as stack:
        # All are opened first, so that their hosts answer side by side.
        opened = (open_source(spec) for spec in args.sources or ["."])
        sources = [stack.enter_context(contextlib.closing(each)) for each in opened]
        return _list({source.name: source for source in sources}, args)


def _list(sources: dict[str, Source], args: Namespace) -> int:
    runs: list[Summary] = []
    problems: list[Diagnostic] = []
    for source in sources.values():
        source.sweep()
        survey = Survey(source)
        survey.try_read()
        follow_pulls(survey, poll=True)
        listed = [each for each in source.summaries().values() if args.all or not each.archived]
        runs += [survey.tagged(survey.row(each)[0]) for each in listed]
        source.save_index()
        forge_problem = filter(None, [survey.problem_for(listed)])
        problems += [*source.problems(), *forge_problem, *_alarms(survey)]
    problems = list(dict.fromkeys(problems))
    runs.sort(key=lambda each: (_ORDER.index(each.waiting_on), -(each.updated_at or 0)))
    if args.json:
        found = [problem.to_json() for problem in problems]
        emit({"runs": [summary_json(each) for each in runs], "problems": found})
        return 0
    if runs:
        table([("RUN", "WAITING ON", "STATE", "AGE", "REPO", "TASK"), *map(_row, runs)])
    elif not any(source.host and source.host.fault for source in sources.values()):
        say("No runs yet. An agent starts one with `deck request BRANCH`.")
    report(problems, to=sys.stderr)
    return 0


def _row(run: Summary) -> tuple[str, ...]:
    since = age(time.time() - run.updated_at) if run.updated_at else "-"
    state = f"{run.state[:30]} (reported)" if run.view_only else run.state[:30]
    task = (run.task or run.procedure or "")[:80]
    return run.run_id, run.waiting_on or "-", state, since, (run.repo or "-")[-30:], task


def _alarms(survey: Survey) -> list[Diagnostic]:
    forge = survey.reading.forge if survey.reading else None
    advice = "A reviewer can acknowledge it in the deck."
    return [
        Diagnostic(a.code, a.source, a.message, advice) for a in (forge.alarms if forge else ())
    ]
