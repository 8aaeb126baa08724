import pytest

from deck.paths import config_file
from tests.review.people import Ungated


@pytest.fixture
def world(tmp_path, home):
    return Ungated.create(tmp_path)


@pytest.fixture
def configure(home):
    def write(text):
        config_file().parent.mkdir(parents=True, exist_ok=True)
        config_file().write_text(text)

    return write
