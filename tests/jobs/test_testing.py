import pyarrow as pa
import pytest

from tieout import TieoutError, verify
from tieout.testing import assert_same

BEFORE = pa.table({"id": [1, 2], "city": ["Oslo", "Bern"]})
AFTER = pa.table({"id": [2, 1], "city": ["Bonn", "Oslo"]})


def test_the_same_data_passes():
    assert assert_same(BEFORE, AFTER, ignore=["city"]).stats["matched_rows"] == 2


def test_other_data_fails_with_the_text_report():
    with pytest.raises(AssertionError, match="2: Bern -> Bonn") as failure:
        assert_same(BEFORE, AFTER, key="id")
    assert str(failure.value).endswith(str(verify(BEFORE, AFTER, key="id")))


def test_one_lost_row_in_many_fails():
    table = pa.table({"id": range(1000)})
    with pytest.raises(AssertionError, match="Verdict: REVIEW"):
        assert_same(table, table.slice(1), key="id")


def test_the_failure_can_be_masked():
    with pytest.raises(AssertionError, match="'city' changed in 1 row") as failure:
        assert_same(BEFORE, AFTER, key="id", mask=True)
    assert "Bern" not in str(failure.value)


def test_bad_input_is_an_error_and_not_a_failed_assertion():
    with pytest.raises(TieoutError, match="unknown column"):
        assert_same(BEFORE, AFTER, key="nope")
