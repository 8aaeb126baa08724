"""A reviewer at the real deck: keys go in, and the screen's text comes out."""

import asyncio
import contextlib
import re
import time

from textual import events
from textual.keys import _character_to_key, key_to_character

from deck.review.desk import Desk
from deck.ui.app import DeckApp


@contextlib.asynccontextmanager
async def at_the_deck(world, *sources, size=(80, 24), read_only=False):
    sources = [str(source) for source in sources or [world.workspace.path]]
    app = DeckApp(lambda: Desk(sources, key=world.key.path, read_only=read_only))
    async with app.run_test(size=size, notifications=True) as pilot:
        reviewer = Reviewer(app, pilot)
        await reviewer.sees("deck")
        await reviewer.no_longer_sees("loading…")
        yield reviewer


class Reviewer:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def words(self):
        """The screen without frames and line breaks."""
        return re.sub(r"[\s│]+", " ", self.screen)

    @property
    def selected(self):
        return next(
            (row for row in self.screen.splitlines() if row.lstrip("│").startswith("▌")), ""
        )

    @property
    def in_dialog(self):
        return self.app.screen.is_modal

    def presses(self, *keys):
        """All at once, as a fast typist's keys arrive."""
        for key in keys:
            name = _character_to_key(key) if len(key) == 1 else key
            character = key if len(key) == 1 else key_to_character(key)
            self.app.post_message(events.Key(name, character))

    def enters(self, text):
        self.presses(*text, "enter")

    def pastes(self, text):
        self.app.post_message(events.Paste(text))

    async def until(self, condition, patience=30):
        deadline = time.monotonic() + patience
        while not condition():
            assert self.app.is_running, self.app.crash
            assert time.monotonic() < deadline, f"never happened:\n{self.screen}"
            await asyncio.sleep(0.05)

    async def sees(self, *texts, patience=30):
        await self.until(lambda: all(map(self.words.__contains__, texts)), patience)

    async def no_longer_sees(self, text):
        await self.until(lambda: text not in self.words)

    async def opens_merge_dialog(self, signer="reviewer@example.com"):
        await self.sees("m merge")
        self.presses("m")
        await self.sees(f"signer {signer}")

    async def signs(self, word):
        await self.sees(f"Type {word} to sign")
        self.enters(word)

    async def closes_dialog(self):
        self.presses("escape")
        await self.until(lambda: not self.in_dialog)
