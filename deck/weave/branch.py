"""Writes the umbrella's branch into the workspace: the one change that a weave makes there.

The objects are written by a git that reads the mirror's config, and the ref with hooks off, so
nothing that the workspace names is run.
"""

from pathlib import Path

from deck.assess.moves import Moves
from deck.assess.project import Project
from deck.assess.weaves.loom import is_decks
from deck.core.diagnostics import error
from deck.core.text import count, listed
from deck.core.weaving.records import Weaving, title_for, umbrella_branch
from deck.git.command import Git
from deck.git.remote import HEADS
from deck.store import files


def write_umbrella(moves: Moves) -> tuple[str, str | None]:
    """Gives the branch, and a title for its request. Raises DeckError."""
    followed, course = moves.followed, moves.course
    project, weaving, name = followed.project, course.weaving, umbrella_branch(course.run_id)
    if not (weaving and weaving.head and weaving.attempt and followed.forge):
        message, advice = "This run has woven no umbrella.", "Abort it, and weave again."
        raise error("nothing_to_merge", course.run_id, message, advice)
    if name in followed.forge.policy.protected:
        message = "The policy protects this branch, so a weave may not write it."
        raise error("branch_in_use", name, message, "Abort this run, and weave again.")
    if (tip := project.read_branches().tip(name)) != weaving.head:
        _move(project, weaving, name, tip)
    members = weaving.attempt.members
    title = f"Weave {count(len(members), 'item')}: {listed(members, 3)}"
    return name, title if course.task in (None, title_for(weaving.batch)) else None


def _move(project: Project, weaving: Weaving, name: str, tip: str | None) -> None:
    mirror, common, head = project.mirror, project.workspace.common_dir, weaving.head or ""
    if tip:
        mirror.fetch(project.local, [tip], strict=True)
    if tip and not is_decks(mirror, tip):
        message = "This branch holds commits that deck did not weave, so deck will not move it."
        raise error("branch_in_use", name, message, "Rename the branch, and try again.")
    if any(_has_out(git_dir, name) for git_dir in _git_dirs(common)):
        message = "A working tree has this branch checked out, so deck will not move it."
        raise error("branch_in_use", name, message, "Switch to another branch, and try again.")
    there = mirror.git.with_env(GIT_OBJECT_DIRECTORY=str(common / "objects"))
    known = "".join(f"{c}\n" for c in (weaving.batch.base, *weaving.batch.commits.values()))
    kinds = there("cat-file", "--batch-check=%(objectname) %(objecttype)", stdin=known.encode())
    held = [row[0] for row in map(str.split, kinds.text.splitlines()) if row[1] == "commit"]
    wanted = "".join(f"{line}\n" for line in (head, *(f"^{commit}" for commit in held)))
    pack = mirror.git("pack-objects", "-q", "--revs", "--stdout", stdin=wanted.encode())
    there("unpack-objects", "-q", stdin=pack.out)
    # --no-deref: a symbolic ref of this name must not lead to another branch.
    update = ("update-ref", "--no-deref", "-m", "deck: weave", HEADS + name, head, tip or "")
    Git(common)(*update, timeout=30)


def _git_dirs(common: Path) -> list[Path]:
    return [common, *(common / "worktrees" / name for name in files.names(common, "worktrees"))]


def _has_out(git_dir: Path, name: str) -> bool:
    return Git(git_dir).attempt("symbolic-ref", "--quiet", "HEAD", timeout=10).text == HEADS + name
