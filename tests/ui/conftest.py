import pytest

from tests.review.people import Team


@pytest.fixture
def world(tmp_path, home):
    """Its agents' commands run in this process, which is faster."""
    return Team.create(tmp_path)
