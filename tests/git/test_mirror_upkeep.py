"""The mirror survives `git gc`, repairs itself after damage, and is repacked in the background."""

import os
import shutil

import pytest

from deck.factory import open_project
from deck.gates.scratch import scratch_root
from deck.git.mirror import Mirror
from deck.git.mirror_repack import MAX_PACKS, repack
from deck.git.mirror_store import MirrorStore
from deck.git.remote import Remote
from deck.storage.paths import require_workspace, state_dir
from tests.roles import POLICY, Team, Ungated
from tests.world import Repo, eventually


def the_mirror():
    [path] = state_dir("mirrors").glob("*.git")
    return Repo(path)


def loose(mirror, name):
    return mirror.path / "objects" / name[:2] / name[2:]


def rewrite(path, change):
    data = path.read_bytes()
    path.unlink()
    path.write_bytes(change(data))


def flip(path, at):
    rewrite(path, lambda data: data[:at] + bytes([data[at] ^ 0xFF]) + data[at + 1 :])


def packed(mirror, name):
    """Repack the mirror, and return the pack that contains an object."""
    assert repack(MirrorStore(mirror.path))
    packs = mirror.path.glob("objects/pack/*.pack")
    [pack] = (each for each in packs if f"{name} " in mirror.git("verify-pack", "-v", each))
    return pack


def flip_in_pack(mirror, name):
    pack = packed(mirror, name)
    rows = map(str.split, mirror.git("verify-pack", "-v", pack).splitlines())
    size, offset = next(map(int, row[3:5]) for row in rows if row[0] == name)
    flip(pack, offset + size - 6)


def all_objects(mirror):
    return set(mirror.git("cat-file", "--batch-all-objects", "--batch-check").splitlines())


def drop_unreachable(*repos):
    for repo in repos:
        repo.git("reflog", "expire", "--expire=now", "--all")
        repo.git("gc", "-q", "--prune=now")


