"""Records what an agent says of its branch. Claims are fields, and are never read out of prose."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from deck.assess.survey import Reading
from deck.core.diagnostics import DeckError, error, unknown_name
from deck.core.journal import Event
from deck.core.merging import Candidate
from deck.engine.workbench import Workbench
from deck.git.command import Git
from deck.git.remote import HEADS

CLAIMABLE = ("pass", "fail")


@dataclass(frozen=True)
class Said:
    """One gate's result, as the agent saw it."""

    status: str
    command: str | None = None
    tests: int | None = None  # how many ran
    tested: str | None = None  # the commit or tree that it ran on


def claim_events(
    bench: Workbench,
    reading: Reading,
    candidate: Candidate,
    claims: Mapping[str, Said | str],
    changed: Sequence[str] | None,
) -> list[Event]:
    """Raises DeckError."""
    gates, events = reading.forge.policy.gates, []
    loose = _uncommitted(bench, candidate.branch) if claims else []
    for gate, given in claims.items():
        said = Said(given) if isinstance(given, str) else given
        if gate not in gates:
            raise DeckError(unknown_name("unknown_gate", "claim", "gate", gate, gates))
        if said.status not in CLAIMABLE:
            raise DeckError(unknown_name("bad_value", "claim", "result", said.status, CLAIMABLE))
        more = {"command": said.command, "tests": said.tests, "uncommitted": loose or None}
        more["tested"] = said.tested and _tree_of(bench, said.tested)
        about = {
            "gate": gate,
            "status": said.status,
            "head": candidate.head,
            "tree": candidate.tree,
        }
        events.append(Event("claimed", about | {n: v for n, v in more.items() if v is not None}))
    if changed is not None:
        events.append(Event("files_claimed", {"head": candidate.head, "changed": list(changed)}))
    return events


def _tree_of(bench: Workbench, name: str) -> str:
    found = bench.git.attempt("rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{tree}}")
    if found.code != 0 or not found.text.isalnum():
        message = f'"{name[:100]}" is not a commit or a tree of this repository.'
        raise error("bad_value", "tested", message, "Name the commit that you tested.")
    return found.text


def _uncommitted(bench: Workbench, branch: str) -> list[str]:
    """What a test in the agent's own folder could have used, and a fresh checkout cannot."""
    if bench.git.attempt("symbolic-ref", "-q", "HEAD").text != HEADS + branch:
        return []
    git = Git(bench.git.git_dir, cwd=bench.workspace.root).with_env(GIT_OPTIONAL_LOCKS="0")
    options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules")
    try:
        rows = git.attempt("status", *options, timeout=10).out.decode(errors="replace").split("\0")
    except DeckError:
        return []
    return [row[3:] for row in rows if row[3:]][:100]
