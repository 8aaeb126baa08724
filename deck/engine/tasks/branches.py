"""What a task leaves in the workspace's repository: a ref, and for a verified patch a branch."""

from deck.assess.moves import Moves
from deck.core.diagnostics import error
from deck.core.journal import Event
from deck.core.procedures.course import Course
from deck.core.procedures.model import MERGE_ACTION
from deck.core.procedures.options import agent_options
from deck.core.tasks.handoff import Handoff
from deck.core.tasks.refs import TASK_REFS, branch_of
from deck.engine.workbench import Workbench
from deck.git.remote import HEADS


def offers_merge(course: Course) -> bool:
    return any(option.action == MERGE_ACTION for option in agent_options(course))


def keep(bench: Workbench, run_id: str, commit: str, pinned: str) -> None:
    """Copy a commit from the mirror, under a ref that guards it and its parent from `git gc`."""
    if commit != pinned:
        wanted = f"{commit}\n^{pinned}\n".encode()
        pack = bench.project.mirror.git("pack-objects", "-q", "--revs", "--stdout", stdin=wanted)
        bench.git("unpack-objects", "-q", stdin=pack.out)
    bench.git("update-ref", "--no-deref", TASK_REFS + run_id, commit)


def arrange(bench: Workbench, moves: Moves) -> None:
    """Make the branch of a verified patch, and drop one that is superseded. Raises DeckError.

    A branch is left alone once somebody has committed on it, or a merge was asked for.
    """
    course, run = moves.course, moves.edit.run
    if run.request or course.ending or (handoff := moves.followed.handoff()) is None:
        return
    name = branch_of(course.run_id)
    tip = bench.git.attempt("rev-parse", "-q", "--verify", HEADS + name).text
    wanted = handoff.commit if handoff.mergeable else None
    made = {event.text("head") for event in run.events if event.type == "gates_started"}
    if tip == (wanted or ""):
        return
    if tip and tip not in made:
        superseded = made - {wanted, handoff.snapshot.repo.commit_sha}
        if wanted and any(_holds(bench, tip, each) for each in superseded):
            message = "Somebody has built on an earlier receipt's patch on this branch."
            raise error("branch_in_use", name, message, "Rename the branch, and try again.")
        return
    if wanted is None:
        bench.git.attempt("branch", "-D", "--", name)
        return
    # Unlike update-ref, this refuses a branch that a working tree has checked out.
    moved = bench.git.attempt("branch", "-f", "--no-track", "--", name, wanted)
    if moved.code:
        message = f"deck cannot put the verified patch on this branch: {moved.complaint}."
        raise error("branch_in_use", name, message, "Switch to another branch, and try again.")
    _claim_files(bench, moves, handoff)


def to_merge(bench: Workbench, moves: Moves) -> object:
    """The branch that a merge step asks for. Raises DeckError."""
    course = moves.course
    if (handoff := moves.followed.handoff()) is None:
        return course.params.get("branch")
    if not handoff.mergeable:
        message, advice = "This task has no verified patch.", "Abort it, and create it again."
        raise error("nothing_to_merge", course.run_id, message, advice)
    arrange(bench, moves)
    bench.refresh()
    return branch_of(course.run_id)


def _holds(bench: Workbench, tip: str, commit: str | None) -> bool:
    asking = ("merge-base", "--is-ancestor", "--end-of-options", commit or "", tip)
    return bench.git.attempt(*asking).code == 0


def _claim_files(bench: Workbench, moves: Moves, handoff: Handoff) -> None:
    """Only if the patch is all that would land: the receipt does not answer for earlier commits."""
    forge, pinned = moves.followed.forge, handoff.snapshot.repo.commit_sha
    if forge and handoff.receipt and bench.project.mirror.is_ancestor(pinned, forge.policy_commit):
        said = {"head": handoff.commit, "changed": handoff.receipt.claims.files_touched}
        moves.edit.add(Event("files_claimed", said))
