"""A cached row saves assessing its run again, until one of its inputs changes."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from deck.cli.status_rows import read_rows
from deck.config.loading import remember_key
from deck.factory import open_source
from deck.model.runs import Summary
from deck.model.stacks import Parent
from deck.review import monitor
from deck.review.service import ReviewService
from deck.runs.journal import RunDir
from deck.runs.notes import run_key
from deck.runs.reader import MAX_FILES
from deck.sources.open_rows import OpenRowCache, can_store
from deck.status import rows
from deck.storage.paths import RUNS, config_file, state_dir
from deck.storage.user_state import StateFile
from tests.roles import Team
from tests.world import eventually

HOUR = 3600


@pytest.fixture
def team(tmp_path):
    return Team.create(tmp_path)


def short(team):
    return team.deck("status", "--short").stdout.strip()


def cached(team, max_age=HOUR):
    return OpenRowCache(open_source(str(team.workspace.path))).load_current(max_age)


def fill_cache(team):
    """Ask until the cache is current. A file that was written a moment ago is not trusted."""
    eventually(lambda: short(team) and cached(team))
    return cached(team)


def rewrite_in_place(path):
    """Change a file's last byte, and keep its size, inode and modification time."""
    before = path.stat()
    with open(path, "r+b") as file:
        file.seek(-1, os.SEEK_END)
        file.write(b" ")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture
def assessed(monkeypatch):
    """The runs that this process has assessed for a row."""
    found, status_at = [], rows.status_at

    def spy(workspace, snapshot, run_dir, journals):
        found.append(run_dir.run_id)
        return status_at(workspace, snapshot, run_dir, journals)

    monkeypatch.setattr(rows, "status_at", spy)
    return found


def listed(team, *, only_counts=True):
    """Return the open rows by run id, as the status line or the table would have them."""
    source = open_source(str(team.workspace.path))
    found = read_rows(source, archived=False, only_counts=only_counts).rows
    return {row.run_id: row for row in found if row.waiting_on}


def edit_record(kind, subject="any subject"):
    with StateFile(kind, subject).editing() as record:
        record["edits"] = record.get("edits", 0) + 1


def write_config():
    config_file().parent.mkdir(parents=True, exist_ok=True)
    config_file().write_text("theme: dark\n")


def changes(team, run_id):
    """Return each kind of change that can give a request another row, by name."""
    run_dir, git = team.run_dir(run_id), team.workspace.git
    [tree], git_dir = state_dir("evidence").iterdir(), team.workspace.path / ".git"
    return {
        "a note": lambda: edit_record("notes", run_key(RunDir(git_dir, (*RUNS, run_id)))),
        "a new kind of record": lambda: edit_record("added-later"),
        "an attempt in the user's store": lambda: (tree / "other.json").write_text("{}"),
        "published evidence": lambda: rewrite_in_place(min(run_dir.glob("evidence/*.json"))),
        "a new file in the run": lambda: (run_dir / "artifacts/plan.md").write_text("plan"),
        "the config": write_config,
        "the remembered key": lambda: remember_key(team.key.path, git_dir),
        "the key's file": lambda: rewrite_in_place(team.key.path.with_suffix(".pub")),
        "git's config": lambda: git("config", "remote.other.url", "/nowhere"),
        "a ref of deck's on the forge": lambda: git("push", "-q", "origin", "main:refs/deck/any"),
        "another run": lambda: team.asks("second"),
        "the branch": lambda: team.workspace.commit({"more.txt": "more\n"}, on="fix"),
        "the target": lambda: team.slips_in({"slipped.txt": "in\n"}),
        "the journal": lambda: team.reviewer().service.pause(team.reviewer().run(run_id)),
    }


@pytest.mark.slow
def test_every_change_to_an_input_drops_the_cached_rows(team):
    run_id = team.asks("fix")

    for name, change in changes(team, run_id).items():
        assert run_id in fill_cache(team).rows, name
        change()
        assert cached(team) is None, name


