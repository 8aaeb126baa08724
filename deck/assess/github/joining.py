"""Which pull request a run stands for."""

import contextlib
import re

from deck.assess.github.forge import GitHub
from deck.core.describe import STOPPED_STATES
from deck.core.diagnostics import DeckError
from deck.core.github.records import Pull
from deck.core.github.standing import tagged
from deck.core.journal import Run
from deck.core.runs import Summary
from deck.store.journal import RunDir
from deck.store.shadows import shadow_dir


def own_number(github: GitHub, run_dir: RunDir) -> int | None:
    """For a run in this user's own store, and not for an agent's folder of the same name."""
    found = re.fullmatch(r"pr-([1-9][0-9]{0,15})", run_dir.run_id)
    return int(found[1]) if found and run_dir == shadow_dir(github.subject, found[0]) else None


def number_of(github: GitHub, run_dir: RunDir) -> int | None:
    """As last worked out."""
    return own_number(github, run_dir) or github.joins.get(run_dir.run_id)


def join(github: GitHub, run: Run) -> int | None:
    """A workspace's run keeps its pull request, unless that is closed and another is open."""
    row = github.view.rows.get(github.joins.get(run.run_id, 0))
    if (row and row.pull.state != "closed") or run.state in STOPPED_STATES or run.archived:
        return row.pull.number if row else None
    pulls = [each.pull for each in github.view.rows.values() if _fits(each.pull, run)]
    found = next((each for each in pulls if each.state == "open"), row.pull if row else None)
    if found := found or _ended_unseen(github, run):
        github.join(run.run_id, found.number)
    return found.number if found else None


def with_pull(github: GitHub, summary: Summary, run_dir: RunDir | None) -> Summary:
    if run_dir and (row := github.view.rows.get(number_of(github, run_dir) or 0)):
        return tagged(summary, row.pull, joined=own_number(github, run_dir) is None)
    return summary


def _fits(pull: Pull, run: Run) -> bool:
    asked = run.request and (run.request.branch, run.request.target)
    return not pull.from_fork and (pull.branch, pull.target) == asked


def _ended_unseen(github: GitHub, run: Run) -> Pull | None:
    """It may have been opened and merged while this deck was not looking."""
    if github.problem or (request := run.request) is None:
        return None
    with contextlib.suppress(DeckError):
        client = github.client()
        ended = client.remembered(
            ("ended", request.branch), lambda: client.pulls("closed", branch=request.branch, most=9)
        )
        for pull in ended:
            since = (pull.created_at or 0) >= int(run.created_at or 0)
            if _fits(pull, run) and (pull.head == request.head or since):
                github.learn(pull)
                return pull
    return None
