import pytest

from deck.verify.sandbox import find_sandbox, why_no_sandbox
from tests.weave.batch import Loft
from tests.world import unavailable


@pytest.fixture
def sandbox(home):
    return find_sandbox() or unavailable(why_no_sandbox())


@pytest.fixture
def loft(tmp_path, sandbox, monkeypatch):
    """A workspace whose agent may write an umbrella's branch."""
    monkeypatch.setenv("ALLOW_MUTATIONS", "true")
    return Loft.create(tmp_path)
