"""Which faults keep the server from starting. Only errors do."""

import shutil

import pytest

from deck.engine.engine import Engine
from deck.mcp.boot import check
from deck.store.workspace import require_workspace
from tests.engine.agent import SHIP, defining
from tests.world import Repo, World

POLICY = ".deck/policy.yaml"


def errors(repo):
    found = check(Engine(require_workspace(repo.path)))
    return [(each.code, each.path) for each in found if each.severity == "error"]


@pytest.mark.parametrize("seen_before", [True, False])
def test_every_error_in_the_forges_policy_is_told(world, seen_before):
    assert not seen_before or errors(world.workspace) == []
    world.workspace.commit({POLICY: world.policy(gats={}, requireSandbox="perhaps")})
    assert not seen_before or errors(world.workspace) == [], "The forge's is the one that counts."

    world.workspace.git("push", "-q", "origin", "main")

    place = f"main:{POLICY}"
    assert sorted(errors(world.workspace)) == [("bad_value", place), ("unknown_key", place)]


def test_with_no_policy_on_the_forge_only_a_broken_draft_stops_it(tmp_path):
    repo = Repo(tmp_path)
    repo.git("init", "-q", "-b", "main")
    assert errors(repo) == []

    (tmp_path / ".deck").mkdir()
    (tmp_path / POLICY).write_text("version: [")

    assert errors(repo) == [("bad_syntax", POLICY)]


@pytest.mark.parametrize("seen_before", [True, False])
def test_an_unreachable_forge_does_not_stop_it(world, seen_before):
    assert not seen_before or errors(world.workspace) == []
    shutil.rmtree(world.forge.path)

    found = check(Engine(require_workspace(world.workspace.path)))

    assert ("unreachable", "warning") in [(each.code, each.severity) for each in found]
    assert errors(world.workspace) == []


def test_only_definitions_that_would_be_loaded_count_and_an_absent_gate_does_not(tmp_path):
    audited = {**SHIP, "id": "audited", "completionGates": ["audit"]}
    world = World.create(tmp_path, files=defining(SHIP, audited))
    world.workspace.commit({".deck/procedures/ship.yaml": "id: ["})
    assert errors(world.workspace) == []

    states = {**SHIP["states"], "check": {"mode": "nobody", "next": "draft"}}
    world.workspace.commit(defining({**SHIP, "id": "new", "states": states}))
    world.workspace.commit({".deck/personas/odd.yaml": "mode: ["})

    assert sorted(errors(world.workspace)) == [
        ("bad_syntax", ".deck/personas/odd.yaml"),
        ("unknown_mode", ".deck/procedures/new.yaml"),
    ]
