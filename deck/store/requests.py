"""Which run stands for a branch and a target, so that asking again starts no second one."""

from deck.core.digests import digest
from deck.core.merging import Candidate
from deck.store.pointers import write_pointer
from deck.store.workspace import Workspace

_OPEN_REQUESTS = ("deck", "requests")  # below the git common dir


def slot_of(candidate: Candidate) -> tuple[str, ...]:
    """The file that names the latest run for a branch and target."""
    return (*_OPEN_REQUESTS, digest([candidate.branch, candidate.target])[:32])


def name_run(workspace: Workspace, candidate: Candidate, run_id: str) -> None:
    write_pointer(workspace.common_dir, *slot_of(candidate), names=[run_id])
