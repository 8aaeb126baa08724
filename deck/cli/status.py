"""`deck status`."""

import contextlib
import sys
import time
from argparse import Namespace
from collections.abc import Iterator

from deck.assess.github.shadows import follow_pulls
from deck.assess.github.unnamed import unnamed
from deck.assess.survey import Survey
from deck.cli.output import emit, report, say, table
from deck.core.attention import short_status
from deck.core.diagnostics import DeckError, Diagnostic, error
from deck.core.filters import SAVED, Filter, parse_filter
from deck.core.preferences import Preferences
from deck.core.queue import Queue
from deck.core.runs import Summary
from deck.core.shapes import summary_json
from deck.core.times import age
from deck.store.preferences import load_preferences, usual_sources
from deck.store.source import Source, open_source

_ORDER = ("human", "agent", "gates", None)


def run(args: Namespace) -> int:
    if args.short and args.json:
        raise error("bad_value", "--short", "This prints one line, and no JSON.", "Drop one flag.")
    problems: list[Diagnostic] = []
    preferences = Preferences()
    if not args.sources or SAVED in args.filter:
        with _noted_in(problems):
            preferences = load_preferences()
    wanted = parse_filter(args.filter, preferences.filters)
    problems += wanted.hints
    sources: dict[str, Source] = {}
    with contextlib.ExitStack() as stack:
        # All are opened first, so that their hosts answer side by side.
        for spec in args.sources or usual_sources(preferences):
            # A slip on the command line is wrong usage, but a status line must still say something.
            with (
                _noted_in(problems) if args.short or not args.sources else contextlib.nullcontext()
            ):
                source = stack.enter_context(contextlib.closing(open_source(spec)))
                sources[source.name] = source
        return _list(sources, wanted, problems, args)


@contextlib.contextmanager
def _noted_in(problems: list[Diagnostic]) -> Iterator[None]:
    try:
        yield
    except DeckError as cause:
        problems += cause.diagnostics


def _list(
    sources: dict[str, Source], wanted: Filter, problems: list[Diagnostic], args: Namespace
) -> int:
    runs: list[Summary] = []
    alarms: list[Diagnostic] = []
    everything = args.all or wanted.opens_archive
    for source in sources.values():
        source.sweep()
        survey = Survey(source)
        survey.try_read()
        follow_pulls(survey, poll=True)
        listed = [each for each in source.summaries().values() if everything or not each.archived]
        runs += [survey.tagged(survey.row(each)[0]) for each in listed]
        source.save_index()
        of_forge = filter(None, [survey.problem_for(listed), _unseen(survey)])
        problems += [*source.problems(), *of_forge]
        alarms += _alarms(survey)
    any_runs, runs = bool(runs), list(filter(wanted.fits, runs))
    if args.short:
        unread = {each for each in problems if each.severity == "error" or each in wanted.hints}
        say(short_status(Queue(runs).counts(), len(alarms), len(unread)))
        return 0
    problems = list(dict.fromkeys((*problems, *alarms)))
    runs.sort(key=lambda each: (_ORDER.index(each.waiting_on), -(each.updated_at or 0)))
    if args.json:
        found = [problem.to_json() for problem in problems]
        emit({"runs": [summary_json(each) for each in runs], "problems": found})
        return 0
    if runs:
        table([("RUN", "WAITING ON", "STATE", "AGE", "REPO", "TASK"), *map(_row, runs)])
    elif any_runs:
        say("Nothing matches the filter.")
    elif sources and not any(source.host and source.host.fault for source in sources.values()):
        say("No runs yet. An agent starts one with `deck request BRANCH`.")
    report(problems, to=sys.stderr)
    return 0


def _row(run: Summary) -> tuple[str, ...]:
    since = age(time.time() - run.updated_at) if run.updated_at else "-"
    state = f"{run.state[:30]} (reported)" if run.view_only else run.state[:30]
    task = (run.task or run.procedure or "")[:80]
    return run.run_id, run.waiting_on or "-", state, since, (run.repo or "-")[-30:], task


def _unseen(survey: Survey) -> Diagnostic | None:
    """Why the list may lack something of GitHub's."""
    if survey.github:
        return survey.github.unread
    forge = survey.reading.forge if survey.reading else None
    return unnamed(forge.remote, forge.listing) if forge else None


def _alarms(survey: Survey) -> list[Diagnostic]:
    forge = survey.reading.forge if survey.reading else None
    advice = "A reviewer can acknowledge it in the deck."
    return [
        Diagnostic(a.code, a.source, a.message, advice) for a in (forge.alarms if forge else ())
    ]
