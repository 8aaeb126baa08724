"""Changes and reports written out by hand, for the rules that need no run."""

from types import SimpleNamespace

from deck.core.changes import ABSENT, FileChange
from deck.core.digests import digest
from deck.core.gaps.edits import edits_of
from deck.core.gaps.texts import Changed
from deck.core.gaps.trials import Trials
from deck.core.gaps.weakening import Weakening


def changed(path, old, new):
    """An empty text stands for no file."""
    modes = ["100644" if text != "" else ABSENT for text in (old, new)]
    blobs = digest(["old", old] if old is None else old), digest(new)
    return Changed(FileChange(path, path, *modes, *blobs, 1, 1), old, new)


def ran(tests, status=None):
    status = status or ("fail" if "fail" in (tests or {}).values() else "pass")
    return SimpleNamespace(tests=tests, status=status, failure_kind=None, reason=None)


def passing(*tests):
    return dict.fromkeys(tests, "pass")


def weakening(files=(), harness=(), **runs):
    trials = [Trials("test", **runs)] if runs else []
    return Weakening(trials, edits_of(files), harness).gaps()


def codes(gaps):
    return [f"{gap.severity} {gap.code}" for gap in gaps]
