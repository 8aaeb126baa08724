"""Starts the deck in this terminal. Nothing heavy is imported before the terminal is accepted."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from deck import collecting, pace
from deck.core.diagnostics import DeckError
from deck.core.preferences import Preferences
from deck.ui import terminal

if TYPE_CHECKING:
    from deck.review.desk import Desk


def run_deck(
    sources: Sequence[str], *, key: Path | None, read_only: bool, preferences: Preferences
) -> int:
    """Run until the reviewer quits, and give the exit code. Unusable input raises DeckError."""
    terminal.prepare()
    collecting.hold_off()
    collecting.share_one_heap()

    from deck.store.glance import Glance
    from deck.ui.app import DeckApp
    from deck.ui.attention import title_restored

    terminal.read_keys_leniently()
    pace.put_the_screen_first()

    def open_desk() -> "Desk":
        from deck.review.desk import Desk

        return Desk(sources, key=key, read_only=read_only)

    glance = Glance(sources)
    app = DeckApp(
        open_desk,
        plain=terminal.has_few_colours(),
        glance=glance.batches(),
        preferences=preferences,
    )
    with terminal.leaving_on_signals(app.leave), title_restored(preferences):
        app.run()
    if isinstance(app.return_value, DeckError):
        raise app.return_value
    if app.crash:
        print(app.crash, file=sys.stderr)
    return app.return_code or 0
