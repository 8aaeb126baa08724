import pytest

from tests.rereading.looking import Story


@pytest.fixture
def story(tmp_path, home):
    return Story.begin(tmp_path)
