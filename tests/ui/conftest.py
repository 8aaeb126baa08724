"""Agents' commands run in this process, and gates only where they matter, which is faster."""

import pytest

from tests.review.people import Team, Ungated


@pytest.fixture
def world(tmp_path, home):
    return Ungated.create(tmp_path)


@pytest.fixture
def gated(tmp_path, home):
    return Team.create(tmp_path)
