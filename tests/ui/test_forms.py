"""Schemas as fields, and typed text as a response."""

import pytest

from deck.core.answering import filled_in
from deck.core.forms import WHOLE, fields_of
from deck.core.runs import Option


def filled(schema, typed):
    return filled_in(Option("go", response_schema=schema), typed)


def holding(**properties):
    return {"type": "object", "properties": properties}


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"type": ["string", "null"]}, " 7 ", "7"),
        ({"type": "number"}, ".5", 0.5),
        ({"enum": [1, None]}, "1", 1),
        ({"enum": [1, "1"]}, '"1"', "1"),
        ({"type": "array", "items": {"type": "integer"}}, "1\n\n2\n", [1, 2]),
        ({"type": "array", "items": {"type": "boolean"}}, "no", [False]),
        ({"type": "array", "items": holding(a={"type": "string"})}, '[{"a": "b"}]', [{"a": "b"}]),
        ({"oneOf": [{"type": "null"}, holding()]}, "null", None),
    ],
)
def test_any_schema_can_be_answered_alone_or_as_a_field(schema, text, value):
    assert filled(schema, {WHOLE: text}) == (value, {})
    assert filled(holding(it=schema), {"it": text}) == ({"it": value}, {})


def test_an_empty_field_is_left_out_unless_it_is_a_required_list():
    schema = holding(note={"type": "string"}, found={"type": "array"})
    assert filled({**schema, "required": ["found"]}, {}) == ({"found": []}, {})
    assert filled(None, {}) == (None, {})


def test_each_fault_goes_to_its_own_field():
    tags = {"type": "array", "items": {"type": "string", "maxLength": 2}}
    schema = holding(
        **{"tag": {"type": "number"}, "tags": tags, "odd name": {"const": 1}, "x y": tags}
    )

    _, faults = filled(schema, {"tag": "nan", "tags": "ok\nlong", "odd name": "2", "x y": "long"})

    assert faults == {
        "tag": '"nan" is not a number.',
        "tags": "'long' is too long.",
        "odd name": '"2" is not one of 1.',
        "x y": "'long' is too long.",
    }
    assert WHOLE in filled({**schema, "minProperties": 1}, {})[1]


def test_a_json_field_shows_its_outline():
    story = {**holding(title={"type": "string"}, size={"enum": ["s", "m"]}), "required": ["title"]}
    [field] = fields_of({"type": "array", "items": story})
    assert field.shape == 'JSON: [{title: string, size?: "s" | "m"}]'


@pytest.mark.parametrize("odd", [{"type": "strnig"}, {"type": "string", "pattern": "("}, 7])
def test_a_schema_that_is_none_is_a_fault_and_no_crash(odd):
    _, faults = filled(holding(it=odd), {"it": '"x"'})
    assert "schema" in faults[WHOLE]
