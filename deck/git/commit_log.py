"""Reads the commits that a branch adds to its base, from a mirror."""

from collections.abc import Callable, Collection
from functools import lru_cache
from itertools import chain

from deck.git.command import excerpt
from deck.git.mirror import Mirror
from deck.model.background import CommitMessage
from deck.model.diagnostics import error

MAX_COMMITS = 250
MAX_BODY_CHARS = 4_000
MAX_LINE_CHARS = 300  # of a subject or an author
_MAX_LOG_BYTES = 4 << 20
_FIELDS = ("%H", "%ct", "%an <%ae>", "%s", "%b")


@lru_cache(maxsize=32)
def branch_commits(mirror: Mirror, base: str, head: str) -> tuple[tuple[CommitMessage, ...], int]:
    """Return the newest commits, oldest first, and how many are left out. Raises DeckError."""
    options = ("-z", "--topo-order", f"-{MAX_COMMITS}", f"--format={'%x00'.join(_FIELDS)}")
    log, is_whole = _log(mirror, base, head, *options)
    values, size = log.split("\0"), len(_FIELDS)
    records = [values[at : at + size] for at in range(0, len(values) - size + 1, size)]
    left_out = 0
    if len(records) == MAX_COMMITS or not is_whole:
        left_out = int(mirror.git("rev-list", "--count", head, f"^{base}").text) - len(records)
    return tuple(_commit(*record) for record in reversed(records)), left_out


def first_subject(
    mirror: Mirror, base: str, head: str, inherited: Callable[[], Collection[str]]
) -> str:
    """Return the subject of the branch's first commit that is not a merge, or an empty string.

    The `inherited` commits are passed over, unless there is no other.
    """
    options = ("-z", "--topo-order", "--reverse", "--no-merges", "--format=%H %s")
    records = _log(mirror, base, head, *options)[0].split("\0")
    subjects = dict(record.split(" ", 1) for record in records if " " in record)
    others = inherited() if len(subjects) > 1 else ()
    own = (subject for commit, subject in subjects.items() if commit not in others)
    return _clipped(next(chain(own, subjects.values()), "").strip(), MAX_LINE_CHARS)


def _log(mirror: Mirror, base: str, head: str, *options: str) -> tuple[str, bool]:
    """Return the start of a branch's log, and whether that is all of it. Raises DeckError."""
    span = (head, f"^{base}", "--")
    log = excerpt(mirror.git, "log", *options, *span, limit=_MAX_LOG_BYTES, seconds=30)
    if log.code != 0 and len(log.out) < _MAX_LOG_BYTES:
        raise error("git_failed", mirror.path, f"git could not list the commits of {head[:7]}.")
    return log.out.decode(errors="replace"), log.code == 0


def _commit(commit: str, time: str, author: str, subject: str, body: str) -> CommitMessage:
    return CommitMessage(
        commit,
        _clipped(subject, MAX_LINE_CHARS),
        _clipped(body.strip(), MAX_BODY_CHARS),
        _clipped(author, MAX_LINE_CHARS),
        int(time) if time.isdecimal() else 0,
    )


def _clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
