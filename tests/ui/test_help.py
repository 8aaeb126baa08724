"""The help dialog."""

from deck.core.keys import KEYS
from tests.ui.reviewer import at_the_deck


async def test_help_fits_80x24_and_on_a_shorter_screen_says_that_there_is_more(world):
    async with at_the_deck(world) as reviewer:
        reviewer.presses("?")
        await reviewer.sees("Read the diff", "Change tab", "Command palette", "esc closes")
        await reviewer.no_longer_sees("more to read")
        assert {key.shown.split()[0] for key in KEYS} <= set(reviewer.words.split())

        await reviewer.pilot.resize_terminal(80, 16)
        await reviewer.sees("↑↓ more to read")
        reviewer.presses(*["down"] * 9)
        await reviewer.sees("Command palette")
