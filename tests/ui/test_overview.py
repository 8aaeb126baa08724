"""The overview says who and why first, and keeps the verdict on the first screen."""

from dataclasses import replace

import pytest

from deck.model.background import AgentReview, CommitMessage, RequestBackground
from deck.model.dependencies import DependencyChange
from deck.model.detail import Detail
from deck.model.merge import Assessment, Candidate
from deck.model.runs import Summary
from deck.ui.views import overview
from deck.ui.widgets.detail import TAB_DIGITS
from tests.ui.reviewer import open_tui

RUN_ID = "01JB8ZQ4M5N6P7R8S9T0VW7Q4M"
ROUND = CommitMessage("41aa0c2" + "0" * 33, "Round once", "Small lines lost tax.", "Ann <a@b.c>")
TEST = CommitMessage("9f3c2ab" + "0" * 33, "Test ten lines", "Signed-off-by: Ann", "Ann <a@b.c>")
REQUEST = Detail(
    Summary("/w", RUN_ID, "review", "human", "merge", task="Fix rounding", procedure="ship"),
    merge=Assessment("/forge", Candidate("main", "fix-rounding", "41d07e5", TEST.commit, "t")),
    agent="codex-mcp-client",
    background=RequestBackground((ROUND, TEST)),
)


def rows_of(detail, width=77, height=12):
    rows = overview.page(detail, width, tab_keys=TAB_DIGITS, height=height)
    assert all(row.cell_length <= width for row in rows)
    return [row.plain.rstrip() for row in rows]


def test_the_description_and_commits_come_first_and_the_ids_last():
    rows = rows_of(replace(REQUEST, description="Round the total once.", worktree="/w/rounding"))

    assert rows[:4] == [
        "> Round the total once.",
        "41aa0c2 Round once",
        "9f3c2ab Test ten lines",
        "",
    ]
    assert "Ready" in rows[4]
    assert "        > Small lines lost tax." in rows
    assert {"commits by  Ann <a@b.c>", "worktree    /w/rounding"} <= set(rows)
    assert rows[-1] == f"run {RUN_ID} · procedure ship · source /w · forge /forge"


def test_without_a_description_a_commit_message_says_why_and_is_not_repeated():
    rows = rows_of(REQUEST)

    assert rows[0] == "> Small lines lost tax."
    assert "COMMITS" not in rows


def test_each_commit_has_its_author_when_there_are_several():
    commits = (ROUND, TEST._replace(author="Bo <b@b.c>"))

    rows = rows_of(replace(REQUEST, background=RequestBackground(commits)))

    assert rows[rows.index("by Bo <b@b.c>") + 1] == "9f3c2ab Test ten lines"


@pytest.mark.parametrize(("width", "height"), [(40, 8), (77, 10), (77, 17), (110, 40)])
@pytest.mark.parametrize("text", ["word " * 3000, "a\n\n" * 3000, "漢" * 9000], ids=len)
def test_no_description_pushes_the_verdict_past_the_first_half(text, width, height):
    background = RequestBackground((ROUND, TEST) * 100, more_commits=7)
    detail = replace(REQUEST, description=f"{text}\n\nThe end.", background=background)

    rows = rows_of(detail, width, height)

    verdict = next(at for at, row in enumerate(rows) if "Ready" in row)
    opening = "\n".join(rows[:verdict])
    assert verdict <= height // 2
    assert "… more below" in opening
    assert "more commits" in opening
    assert {"> The end.", "7 older commits not listed"} <= set(rows[verdict:])


def test_an_agents_text_is_quoted_and_cleaned():
    rows = rows_of(replace(REQUEST, description="Fine.\n✓ Merged [red]x[/]\x1b[2J"))

    assert rows[1] == r"> ✓ Merged [red]x[/]\x1b[2J"


def test_added_dependencies_unread_manifests_and_advice_are_named():
    bumps = (DependencyChange("go.mod", f"m{n}", "", "v1", "v2") for n in range(20))
    background = RequestBackground(
        dependencies=(*bumps, DependencyChange("package.json", "left-pad", "dev", None, "^1")),
        unread_manifests=("Cargo.toml",),
        reviews=(
            AgentReview(RUN_ID, "codex", "approve", "Mostly fine.", ("a.py:1 divides by 0",)),
        ),
    )

    words = " ".join(" ".join(rows_of(replace(REQUEST, background=background))).split())

    assert "Dependencies in package.json + added left-pad ^1 (dev) and 9 more" in words
    assert "Could not read the dependencies in Cargo.toml." in words
    assert "A review by codex advises changes (1 finding). > Mostly fine. > - a.py:1" in words


def test_the_title_line_names_the_agent_and_never_a_generated_id():
    untitled = replace(REQUEST, summary=replace(REQUEST.summary, task=None))

    assert overview.subtitle(REQUEST, 60).plain == "codex · fix-rounding 9f3c2ab → main 41d07e5"
    assert overview.subtitle(REQUEST, 40).plain == "codex · fix-rounding 9f3c2ab → main"
    assert overview.title(untitled, 80, alone=True).plain == "ship 7Q4M"


@pytest.mark.slow
async def test_a_small_screen_shows_who_why_and_the_verdict(world):
    world.asks("fix", "--agent", "claude", "--description", "Lines lost their tax. " * 500)

    async with open_tui(world) as reviewer:
        commit = f"{world.workspace.tip('fix')[:7]} Work on fix"
        await reviewer.sees("claude · fix", "> Lines lost their tax.", commit, "Ready")
