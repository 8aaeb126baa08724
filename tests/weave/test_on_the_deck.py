"""A reviewer weaves the queue, at the real deck."""

from tests.ui.reviewer import at_the_deck


async def test_marked_rows_are_woven_one_is_dropped_and_a_squash_lands_the_rest(loft):
    loft.branches(
        alpha="from alpha\n",
        beta="from beta\n",
        clash=({"alpha.txt": "from clash\n"}, "main"),
    )
    runs = {name: loft.request(name) for name in ("alpha", "beta", "clash")}
    marker, script = loft.folder / "ran", loft.folder / "hooks/reference-transaction"
    script.parent.mkdir()
    script.write_text(f"#!/bin/sh\ntouch {marker}\n")
    script.chmod(0o755)
    loft.workspace.git("config", "core.hooksPath", script.parent)
    loft.workspace.git("config", "core.fsmonitor", script)

    async with at_the_deck(loft) as reviewer:
        await reviewer.sees("3 need you", "m merge")
        reviewer.presses("w")
        await reviewer.sees("Mark two requests")
        reviewer.presses("space", "space", "space")
        await reviewer.sees("w weave 3")
        reviewer.presses("w")
        await reviewer.sees("3 requests into main")
        reviewer.presses("enter")
        await reviewer.sees("Weave 2 items: alpha, beta", "◆ umbrella", patience=90)

        reviewer.presses("enter", "G")
        await reviewer.sees("It conflicts with alpha in alpha.txt.")
        reviewer.presses("k", "d")
        await reviewer.sees("Only the item beta", "from beta")
        assert "from alpha" not in reviewer.words
        reviewer.presses("escape", "D")
        await reviewer.sees("Drop an item")
        reviewer.presses("enter")
        await reviewer.sees("Weave 1 item: alpha", "A reviewer dropped it.", patience=90)

        await reviewer.opens_merge_dialog()
        reviewer.presses("tab")
        head = loft.workspace.git("for-each-ref", "--format=%(objectname)", "refs/heads/deck-weave")
        await reviewer.signs(head[:7])
        await reviewer.sees("is now in main")
        reviewer.presses("escape")
        await reviewer.sees("2 done")

    assert not marker.exists()
    assert loft.forge.git("ls-tree", "--name-only", "main").split() == [
        ".deck",
        "alpha.txt",
        "app.txt",
    ]
    assert loft.forge.git("rev-list", "--count", "main") == "2"
    assert loft.json("audit")["ok"]
    # Another user's mirror has never seen the umbrella.
    stranger = loft.as_user("another")
    merged = [loft.show(run, env=stranger)["merge"]["merged"] for run in runs.values()]
    assert merged == [True, False, False]
