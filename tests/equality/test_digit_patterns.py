"""The few texts that stand for a long column in a survey."""

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import routes
from support.helpers import parquet, text_file

import tieout
from tieout.equality.inference import digit_patterns
from tieout.equality.inference.matching import formats_of
from tieout.equality.text_formats import PATTERNS, patterns

KEPT_TEXTS = st.one_of(st.from_regex(pattern, fullmatch=True) for pattern in patterns(digit_patterns.KEPT_FORMATS))


@settings(max_examples=300)
@given(KEPT_TEXTS, st.data())
def test_a_blind_digit_pattern_has_the_shape_of_any_cell_that_it_stands_for(text, data):
    cell = "".join(data.draw(st.sampled_from("0139")) if sign in "0123456789" else sign for sign in text)
    (digit_pattern,) = digit_patterns.distinct_patterns(pa.array([cell])).to_pylist()
    assert len(digit_pattern) == len(cell)
    assert formats_of([digit_pattern]) not in digit_patterns.KEPT_FORMATS or formats_of([digit_pattern]) == formats_of(
        [cell]
    )


@given(st.lists(st.none() | st.text("019-.é", max_size=4) | st.from_regex(next(iter(PATTERNS.values())))), st.data())
def test_neighbours_and_slices_change_no_shape(cells, data):
    start = data.draw(st.integers(0, len(cells)))
    found = digit_patterns.distinct_patterns(pa.array(cells, pa.string())[start:]).to_pylist()
    kept = {cell for cell in cells[start:] if cell is not None}
    assert set(map(len, found)) == set(map(len, kept))
    assert formats_of(found) not in digit_patterns.KEPT_FORMATS or formats_of(found) == formats_of(kept)


@pytest.mark.parametrize(
    ("late", "stored", "changed"),
    [("007", 7, 1), ("-07", -7, 1), ("7.4", 7, 1), ("7.0", 7, 0), ("1,000,000", 10**6, 0), ("9" * 18, 10**18 - 1, 0)],
)
def test_one_late_cell_is_not_overlooked(late, stored, changed, monkeypatch):
    routes.take("large", monkeypatch)
    ids = range(3000)
    before = text_file("id;n\n" + "".join(f"{n};{n}\n" for n in ids) + f"3000;{late}\n")
    after = parquet({"id": [*ids, 3000], "n": [*ids, stored]})
    assert tieout.verify(before, after, key="id").facts.changed_rows == changed


@pytest.mark.parametrize("null", [(), ("0",)])
@pytest.mark.parametrize("late", ["7", "7.25", "9" * 30, "1,000,000", "1e3", "NA", "007", "seven", '7"', '"7" ', "é"])
@pytest.mark.slow
def test_digit_patterns_give_the_same_totals(late, null, monkeypatch):
    file = text_file("g;n\n" + "".join(f"{n % 3};{n}\n" for n in range(3000)) + f"{late};{late}\n")

    def summed():
        try:
            return tieout.totals(file, by="g", sum="n", null=null).rows
        except tieout.TieoutError as error:
            return str(error)

    plainly = summed()
    routes.take("large", monkeypatch)
    assert summed() == plainly


def test_a_column_of_numbers_is_inferred_from_its_digit_patterns(monkeypatch):
    routes.take("large", monkeypatch)
    scanned, scan = [], digit_patterns.collect
    monkeypatch.setattr(digit_patterns, "collect", lambda *given: scanned.extend(given[2]) or scan(*given))
    assert tieout.totals(text_file("g;n\na;1\na;2.5\n"), by="g", sum="n").rows == [("a", 2, 3.5)]
    assert len(scanned) == 1
