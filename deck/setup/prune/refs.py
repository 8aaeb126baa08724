"""Removes the refs that deck made for a run. A branch that someone has built on is theirs."""

import os

from deck.assess.survey import Survey
from deck.core.journal import Run
from deck.core.tasks.refs import TASK_REFS, branch_of
from deck.core.weaving.records import umbrella_branch
from deck.git.command import Git
from deck.git.remote import HEADS
from deck.setup.prune.broom import Broom, Removed
from deck.store.workspace import Workspace


def prune_refs(survey: Survey, workspace: Workspace, run: Run, broom: Broom) -> None:
    """Raises DeckError."""
    top, forge = workspace.common_dir, survey.reading.forge if survey.reading else None
    made = {e.text("head") for e in run.events if e.type in ("gates_started", "weave_settled")}
    branches = {branch_of(run.run_id), umbrella_branch(run.run_id)}
    branches -= set(forge.policy.protected if forge else ())
    wanted = [TASK_REFS + run.run_id, *(HEADS + name for name in branches)]
    form = "--format=%(refname) %(objectname) %(symref)%(worktreepath)"
    for row in Git(top)("for-each-ref", form, "--", *wanted, timeout=30).text.splitlines():
        ref, tip, *in_use = row.split()
        if ref not in wanted or in_use or (ref.startswith(HEADS) and tip not in made):
            continue
        # git would follow a link among the folders of a ref or of its log.
        folders = ((top / ref).parent, (top / "logs" / ref).parent)
        if any(os.path.realpath(each) != str(each) for each in folders):
            continue
        if not broom.dry_run:
            Git(top)("update-ref", "--no-deref", "-d", ref, tip, timeout=30)
        broom.removed.append(Removed("ref", ref))
