import pytest

from tests.stored.samples import Thawed


@pytest.fixture
def thawed(tmp_path, home):
    return Thawed.under(tmp_path)
