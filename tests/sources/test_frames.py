import datetime as dt
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from support.helpers import finding, parquet, text_file

from tieout import TieoutError, verify

COLUMNS = {"id": [1, 2], "name": ["Ann", None]}
BERLIN = dt.timezone(dt.timedelta(hours=1))


class Subclass(pd.DataFrame):
    pass


FRAMES = {
    "pandas": lambda: pd.DataFrame(COLUMNS),
    "named index": lambda: pd.DataFrame(COLUMNS).set_index("id"),
    "series": lambda: pd.DataFrame(COLUMNS).set_index("id")["name"],
    "filtered": lambda: pd.DataFrame(COLUMNS, index=[7, 3]),
    "nullable": lambda: pd.DataFrame(COLUMNS).convert_dtypes(),
    "categorical": lambda: pd.DataFrame(COLUMNS, dtype="category"),
    "objects": lambda: Subclass(COLUMNS, dtype=object),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "lazy": lambda: pl.LazyFrame(COLUMNS),
    "polars categorical": lambda: pl.DataFrame(COLUMNS).cast({"name": pl.Categorical, "id": pl.Int128}),
    "polars enum": lambda: pl.DataFrame(COLUMNS).cast({"name": pl.Enum(["Bo", "Ann"])}),
    "arrow": lambda: pa.table(COLUMNS),
    "reader": lambda: pa.table(COLUMNS).to_reader(max_chunksize=1),
    "data set": lambda: pyarrow.dataset.dataset(parquet(COLUMNS)),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_each_kind_of_frame(kind):
    result = verify(FRAMES[kind](), parquet(COLUMNS))
    assert (result.verdict, result.stats["matched_rows"], result.stats["columns_before"]) == ("pass", 2, 2)


def objects(*values):
    return pd.DataFrame({"v": pd.Series(values, dtype=object)})


def test_an_index_of_labels_is_data():
    assert verify(pd.DataFrame({"v": [1]}, index=["a"]), pd.DataFrame({"v": [1]}, index=["b"])).verdict == "block"


@pytest.mark.parametrize(
    ("frame", "text"),
    [
        (objects(1, "a", 1.5, np.int64(2)), "1\na\n1.5\n2"),
        (objects(2**70), str(2**70)),
        (objects(Decimal("1.50"), Decimal("1E+3")), "1.5\n1000"),
        (objects(UUID(int=10)), str(UUID(int=10))),
        (
            objects(dt.datetime(2026, 1, 1, tzinfo=dt.UTC), dt.datetime(2026, 1, 2, 1, tzinfo=BERLIN)),
            "2026-01-01\n2026-01-02",
        ),
        (pd.DataFrame({"v": [pd.Timestamp("2026-01-01 01:00", tz="Europe/Berlin")]}), "2026-01-01 00:00Z"),
        (pd.DataFrame({"v": [pd.Period("2026-01", "M")]}), "2026-01"),
        (pd.DataFrame({"v": pd.Categorical(["a", 1])}), "a\n1"),
    ],
)
def test_pandas_values_equal_their_text(frame, text):
    assert verify(frame, text_file(f"v\n{text}\n")).verdict == "pass"


NEIGHBOURS = {
    "integer beside a float": (objects(2**53 + 1, 0.5), objects(2**53, 0.5)),
    "text beside a number": (objects(1, "a", 2), objects("1", "a", 2)),
    "in a tuple": (objects((2**53 + 1, 0.5)), objects((2**53, 0.5))),
    "nanoseconds": (objects(pd.Timestamp(1)), objects(pd.Timestamp(2))),
    "nanoseconds of a duration": (objects(pd.Timedelta(1)), objects(pd.Timedelta(2))),
    "zone of a time": (objects(dt.time(1, tzinfo=dt.UTC)), objects(dt.time(1, tzinfo=BERLIN))),
    "unit of a period": tuple(pd.DataFrame({"v": [pd.Period(ordinal=5, freq=unit)]}) for unit in "MD"),
    "end of an interval": tuple(pd.DataFrame({"v": [pd.Interval(0, 1, end)]}) for end in ("left", "right")),
    "arrow interval": tuple(pa.table({"v": [pa.MonthDayNano([1, 1, nanos])]}) for nanos in (1, 2)),
    "polars objects": tuple(pl.Series("v", [value], dtype=pl.Object) for value in (1, 2)),
}


@pytest.mark.parametrize("difference", NEIGHBOURS)
def test_the_smallest_difference_is_seen(difference):
    frame, neighbour = NEIGHBOURS[difference]
    assert verify(frame, frame).verdict == "pass"
    assert verify(frame, neighbour).verdict == "block"


def test_nested_values_survive_pandas():
    file = parquet({"v": [{"list": [1.5], "day": dt.date(2026, 3, 1), "n": Decimal("1.10")}], "w": [[[1], []]]})
    assert verify(pd.read_parquet(file), file).verdict == "pass"


@pytest.mark.parametrize("value", [1j, [object()]])
def test_objects_without_a_rule_are_named_and_never_pass(value):
    frame = pd.DataFrame({"id": [1], "v": [value]})
    result = verify(frame, frame)
    assert result.verdict == "review"
    assert "column 'v' holds" in finding(result, "coverage").message


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_an_empty_frame(library):
    assert verify(library({"id": [], "name": []}), text_file("id,name\n")).verdict == "pass"
    assert verify(parquet(COLUMNS), library({"id": [], "name": []})).verdict == "block"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (pd.DataFrame(), "no columns"),
        (pl.LazyFrame(COLUMNS).select("z"), "cannot read"),
        (np.ones(2), "is not a source"),
        (pa.table({"v": pa.array([2**62], pa.timestamp("s"))}), "out of bounds timestamp"),
        (pa.table({"v": pa.array([1]).view(pa.date64())}), "would lose data"),
    ],
)
def test_what_is_no_table_is_refused(source, message):
    with pytest.raises(TieoutError, match=message):
        verify(parquet(COLUMNS), source)
