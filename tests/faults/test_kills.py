"""Whichever step a process dies at, a restart shows the truth and the work can go on."""

from tests.faults import dying
from tests.review.people import Team, Ungated


def test_a_server_killed_at_each_step_of_a_request_leaves_at_most_one_whole_run(tmp_path):
    team = Team.create(tmp_path / "world")
    for step in dying.steps():
        branch = f"step-{step}"
        team.workspace.commit({"app.txt": "fine\n"}, branch, on=branch)
        if dying.lives(step, dying.asks, team.workspace.path, branch):
            break
        run = team.request(branch)
        assert team.blockers(run) == []

    status = team.json("status")
    assert step > 5
    assert status["problems"] == []
    assert sorted(run["task"] for run in status["runs"]) == sorted(
        f"step-{each}" for each in range(1, step + 1)
    )


def test_a_verifier_killed_at_each_step_never_reads_as_running_or_as_a_pass_that_it_lacks(tmp_path):
    team = Team.create(tmp_path / "world")
    run, seen = team.asks("work"), set()
    for step in dying.steps():
        team.workspace.commit({"work.txt": f"BUG {step}\n"})
        if dying.lives(step, dying.verifies, team.workspace.path, run):
            break
        seen.add(team.gates(run)["test"])

    assert "interrupted" in seen
    assert seen <= {"stale", "interrupted", "fail"}
    assert team.gates(run) == {"test": "fail"}


def test_a_deck_killed_at_each_step_of_a_merge_lands_it_exactly_once(tmp_path):
    team, landed_first = Ungated.create(tmp_path / "world"), set()
    team.protect()
    for step in dying.steps():
        before, run = team.forge.tip(), team.asks(f"step-{step}")
        if dying.lives(step, dying.merges, team.workspace.path, team.key.path, run):
            break
        landed = team.forge.tip() != before
        landed_first.add(landed)
        assert team.show(run)["merge"]["merged"] == landed
        if landed:
            assert team.reviewer().refusal(run).code == "already_merged"
        else:
            team.reviewer().merges(run)

    assert landed_first == {False, True}
    assert [each["approved"] for each in team.json("audit")["commits"]] == [True] * step
