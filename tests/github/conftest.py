import pytest

from tests.github.people import Hosted


@pytest.fixture
def team(hub, tmp_path):
    return Hosted.on(hub, tmp_path)
