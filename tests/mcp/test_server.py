"""What any client can count on from `deck mcp`."""

import json

import pytest

from tests.engine.agent import SHIP, Reviewer, defining
from tests.mcp.client import CLIENT_NAME, connected
from tests.world import World


@pytest.fixture
def world(tmp_path, home):
    return World.create(tmp_path, files=defining(SHIP))


def test_a_run_started_over_one_handshake_is_finished_by_a_new_server_over_the_other(world):
    with connected(world, handshake="legacy") as agent:
        assert agent.client.protocol_version == "2025-11-25"
        assert "request_merge" in agent.client.instructions
        run_id = agent.starts("ship", name="3.2")["runId"]

    with connected(world) as agent:
        assert agent.client.protocol_version >= "2026-07-28"
        assert "request_merge" in agent.client.instructions
        status = agent.call("get_status", runId=run_id)
        assert status["nextOptions"][0]["prompt"] == "Write the notes for 3.2."
        agent.decides(run_id, "write", {"notes": "Faster."}, step=status["step"], confidence=0.8)
        assert agent.refusal("submit_decision", runId=run_id, action="approve")["code"] == (
            "human_required"
        )
        Reviewer(world).answers(type("Run", (), {"run_id": run_id}), "approve")

        assert agent.call("get_status", runId=run_id)["state"] == "shipped"
        notes = agent.call("list_artifacts", runId=run_id, path="notes", inline=True)
        assert "Faster." in notes["artifacts"][0]["content"]
        assert agent.call("list_runs", text="faster")["runs"][0]["runId"] == run_id
        second = agent.starts("ship")["runId"]

    for each in (run_id, second):
        first = (world.run_dir(each) / "events.ndjson").read_text().partition("\n")[0]
        assert json.loads(first)["agent"] == CLIENT_NAME
