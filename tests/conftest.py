"""Every test gets a home of its own, so that none can touch the user's keys or settings."""

import os

import pytest

from tests.world import World

_INHERITED = ("XDG_", "GIT_", "SSH_", "GH_", "GITHUB_", "DECK_")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    return make_home(tmp_path, monkeypatch)


def make_home(tmp_path, monkeypatch):
    folder = tmp_path / "home"
    folder.mkdir()
    for name in [name for name in os.environ if name.startswith(_INHERITED)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    return folder


@pytest.fixture
def world(tmp_path, home):
    """A workspace whose origin is a bare forge with a policy on main. No hook is installed."""
    return World.create(tmp_path)