DAMAGE = {
    "gc": lambda m, _: m.git("gc", "-q", "--prune=now"),
    "missing object": lambda m, name: loose(m, name).unlink(),
    "empty object": lambda m, name: rewrite(loose(m, name), lambda _: b""),
    "corrupt object": lambda m, name: flip(loose(m, name), 12),
    "missing pack": lambda m, name: packed(m, name).unlink(),
    "missing index": lambda m, name: packed(m, name).with_suffix(".idx").unlink(),
    "truncated pack": lambda m, name: rewrite(packed(m, name), lambda data: data[: len(data) // 2]),
    "corrupt pack": flip_in_pack,
    "truncated refs": lambda m, _: [f.write_text("") for f in m.path.glob("refs/fetched/*")],
    "garbled refs": lambda m, _: [f.write_text("x" * 41) for f in m.path.glob("refs/fetched/*")],
    "empty config": lambda m, _: [(m.path / name).write_text("") for name in ("config", "HEAD")],
    "no objects": lambda m, _: shutil.rmtree(m.path / "objects"),
    "no refs": lambda m, _: shutil.rmtree(m.path / "refs"),
    "no mirror": lambda m, _: shutil.rmtree(m.path),
    "no mirrors": lambda m, _: shutil.rmtree(m.path.parent),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.slow
def test_the_command_that_meets_damage_succeeds(tmp_path, damage):
    team = Ungated.create(tmp_path)
    first = team.asks("first")

    DAMAGE[damage](the_mirror(), team.forge.git("rev-parse", f"main:{POLICY}"))

    assert team.blockers(team.asks("second")) == team.blockers(first) == []
    the_mirror().git("fsck", "--full")


@pytest.mark.slow
@pytest.mark.parametrize("damage", ["gc", "missing object", "corrupt pack", "no mirrors"])
def test_an_open_deck_shows_and_lands_a_merged_tree_that_was_lost(tmp_path, damage):
    team = Ungated.create(tmp_path)
    team.slips_in({"moved.txt": "on\n"})
    run, reviewer = team.asks("fix"), team.reviewer()
    merge = reviewer.reads(run)

    DAMAGE[damage](the_mirror(), merge.candidate.tree)

    assert reviewer.service.diff_review(reviewer.run(run), merge).open().diff
    landed = reviewer.merges(run)
    assert team.forge.git("rev-parse", f"{landed}^{{tree}}") == merge.candidate.tree


@pytest.mark.slow
def test_a_gate_passes_although_a_file_that_only_its_checkout_reads_is_corrupt(tmp_path):
    team = Team.create(tmp_path)
    assert team.alarms() == []
    flip_in_pack(the_mirror(), team.forge.git("rev-parse", "main:app.txt"))

    assert team.gates(team.asks("fix")) == {"test": "pass"}


def rewritten_team(folder, files):
    """A team whose last audited commit was dropped by a rewrite, and is now only in the mirror."""
    team = Ungated.create(folder)
    start = team.forge.tip()
    team.alarms()
    dropped = team.slips_in(files(team))
    team.reviewer().acknowledges()
    team.forces(start)
    assert team.alarms() == ["history_rewritten"]
    team.workspace.git("switch", "-q", "main")
    drop_unreachable(team.workspace, team.forge)
    return team, dropped


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage", ["gc", "missing object", "corrupt pack", "missing index", "no refs"]
)
def test_a_repair_keeps_what_exists_only_in_the_mirror(tmp_path, damage):
    team, _ = rewritten_team(tmp_path, lambda _: {"dropped.txt": "only here\n"})
    mirror = the_mirror()
    mirror.git("hash-object", "-w", "--stdin", input="named by no ref")
    before = all_objects(mirror), mirror.git("for-each-ref")

    DAMAGE[damage](mirror, team.forge.git("rev-parse", f"main:{POLICY}"))

    assert team.alarms() == ["history_rewritten"]
    assert (all_objects(mirror), mirror.git("for-each-ref")) == before


@pytest.mark.parametrize("damage", ["gc", "no refs"])
def test_an_acknowledgement_that_the_forge_refused_still_counts(tmp_path, damage):
    team = Ungated.create(tmp_path)
    team.slips_in({"slipped.txt": "unread\n"})
    team.hook("pre-receive", "exit 1")
    assert "this deck only" in team.reviewer().acknowledges()

    DAMAGE[damage](the_mirror(), None)

    assert team.alarms() == []


@pytest.mark.slow
def test_an_alarm_outlives_the_commit_that_a_rewrite_dropped(tmp_path):
    team, _ = rewritten_team(tmp_path, lambda _: {"dropped.txt": "only here\n"})

    shutil.rmtree(state_dir("mirrors"))

    assert team.alarms() == ["history_rewritten"]
    team.reviewer().acknowledges()
    assert team.alarms() == []


@pytest.mark.slow
def test_losing_the_trusted_policy_stops_the_audit_until_a_clone_supplies_it(tmp_path):
    team, dropped = rewritten_team(tmp_path, lambda team: {POLICY: f"{team.policy()}# edited\n"})
    clone = shutil.copytree(the_mirror().path, tmp_path / "clone.git")

    shutil.rmtree(state_dir("mirrors"))

    assert f"git fetch CLONE {dropped}" in team.deck("audit", expect=2).stderr
    team.workspace.git("fetch", "-q", clone, dropped)
    assert team.alarms() == ["history_rewritten"]


def test_a_corrupt_commit_is_not_taken_for_a_rewrite(tmp_path):
    team = Ungated.create(tmp_path)
    seen = team.slips_in({"one.txt": "1\n"})
    team.alarms()
    team.slips_in({"two.txt": "2\n"})

    flip(loose(the_mirror(), seen), 12)

    assert team.alarms() == ["unapproved_commit"] * 2


def test_a_mirror_from_before_the_inventory_opens_even_after_gc_and_is_then_safe(tmp_path):
    team = Ungated.create(tmp_path)
    run, mirror = team.asks("fix"), the_mirror()
    mirror.git("config", "--remove-section", "extensions")
    os.remove(f"{mirror.path}.inventory")
    mirror.git("gc", "-q", "--prune=now")

    assert team.blockers(run) == []

    unnamed = mirror.git("hash-object", "-w", "--stdin", input="named by no ref")
    mirror.git("gc", "-q", "--prune=now")
    assert mirror.git("cat-file", "blob", unnamed) == "named by no ref"


def test_a_sha256_mirror_is_rebuilt_as_one(tmp_path):
    Repo(tmp_path).git("init", "-q", "--object-format=sha256", "source")
    commit = Repo(tmp_path / "source").commit({"a": "1\n"})
    remote = Remote(str(tmp_path / "source/.git"))
    mirror = Mirror("sha256", lambda: [remote])
    mirror.fetch(remote, [commit])

    shutil.rmtree(mirror.path)

    assert mirror.read_file(commit, "a") == b"1\n"


def test_piled_up_packs_are_combined_in_the_background_once_no_gate_borrows_them(tmp_path):
    team = Ungated.create(tmp_path)
    project = open_project(require_workspace(team.workspace.path))
    project.read_forge()
    mirror, store = the_mirror(), MirrorStore(project.mirror.path)
    for number in range(MAX_PACKS + 1):
        blob = mirror.git("hash-object", "-w", "--stdin", input=str(number))
        mirror.git("pack-objects", "-q", "objects/pack/pack", input=f"{blob}\n")
    before, borrowed = all_objects(mirror), store.scan()

    with store.object_files_lock():
        project.read_forge()
        assert store.scan() == borrowed

    eventually(lambda: len(store.read_inventory().sizes) == 2)
    assert all_objects(mirror) == before
    assert not project.mirror.check()


@pytest.mark.slow
def test_a_repack_waits_for_a_running_gate(tmp_path):
    team = Team.create(tmp_path, gates={"test": {"run": "echo started; sleep 2; git log"}})
    team.workspace.commit({"fix.txt": "fine\n"}, on="fix")
    run = team.json("request", "fix")["runId"]
    # Unlike Path.glob, os.walk passes over a folder that the verifier has just removed.
    eventually(lambda: any("fix.txt" in names for _, _, names in os.walk(scratch_root())))

    assert repack(MirrorStore(the_mirror().path))

    eventually(lambda: team.gates(run) == {"test": "pass"})
    assert len(list(state_dir("evidence").glob("**/*.json"))) == 1
    assert the_mirror().git("count-objects").startswith("0 objects")
