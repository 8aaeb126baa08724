"""Finds files of a later deck, which may need what this one takes for finished."""

from collections.abc import Iterator
from pathlib import Path

from deck.core.diagnostics import DeckError
from deck.core.journal import JOURNAL_VERSION
from deck.core.procedures.receipts import DECISIONS, METRICS, PLAN, RECEIPT_VERSION
from deck.setup.prune.broom import Broom
from deck.store.journal import SUMMARY, RunDir
from deck.store.versions import newer_file
from deck.verify.attempts import newer_evidence
from deck.verify.publish import EVIDENCE


def newer_in_run(run_dir: RunDir, broom: Broom) -> DeckError | None:
    root, parts = run_dir.root, run_dir.parts
    known = {SUMMARY: JOURNAL_VERSION} | dict.fromkeys((PLAN, DECISIONS, METRICS), RECEIPT_VERSION)
    found = [newer_file(root, *parts, name, known=each) for name, each in known.items()]
    return next(filter(None, [*found, *newer_attempts(broom, root, *parts, EVIDENCE)]), None)


def newer_attempts(broom: Broom, root: Path, *parts: str) -> Iterator[DeckError]:
    if root.joinpath(*parts).is_dir() and not root.joinpath(*parts).is_symlink():
        names = (name for name in broom.names(root, *parts) if name.endswith(".json"))
        yield from filter(None, (newer_evidence(root, *parts, name) for name in names))
