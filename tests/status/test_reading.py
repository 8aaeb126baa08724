"""Assessing a run writes nothing. Recording what was read is a call of its own."""

from deck.factory import open_source, open_workspace
from deck.runs.notes import run_records
from deck.status.assessor import read_status
from tests.roles import Ungated


def test_a_rewrite_shows_only_against_a_journal_that_was_recorded(tmp_path, monkeypatch):
    team = Ungated.create(tmp_path)
    run = team.asks("fix")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    workspace = open_workspace(open_source(str(team.workspace.path)))
    journal = team.run_dir(run) / "events.ndjson"

    def retitle(old, new):
        journal.write_bytes(journal.read_bytes().replace(old, new))
        return read_status(workspace, run)

    status = read_status(workspace, run)
    assert not any(path.exists() for path in run_records(status.run_dir))
    status = retitle(b"Work on", b"Toil on")
    assert status.journal.rewrites == 0

    status.record()
    assert retitle(b"Toil on", b"Work on").journal.rewrites == 1
    assert read_status(workspace, run).journal.rewrites == 1