@pytest.mark.slow
def test_work_on_other_branches_and_runs_does_not_assess_a_request_again(team, assessed):
    team.asks("first")
    second = team.asks("second")
    fill_cache(team)

    team.workspace.commit({"draft.txt": "not asked for yet\n"}, on="draft")
    assert cached(team)

    team.workspace.commit({"more.txt": "more\n"}, on="second")
    third = team.asks("third")
    assessed.clear()
    found = listed(team)

    assert sorted(assessed) == [second, third]
    assert found == listed(team, only_counts=False)


@pytest.mark.slow
@pytest.mark.parametrize("is_stopped", [False, True])
def test_a_cached_row_is_assessed_again_once_another_request_shares_its_commits(team, is_stopped):
    team.workspace.commit({"base.txt": "base\n"}, on="parent")
    team.workspace.git("branch", "child", "parent")
    child = team.asks("child")
    before = fill_cache(team).rows[child].row

    team.request("parent")
    if is_stopped:
        team.deck("withdraw", "parent")
    found = listed(team)

    assert found[child] != before
    assert found == listed(team, only_counts=False)
    assert fill_cache(team).rows[child].row == found[child]


@pytest.mark.slow
def test_a_request_whose_branch_is_gone_is_cached_until_it_is_back(team):
    run_id = team.asks("fix")
    head = team.workspace.tip("fix")
    team.workspace.git("switch", "-q", "main")
    team.workspace.git("branch", "-D", "fix")
    assert fill_cache(team).rows[run_id].row.need != "merge"

    team.workspace.git("branch", "fix", head)

    assert listed(team)[run_id].need == "merge"


@pytest.mark.slow
def test_a_status_line_from_the_cache_reads_no_merged_run(team):
    merged = team.asks("landed")
    team.reviewer().merges(merged)
    ready = team.asks("ready")
    fill_cache(team)
    source = open_source(str(team.workspace.path))

    found = OpenRowCache(source).load_current(HOUR)

    assert (found.merged, list(source.summaries())) == ([merged], [ready])


@pytest.mark.slow
def test_a_request_that_landed_with_another_is_not_assessed_after_each_landing(team, assessed):
    before, item = team.forge.tip(), team.asks("item")
    team.workspace.git("branch", "both", "item")
    both = team.asks("both")
    with team.reviewer().watching() as shows:
        team.reviewer().merges(both)
        shows(item, "merged")
    eventually(lambda: short(team) and (found := cached(team)) and item in found.merged)

    team.reviewer().merges(team.asks("later"))
    assessed.clear()

    assert (listed(team), assessed) == ({}, [])
    shutil.rmtree(state_dir("index"))  # A first launch needs only its approval, too.
    shutil.rmtree(state_dir("rows"))
    team.deck("status")
    assert assessed == []
    team.forces(before)
    assert item in listed(team)


def test_a_status_line_from_the_cache_needs_no_assessor_and_follows_a_change(team):
    run_id = team.asks("fix")
    assert fill_cache(team).rows[run_id].row.need == "merge"
    program = (
        "import sys; from deck.cli import main; main(['status', '--short']); "
        "print(sorted({'pydantic', 'yaml', 'deck.status.assessor'} & sys.modules.keys()))"
    )

    printed = subprocess.check_output([sys.executable, "-c", program], cwd=team.workspace.path)

    assert printed.decode().splitlines() == ["1 needs you", "[]"]
    assert cached(team, max_age=0) is None
    team.slips_in({"slipped.txt": "in\n"})
    assert short(team) == "1 needs you, 1 alarm"
    assert fill_cache(team).rows[run_id].row.need == "verify"
    assert short(team) == "1 needs you, 1 alarm"


@pytest.mark.slow
def test_a_row_whose_gates_are_running_is_assessed_every_time(tmp_path, assessed):
    team = Team.create(
        tmp_path, gates={"test": {"run": "! test -e hang || sleep 100", "timeout": 12}}
    )
    ready = team.asks("ready")
    team.workspace.commit({"hang": ""}, on="slow")
    running = team.json("request", "slow")["runId"]

    def assessed_for_a_status_line():
        assessed.clear()
        assert listed(team).keys() == {ready, running}
        return assessed

    eventually(lambda: assessed_for_a_status_line() == [running])

    assert cached(team) is None
    assert short(team) == "1 needs you, 1 running"
    eventually(lambda: short(team) == "1 needs you", 60)


