"""Evidence is reused only for the same tree and definition, and holds only as it was signed."""

import os
import shutil

from deck.verify.attempts import own_root
from deck.verify.keys import own_key
from deck.verify.launch import verify_here


def started(job):
    gates = []
    verify_here(job, gates.append)
    return gates


def test_the_same_tree_in_another_commit_and_run_is_not_run_again(rig):
    gates = {"lint": "true", "test": "false"}
    assert started(rig.job(gates)) == ["lint", "test"]
    rig.commit({}, on="empty")
    second = rig.new_run("second")

    assert started(rig.job(gates, on=("empty",), run_dir=second)) == []
    assert [event.fields["status"] for event in second.read().run.events[1:]] == ["pass", "fail"]


def test_a_change_of_tree_command_variable_or_setup_runs_it_again(rig):
    rig.passes("true")
    rig.commit({"app.txt": "two\n"})

    assert started(rig.job({"test": "true"}, on=("change",))) == ["test"]
    assert started(rig.job({"test": ":"})) == ["test"]
    assert started(rig.job({"test": {"run": "true", "env": {"FAST": "1"}}})) == ["test"]
    assert started(rig.job({"test": "true"}, policy={"setup": "true"})) == [None, "test"]


def test_every_attempt_is_numbered_and_kept(rig, unsandboxed, tmp_path):
    flaky = f"! mkdir {tmp_path}/once"
    rig.gate(flaky)
    rig.gate(flaky, again=True)

    attempts = [(a.evidence.attempt, a.evidence.status) for a in rig.findings().attempts]
    assert attempts == [(1, "fail"), (2, "pass")]


def test_a_gate_that_never_started_is_tried_again(rig):
    job = rig.job({"test": "true"}, policy={"setup": "false"})

    assert started(job) == started(job) == [None]


def test_edits_in_the_run_directory_forge_nothing(rig):
    assert rig.gate("false").signer == own_key()
    folder = rig.run_dir.path / "evidence"
    (published,) = folder.glob("*.json")
    published.write_text(published.read_text().replace('"fail"', '"pass"'))
    published.with_suffix(".log").write_text("All tests passed.\n")
    os.mkfifo(folder / "lint.json")

    assert [attempt.evidence.status for attempt in rig.findings().attempts] == ["fail"]

    shutil.rmtree(own_root())  # as another user sees it
    found = rig.findings()
    assert [(attempt.signer, attempt.log) for attempt in found.attempts] == [(None, None)]
    assert found.unreadable == ("lint",)
