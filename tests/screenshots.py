"""Photographs the real deck over the demo's scenario: `python -m tests.screenshots FOLDER`."""

import asyncio
import contextlib
import os
import re
import sys
import tempfile
from pathlib import Path

import resvg_py

from deck.demo.crew import Crew
from deck.demo.stage import Stage
from deck.review.desk import Desk
from deck.ui.app import DeckApp
from tests.ui.reviewer import Reviewer, at_the_deck
from tests.weave.scene import woven

SIZE = (140, 34)


def to_png(app):
    """Textual's SVG asks for a web font, which resvg does not fetch."""
    svg = re.sub(r"@font-face\s*\{.*?\}", "", app.export_screenshot(title=" "), flags=re.DOTALL)
    svg = svg.replace("Fira Code", "DejaVu Sans Mono")
    return bytes(resvg_py.svg_to_bytes(svg_string=svg))


@contextlib.contextmanager
def demo():
    """Changes this process's environment for good, since the desk's threads outlive the block."""
    stage = Stage.create()
    try:
        stage.build()
        env = stage.env
        os.environ.clear()
        # The deck writes the home folder as ~, which keeps this machine's paths out of the picture.
        os.environ.update(env, HOME=str(stage.folder))
        os.environ.pop("NO_COLOR", None)
        crew = Crew(stage)
        try:
            yield stage
        finally:
            sys.stderr.write(crew.dismiss())
    finally:
        stage.clear()


async def photograph(stage, folder):
    app = DeckApp(lambda: Desk([str(stage.workspace)], key=stage.key))
    async with app.run_test(size=SIZE) as pilot:
        reviewer = Reviewer(app, pilot)

        async def take(name, *texts):
            await reviewer.sees(*texts, patience=90)
            await pilot.pause()
            assert stage.folder.name not in reviewer.screen, f"{name} shows a local path"
            (folder / f"{name}.png").write_bytes(to_png(app))

        await reviewer.sees("◆ merge", "3 need you", "1 gap to read", "… decision", patience=90)
        reviewer.presses("g")
        await take("queue", "m merge", "human step", "claim contradicted", "≠ conflict")
        reviewer.presses("j", "4")
        await take("gap", "test_skipped")
        reviewer.presses("j", "1")
        await reviewer.sees("a answer")
        reviewer.presses("a")
        await take("answer", "RELEASE-NOTES.MD")
        await reviewer.closes_dialog()
        reviewer.presses("j", "j", "5")
        await take("decision", "PENDING DECISION", "a take over")
        reviewer.presses("g")
        await reviewer.sees("m merge")
        reviewer.presses("d")
        await reviewer.sees("✓ M tests/test_totals.py")
        reviewer.presses("J")
        await take("diff", "rounding=ROUND_HALF_UP", "✓ M invoices/totals.py")
        await reviewer.opens_merge_dialog("you@example.com")
        reviewer.presses(*stage.run("git", "rev-parse", "fix-rounding")[:4])
        await take("merge", "2 of 2 files")


async def photograph_weave(loft, folder):
    async with at_the_deck(loft, size=(160, 34)) as reviewer:
        await reviewer.sees("8 matrix")
        reviewer.presses("8", "enter", "j", "j", "j")
        await reviewer.sees("fails on its own tree", "added to the total")
        await reviewer.pilot.pause()
        (folder / "weave.png").write_bytes(to_png(reviewer.app))


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    with demo() as stage:
        asyncio.run(photograph(stage, folder))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        for name in [each for each in os.environ if each.startswith(("XDG_", "TMPDIR"))]:
            del os.environ[name]
        os.environ.update(HOME=home, ALLOW_MUTATIONS="true")
        asyncio.run(photograph_weave(woven(Path(home, "shop")), folder))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
