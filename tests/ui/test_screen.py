"""How the screen is laid out, and what it keeps."""

from tests.ui.reviewer import at_the_deck


async def test_the_theme_is_remembered(world):
    async with at_the_deck(world) as reviewer:
        assert reviewer.app.current_theme.dark
        reviewer.presses("t")
        await reviewer.until(lambda: not reviewer.app.current_theme.dark)
    async with at_the_deck(world) as reviewer:
        assert not reviewer.app.current_theme.dark


async def test_a_wide_screen_tells_a_gap_once_and_gives_the_diff_all_its_room(gated):
    gated.request("fix", "--claim", "test=pass", files={"app.txt": "a BUG here\n"})
    async with at_the_deck(gated, size=(120, 30)) as reviewer:
        await reviewer.sees("1 gap · 1 in rework", "The agent claimed", "Artifacts")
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
        await reviewer.sees("Command palette")
        await reviewer.closes_dialog()
        await reviewer.sees("Queue", "claim_contradicted")


async def test_on_a_short_screen_the_merge_dialog_scrolls_and_keeps_its_prompt(world):
    world.request("fix", files={"app.txt": "two\n"})
    async with at_the_deck(world, size=(50, 14)) as reviewer:
        await reviewer.sees("m merge")
        reviewer.presses("m")
        prompt = f"Type {world.workspace.tip('fix')[:7]}"
        await reviewer.sees(prompt, "forge", "esc cancel")

        reviewer.presses(*["down"] * 6)

        await reviewer.sees(prompt, "signer reviewer@example.com", "squash")
