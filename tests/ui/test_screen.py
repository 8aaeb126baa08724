"""The screen's layout, and the state that it keeps."""

import time
from types import SimpleNamespace

import pytest

from tests.ui.reviewer import open_tui


async def test_the_theme_is_remembered(world):
    async with open_tui(world) as reviewer:
        assert reviewer.app.current_theme.dark
        reviewer.presses("t")
        await reviewer.until(lambda: not reviewer.app.current_theme.dark)
    async with open_tui(world) as reviewer:
        assert not reviewer.app.current_theme.dark


@pytest.mark.slow
async def test_a_wide_screen_tells_a_gap_once_and_gives_the_diff_all_its_room(gated):
    gated.request("fix", "--claim", "test=pass", files={"app.txt": "a BUG here\n"})
    async with open_tui(gated, size=(120, 30)) as reviewer:
        await reviewer.sees("1 gap · 1 with an agent", "The agent claimed", "Artifacts")
        assert reviewer.words.count("The agent claimed") == 1
        assert "running" not in reviewer.words

        reviewer.presses("d")
        await reviewer.sees("a BUG here", "1/1 viewed")
        assert "Queue" not in reviewer.screen

        reviewer.presses("/", *"qm3", "escape")  # Typed into the search, these do nothing else.
        await reviewer.pilot.pause()
        await reviewer.sees("a BUG here", "J K file")
        assert "Queue" not in reviewer.screen

        reviewer.presses("escape", "4", "?")
        await reviewer.sees("Read the diff", "esc closes")
        await reviewer.closes_dialog()
        await reviewer.sees("Queue", "claim_contradicted")


async def test_on_a_short_screen_the_merge_dialog_scrolls_and_keeps_its_prompt(world):
    world.request("fix", files={"app.txt": "two\n"})
    async with open_tui(world, size=(50, 14)) as reviewer:
        await reviewer.sees("m merge")
        reviewer.presses("m")
        prompt = f"Type {world.workspace.tip('fix')[:7]}"
        await reviewer.sees(prompt, "forge", "esc cancel")

        reviewer.presses(*["down"] * 6)

        await reviewer.sees(prompt, "signer reviewer@example.com", "squash")


@pytest.mark.slow
async def test_the_gates_of_one_run_never_stay_under_the_title_of_the_next(gated):
    # Not the same file, since finding a conflict between them would draw the pane again.
    gated.request("good", "--title", "Sound work", files={"notes.txt": "two\n"})
    gated.request("bad", "--title", "Broken work", files={"app.txt": "a BUG here\n"})
    async with open_tui(gated, size=(130, 30)) as reviewer:
        await reviewer.sees("m merge")
        reviewer.presses("3")
        await reviewer.sees("✓ pass")
        pane = reviewer.app.screen.pane
        passing = pane.detail
        for key in "jkj":  # On the first visit to each, more differs than the one row.
            before = pane.detail
            reviewer.presses(key)
            await reviewer.until(lambda was=before: pane.detail not in (None, was))
        failing = pane.detail

        for detail, word in ((passing, "✓ pass"), (failing, "✗ fail")):
            pane.show_message(lambda width: [])  # A slow read, during which the tab is out of view.
            await reviewer.no_longer_sees("attempt 1")
            pane.show(detail)
            await reviewer.sees("attempt 1")
            assert word in reviewer.screen


async def test_a_snapshot_that_comes_as_the_pause_ends_is_still_taken(world, monkeypatch):
    async with open_tui(world) as reviewer:
        screen = reviewer.app.screen
        monkeypatch.setattr(
            "deck.ui.queue_screen.time", SimpleNamespace(time=time.time, monotonic=lambda: 0.0)
        )
        screen._paused_until = 1e-9

        world.request("fix", "--title", "Late news", files={"app.txt": "two\n"})

        await reviewer.sees("Late news", timeout=10)
