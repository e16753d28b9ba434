"""The checks and their thresholds, at the limits."""

import pytest
from support.helpers import finding, parquet, raised

import tieout

ROWS = 200


def table(ids=range(ROWS), **edits):
    """Each edit is a column's new value in the first so many rows."""
    ids = list(ids)
    columns = {"id": ids, "amount": [100] * len(ids), "kind": ["a"] * len(ids), "shop_id": [7] * len(ids)}
    for name, (rows, value) in edits.items():
        columns[name][:rows] = [value] * rows
    return parquet(columns)


def severity(result, check):
    return next((each.severity for each in result.findings if each.check == check), None)


@pytest.mark.parametrize(
    ("after", "thresholds", "expected"),
    [
        ({"ids": range(198)}, {}, {"row_count": "info", "missing_keys": "review"}),
        ({"ids": range(197)}, {}, {"row_count": "review"}),
        ({"ids": range(191)}, {}, {"missing_keys": "review"}),
        ({"ids": range(190)}, {}, {"missing_keys": "block", "row_count": "review"}),
        ({"ids": range(180)}, {}, {"row_count": "block"}),
        ({"ids": range(180)}, {"row_change_block_pct": 10.5}, {"row_count": "review"}),
        ({"ids": range(199)}, {"missing_keys_review_pct": 0.5}, {"missing_keys": "info"}),
        ({"ids": range(201)}, {}, {"new_keys": "review", "missing_keys": None}),
        ({"ids": [*range(ROWS), 5]}, {}, {"duplicate_keys": "block", "new_keys": None}),
        ({"amount": (1, 200)}, {}, {"changed_values": "review", "total_shift": None}),
        ({"amount": (1, 201)}, {}, {"total_shift": "review"}),
        ({"amount": (1, 1100)}, {}, {"total_shift": "block"}),
        ({"amount": (19, 101)}, {}, {"changed_values": "review"}),
        ({"amount": (20, 101)}, {}, {"changed_values": "block"}),
        ({"amount": (1, 101)}, {"changed_values_block_pct": 0}, {"changed_values": "block"}),
        ({}, {"changed_values_block_pct": 0, "row_change_block_pct": 0}, {"changed_values": None, "row_count": None}),
        ({"kind": (2, None)}, {}, {"null_rate": None}),
        ({"kind": (3, None)}, {}, {"null_rate": "review"}),
        ({"kind": (20, None)}, {}, {"null_rate": "block"}),
        ({"kind": (1, "b")}, {}, {"category_values": "review"}),
        ({"kind": (1, "b")}, {"category_max_distinct": 0}, {"category_values": None}),
        ({"shop_id": (9, 900)}, {}, {"total_shift": None}),
        ({"shop_id": (9, 900)}, {"skip_id_like_totals": False}, {"total_shift": "block"}),
    ],
)
def test_limits(after, thresholds, expected):
    result = tieout.verify(table(), table(**after), key="id", thresholds=thresholds)
    assert {check: severity(result, check) for check in expected} == expected


def test_an_emptied_table_blocks_whatever_is_allowed():
    limits = {"row_change_block_pct": 500, "missing_keys_block_pct": 500}
    empty = {"path": table(), "where": "false"}
    result = tieout.verify(table(), empty, key="id", thresholds=limits, expect_row_change={"max_removed_pct": 100})
    assert finding(result, "row_count").severity == "block"


def test_schema_changes():
    before = parquet({"id": [1], "gone": [1], "retyped": [1]})
    result = tieout.verify(before, parquet({"id": [1], "retyped": ["1"], "new": [1]}), key="id")
    found = {each.column: each.severity for each in result.findings if each.check == "schema"}
    assert found == {"gone": "block", "retyped": "review", "new": "info"}


def test_an_ignored_column_is_in_no_check_but_can_be_the_key():
    result = tieout.verify(table(), table(kind=(ROWS, None)), key="id", ignore=["kind", "id"])
    assert (result.verdict, result.stats["matched_rows"]) == ("pass", ROWS)


def test_every_check_has_a_status():
    result = tieout.verify(table(), table(amount=(1, 101)))
    statuses = {each.check: each for each in result.checks}
    assert {name for name, each in statuses.items() if each.status == "failed"} == raised(result) == {"changed_rows"}
    assert statuses["missing_keys"].status == statuses["source_orphan"].status == "skipped"
    assert all(each.reason for each in result.checks if each.status == "skipped")


@pytest.mark.parametrize(
    "thresholds",
    [
        {"row_change_blok_pct": 1},
        {"row_change_block_pct": -1},
        {"row_change_block_pct": float("nan")},
        {"row_change_block_pct": True},
        {"category_max_distinct": 1.5},
        {"skip_id_like_totals": "no"},
        [1],
    ],
)
def test_bad_thresholds_are_refused(thresholds):
    with pytest.raises(tieout.TieoutError, match="threshold"):
        tieout.verify(table(), table(), thresholds=thresholds)
