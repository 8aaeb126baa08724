"""Starts the deck in this terminal. Nothing heavy is imported before the terminal is accepted."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from deck.core.diagnostics import DeckError
from deck.ui import terminal

if TYPE_CHECKING:
    from deck.review.desk import Desk


def run_deck(sources: Sequence[str], *, key: Path | None, read_only: bool) -> int:
    """Run until the reviewer quits, and give the exit code. Unusable input raises DeckError."""
    terminal.prepare()

    from deck.ui.app import DeckApp

    def open_desk() -> "Desk":
        from deck.review.desk import Desk

        return Desk(sources, key=key, read_only=read_only)

    app = DeckApp(open_desk, plain=terminal.has_few_colours())
    with terminal.leaving_on_signals(app.leave):
        app.run()
    if isinstance(app.return_value, DeckError):
        raise app.return_value
    if app.crash:
        print(app.crash, file=sys.stderr)
    return app.return_code or 0
