"""A verified patch becomes a request, and is then assessed like any other."""

import json

import pytest

from deck.agent import tasks
from deck.storage.file_locks import file_lock
from deck.storage.paths import state_dir
from tests.tasks.worker import codes, count_to, diff, receipt_for, refusal_of
from tests.world import eventually

pytestmark = pytest.mark.slow


def files_claimed(worker):
    events = map(json.loads, worker.journal.read_text().splitlines())
    return [event["changed"] for event in events if event["type"] == "files_claimed"]


def test_the_tasks_own_check_is_not_a_merge_gate(worker):
    worker.creates_task(write_globs=["src/count.py", "*.txt"])
    touched = ["src/count.py", "notes.txt"]
    task = worker.submits_patch(count_to(7) + diff("notes.txt", None, "BUG\n"), touched=touched)
    assert task["state"] == "verified"

    status = worker.decides("request_merge")
    assert (status["merge"]["branch"], status["merge"]["head"]) == (task["branch"], task["commit"])
    assert [(gate["name"], gate["status"]) for gate in status["gates"]] == [("test", "fail")]
    assert [each["code"] for each in status["blockers"]] == ["gate_not_passed"]
    assert files_claimed(worker) == [touched]


def test_a_receipt_claims_nothing_about_the_commits_before_its_patch(worker, world):
    world.workspace.commit({"feature.md": "x\n"}, on="feature")
    world.workspace.git("switch", "-q", "main")
    worker.creates_task(commit_sha="feature")
    worker.submits_patch(count_to(7))
    status = worker.decides("request_merge")

    assert (status["waitingOn"], codes(status), files_claimed(worker)) == ("human", [], [])


def test_a_branch_that_is_checked_out_is_not_moved(worker, world):
    worker.creates_task()
    first = worker.submits_patch(count_to(7))
    world.workspace.git("switch", "-q", first["branch"])
    second = worker.submits_patch(count_to(77))
    assert (second["state"], second["blockers"][0]["code"]) == ("verified", "branch_in_use")
    assert refusal_of(worker.engine.request_merge, first["branch"]).code == "branch_in_use"
    assert world.workspace.tip(first["branch"]) == first["commit"]

    world.workspace.git("switch", "-q", "main")
    assert worker.task()["blockers"] == []
    assert world.workspace.tip(first["branch"]) == second["commit"]


def test_a_slow_check_is_polled_for_and_takes_no_second_receipt_meanwhile(worker, world):
    worker.creates_task(verification_cmd="true")
    receipt = receipt_for(worker.snapshot, None)
    # Another verifier is running on the same tree.
    tree = world.workspace.git("rev-parse", "HEAD^{tree}")
    with file_lock(state_dir("evidence", tree) / "lock"):
        reply = tasks.submit(worker.engine, receipt, timeout=0)
        assert (reply["state"], "verification" in reply) == ("in_progress", False)
        assert "get_task_status" in reply["summary"]
        assert refusal_of(tasks.submit, worker.engine, receipt).code == "gates_running"

    assert eventually(lambda: worker.task().get("verification"))["verified"]
