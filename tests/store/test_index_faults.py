"""A damaged index is only a missing one."""

import json

import pytest

from deck.core.runs import Summary
from deck.store.index import Index


@pytest.mark.parametrize(
    ("column", "value"), [(0, "text"), (1, [["note"], "facts"]), (1, [{"nonsense": 1}, "facts"])]
)
def test_a_value_of_the_wrong_kind_gives_no_entry(tmp_path, column, value):
    index = Index(path := tmp_path / "index")
    index.add(Summary("here", "r1", "done", None, "done"), (), reusable=False)
    index.save(["r1"])
    assert Index(path).get("r1")
    header, columns = map(json.loads, path.read_text().splitlines())
    columns[column] = [value]
    path.write_text(f"{json.dumps(header)}\n{json.dumps(columns)}")

    assert Index(path).get("r1") is None