@pytest.mark.slow
def test_a_run_with_too_many_files_to_stamp_is_not_cached(team):
    run_dir = team.run_dir(team.asks("fix"))
    for number in range(MAX_FILES):
        (run_dir / "artifacts" / str(number)).touch()

    assert [short(team), short(team)] == ["1 needs you"] * 2
    assert cached(team) is None


@pytest.mark.slow
@pytest.mark.parametrize("content", ["", "[]", '{"version": 1}', '{"version": 2}'])
def test_a_damaged_cache_is_replaced_and_a_newer_one_is_kept(team, content):
    team.asks("fix")
    fill_cache(team)
    [path] = state_dir("rows").iterdir()
    path.write_text(content)

    assert short(team) == "1 needs you"
    assert json.loads(path.read_text())["version"] == (2 if "2" in content else 1)


@pytest.fixture
def launched(team, assessed):
    """A deck that opened on a cached row: its run id, and a function that waits for a row."""
    run_id = team.asks("fix")
    remember_key(team.key.path, team.workspace.path / ".git")
    fill_cache(team)
    assessed.clear()
    service, shown = ReviewService([str(team.workspace.path)]), {}
    service.start(lambda seen, _: shown.update({row.run_id: row for row in seen.runs}))

    def shows(name, matches):
        eventually(lambda: name in shown and matches(shown[name]))

    shows(run_id, lambda row: row.need == "merge")
    yield run_id, shows
    service.stop()


@pytest.mark.slow
def test_an_open_deck_assesses_a_cached_row_only_once_it_may_have_changed(team, launched, assessed):
    run_id, shows = launched

    shows(team.asks("other"), lambda row: row.need == "merge")
    assert run_id not in assessed

    team.reviewer().service.send_back(team.reviewer().run(run_id), "Add a test.")
    shows(run_id, lambda row: row.need == "returned")


@pytest.mark.slow
def test_an_open_deck_follows_the_branch_of_a_cached_row(team, launched):
    run_id, shows = launched

    team.workspace.commit({"more.txt": "more\n"}, on="fix")

    shows(run_id, lambda row: row.unasked)


@pytest.mark.slow
def test_an_open_deck_follows_the_target_of_a_cached_row(team, launched):
    run_id, shows = launched

    team.slips_in({"fix.txt": "something else\n"})

    shows(run_id, lambda row: row.need == "conflict")


@pytest.mark.slow
def test_no_cached_row_stays_ready_while_it_waits_to_be_assessed_on_a_new_base(team, monkeypatch):
    team.asks("one")
    team.asks("two")
    remember_key(team.key.path, team.workspace.path / ".git")
    fill_cache(team)
    monkeypatch.setattr(monitor, "_TURN_SECONDS", 0)  # Each row is published before the next check.
    service, seen = ReviewService([str(team.workspace.path)], read_only=True), []
    service.start(lambda snapshot, _: seen.append(snapshot))
    try:
        eventually(lambda: seen and [row.need for row in seen[-1].runs] == ["merge", "merge"])
        team.slips_in({"slipped.txt": "in\n"})
        moved = eventually(lambda: next((each for each in seen if each.alarms), None))
    finally:
        service.stop()

    assert "merge" not in [row.need for row in moved.runs]


ROW = Summary("/widgets", "run", "review", "human", "merge")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, True),
        ({"tags": ("is:pr",), "added": 3, "created_at": 0.1, "task": "\udc80"}, True),
        ({"parents": (Parent("run", "fix", "ahead"),)}, True),
        ({"tags": ["a list would come back as a tuple"]}, False),
        ({"note": ROW}, False),
    ],
)
def test_only_a_row_that_reads_back_unchanged_is_stored(fields, expected):
    assert can_store(replace(ROW, **fields)) is expected
