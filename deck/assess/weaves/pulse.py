"""The lock that says a run's weaver is alive. The OS drops it when the weaver dies."""

from deck.store import files
from deck.store.journal import ALIVE, RunDir
from deck.verify.held import is_held, place
from deck.verify.publish import EVIDENCE, evidence_folder


def take(run_dir: RunDir, number: int) -> int:
    """Under the journal's lock, and only if `is_alive` says no. Raises DeckError."""
    try:
        with evidence_folder(run_dir) as folder:
            return place(folder, _name(number), b"")
    except OSError as cause:
        raise files.explain(cause, run_dir.path / EVIDENCE, writing=True) from None


def is_alive(run_dir: RunDir, number: int) -> bool:
    if run_dir.replica:
        return (run_dir.path / EVIDENCE / f"{_name(number)}{ALIVE}").exists()
    try:
        opened = files.open_regular(run_dir.root, *run_dir.parts, EVIDENCE, _name(number))
    except OSError:
        return False
    with open(opened, "rb"):
        return is_held(opened)


def _name(number: int) -> str:
    """Each go has its own, so that a new one need not wait for the weaver that it supersedes."""
    return f".weaver.{number}"
