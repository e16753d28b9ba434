"""Each option is declared once, and reaches every place that takes it."""

import inspect
from dataclasses import fields

import jsonschema
import pytest

import tieout
from tieout.cli import root
from tieout.config import schema
from tieout.model.options import READ_OPTION_FIELDS, Options, ReadOptions


@pytest.mark.parametrize("function", ["verify", "snapshot", "totals"])
def test_each_public_signature_has_every_reading_option(function):
    parameters = inspect.signature(getattr(tieout, function)).parameters
    assert {name: parameters[name].default or None for name in READ_OPTION_FIELDS} == {
        each.name: each.default or None for each in fields(ReadOptions)
    }


@pytest.mark.parametrize("command", ["compare", "snapshot", "totals", "profile", "load", "init"])
def test_each_command_that_reads_files_has_every_reading_option(command):
    assert {each.name for each in root.commands[command].params} >= set(READ_OPTION_FIELDS)


def test_verify_takes_every_key_of_a_config():
    declared = {each.name for each in fields(Options) if "option" in each.metadata}
    assert set(schema.Table.model_fields) == {"before", "after", *declared, *READ_OPTION_FIELDS}
    assert set(inspect.signature(tieout.verify).parameters) >= set(schema.Table.model_fields)


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ({"header_row": 0}, {"header_row": 1}),
        ({"limit": 0}, {"limit": 1}),
        ({"first_year": 999}, {"first_year": 1000}),
        ({"first_year": 9901}, {"first_year": 9900}),
        ({"tolerances": {"a": {"relative": 1}}}, {"tolerances": {"a": {"relative": 0.99}}}),
    ],
)
def test_the_json_schema_has_the_bounds_that_a_run_enforces(wrong, right):
    validator = jsonschema.Draft202012Validator(schema.json_schema())
    for options, valid in ((wrong, False), (right, True)):
        assert validator.is_valid({"tables": [{"before": "a.csv", "after": "b.csv", **options}]}) is valid
    schema.Table.model_validate({"before": "a.csv", "after": "b.csv", **right})
    with pytest.raises(ValueError, match=r"should be (greater|less)"):
        schema.Table.model_validate({"before": "a.csv", "after": "b.csv", **wrong})
