import datetime as dt
import os
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.helpers import finding, fresh, parquet, text_file

from tieout import TieoutError, verify


def folder(files):
    root = fresh("")
    for name, columns in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), root / name)
    return root


def column(value, type=None, **options):
    return parquet({"v": pa.array([value, None], type)}, **options)


LONG = "1" * 47
NEIGHBOURS = [
    (pa.timestamp("ns"), 1, 2),
    (pa.timestamp("ns", "UTC"), 1, 2),
    (pa.time64("ns"), 1, 2),
    (pa.duration("ns"), 1, 2),
    (pa.uint64(), 2**64 - 1, 2**64 - 2),
    (pa.float16(), 1.0, 1.001),
    (pa.decimal256(50, 2), Decimal(LONG), Decimal(f"{LONG}.01")),
    (pa.list_(pa.decimal256(50, 2)), [Decimal(LONG)], [Decimal(f"{LONG}.01")]),
    (pa.list_(pa.list_(pa.int8())), [[1], [2]], [[1, 2]]),
    (pa.map_(pa.string(), pa.duration("ns")), [("a", 1)], [("a", 2)]),
    (pa.struct({"a": pa.int8(), "A": pa.int8()}), {"a": 1, "A": 1}, {"a": 1, "A": 2}),
]


@pytest.mark.parametrize(("type", "value", "neighbour"), NEIGHBOURS, ids=[str(case[0]) for case in NEIGHBOURS])
def test_the_smallest_difference_is_seen(type, value, neighbour):
    assert verify(column(value, type), column(value, type)).verdict == "pass"
    assert verify(column(value, type), column(neighbour, type)).verdict == "block"


def marked_as_utc(path):
    """As many writers mark every time of day."""
    stored, mark = Path(path).read_bytes(), b"\x7c\x12\x1c"  # a TimeType whose isAdjustedToUTC is false, in Thrift
    assert stored.count(mark) == 1
    Path(path).write_bytes(stored.replace(mark, b"\x7c\x11\x1c"))
    return path


@pytest.mark.parametrize(("unit", "store_schema"), [("ns", False), ("ns", True), ("us", True)])
def test_a_time_of_day_that_is_marked_as_utc(unit, store_schema):
    one, two = (marked_as_utc(column(value, pa.time64(unit), store_schema=store_schema)) for value in (1, 2))
    assert verify(one, two).verdict == "block"
    assert verify(one, column(1, pa.time64(unit))).verdict == "pass"


def test_a_filter_sees_the_nan_that_statistics_leave_out():
    before, after = (parquet({"id": [1, 2], "v": [1.0, value]}) for value in (1.0, float("nan")))
    assert verify(before, after, key="id", where="v <> 1 or id = 1").stats["rows_after"] == 2


def test_a_duration_has_its_unit():
    assert verify(column(1, pa.duration("s")), column(1000, pa.duration("ms"))).verdict == "pass"
    assert verify(column(1, pa.duration("s")), column(1, pa.duration("ms"))).verdict == "block"


NANOS = pa.timestamp("ns")


@pytest.mark.parametrize(
    ("type", "value", "neighbour"),
    [
        (NANOS, 1, 2),
        (pa.timestamp("us"), dt.datetime(9999, 12, 31), dt.datetime(9999, 12, 31, microsecond=1)),
        (pa.list_(pa.struct({"at": NANOS, "n": pa.int8()})), [{"at": 1, "n": 1}, None], [{"at": 2, "n": 1}, None]),
        (pa.map_(pa.string(), pa.timestamp("us")), [("a", 1)], [("a", 2)]),
    ],
    ids=["nanoseconds", "far", "nested", "map"],
)
def test_int96_times(type, value, neighbour):
    spark = column(value, type, use_deprecated_int96_timestamps=True, store_schema=False)
    assert verify(spark, column(value, type)).verdict == "pass"
    assert verify(spark, column(neighbour, type)).verdict == "block"


def test_names_that_differ_in_case_are_two_columns():
    files = folder({"1.parquet": {"a": [1], "A": [2]}, "2.parquet": {"A": [4], "a": [3]}})
    assert verify(files / "1.parquet", text_file("A,a\n2,1\n")).verdict == "pass"
    assert verify(files, text_file("a,A\n1,2\n3,4\n")).verdict == "pass"


def test_no_rows_and_no_values():
    assert verify(parquet({"v": pa.array([], pa.int64())}), text_file("v\n")).verdict == "pass"
    assert verify(parquet({"id": [1], "v": [None]}), text_file("id,v\n1,\n")).verdict == "pass"
    assert verify(parquet({"id": [1], "v": [None]}), text_file("id,v\n1,0\n")).verdict == "block"


@pytest.mark.parametrize(
    ("pattern", "rows"), [("", 3), ("*.parquet", 1), ("**/*.parquet", 2), ("**.parquet", 2), ("s*", 2)]
)
def test_folders_and_patterns(pattern, rows):
    root = folder({"a.parquet": {"v": [1]}, "sub/b.parquet": {"v": [2]}, "sub/000000_0": {"v": [3]}})
    (root / "_SUCCESS").touch()
    result = verify(root / pattern, root / pattern)
    assert (result.verdict, result.stats["rows_before"]) == ("pass", rows)


def test_a_thousand_files():
    root = folder({"part=0/data.parquet": {"v": [1]}})
    for part in range(1, 1000):
        (root / f"part={part}").mkdir()
        os.link(root / "part=0/data.parquet", root / f"part={part}/data.parquet")
    assert verify(root, parquet({"part": range(1000), "v": [1] * 1000})).verdict == "pass"


@pytest.mark.parametrize("name", ["v", "file_index"])
def test_folders_below_the_one_named_are_columns(name):
    parts = {"city=New%20York/a.parquet": {name: [1]}, "city=__HIVE_DEFAULT_PARTITION__/a.parquet": {name: [0]}}
    root = folder({f"run=7/{path}": columns for path, columns in parts.items()}) / "run=7"
    result = verify(root, parquet({name: [1, 0], "city": ["New York", None]}))
    assert (result.verdict, result.stats["columns_before"]) == ("pass", 2)


def test_a_row_in_the_wrong_partition_is_raised():
    assert verify(folder({"month=01/a.parquet": {"month": [1]}}), parquet({"month": [1]})).verdict == "pass"
    assert verify(folder({"month=02/a.parquet": {"month": [1]}}), parquet({"month": [1]})).verdict == "review"


def test_files_may_gain_columns_and_widen_types():
    old = {"n": pa.array([1], pa.int8()), "d": [Decimal("1.5")], "t": pa.array([1], pa.timestamp("us")), "e": [None]}
    new = {"S": ["x"], "N": [2**60], "d": [Decimal("0.125")], "t": pa.array([1], NANOS), "e": ["y"]}
    whole = text_file(
        f"p,n,d,t,e,s\n1,1,1.5,1970-01-01 00:00:00.000001,,\n2,{2**60},0.125,1970-01-01 00:00:00.000000001,y,x\n"
    )
    assert verify(folder({"p=1/a.parquet": old, "p=2/a.parquet": new}), whole).verdict == "pass"


@pytest.mark.parametrize(("one", "other"), [(2**53 + 1, 0.5), ({"a": 2**53 + 1, "b": 0.5}, {"a": 0.5, "b": 1})])
def test_files_whose_types_would_round_are_refused(one, other):
    root = folder({"1.parquet": {"v": [one]}, "2.parquet": {"v": [other]}})
    with pytest.raises(TieoutError, match="disagree on column 'v'"):
        verify(root, root)


@pytest.mark.parametrize("name", ["more.csv", "_more.parquet", ".staging/more.parquet"])
def test_a_file_that_is_left_out_is_named(name):
    root = folder({"a.parquet": {"v": [1]}, name: {"v": [2]}})
    if name.endswith(".csv"):
        (root / name).write_text("v\n2\n")
    result = verify(root, parquet({"v": [1]}))
    assert (result.verdict, Path(name).name in finding(result, "coverage").message) == ("review", True)


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links")
def test_links_are_followed():
    root = folder({"a.parquet": {"v": [1]}})
    (root / "more").symlink_to(folder({"b.parquet": {"v": [2]}}))
    (root / "loop").symlink_to(root)
    assert verify(root, parquet({"v": [1, 2]})).verdict == "pass"
    (root / "lost.parquet").symlink_to("nowhere")
    with pytest.raises(TieoutError, match=r"lost\.parquet"):
        verify(root, root)


def test_a_cut_file_is_refused_by_name():
    root = folder({"a.parquet": {"v": [1]}})
    (root / "cut.parquet").write_bytes((root / "a.parquet").read_bytes()[:-9])
    with pytest.raises(TieoutError, match=r"cut\.parquet"):
        verify(root, root)


def test_a_table_format_is_not_taken_for_its_files():
    root = folder({"a.parquet": {"v": [1]}})
    (root / "_delta_log").mkdir()
    with pytest.raises(TieoutError, match="Delta table"):
        verify(root, root)


def by_spark(values, type, *keys, version="3.5.1", zone="UTC", **options):
    """A file with Spark's footer. The values are stored as they are given."""
    entries = {"version": version, "timeZone": zone} | dict.fromkeys(keys, "")
    table = pa.table({"v": pa.array(values, type)})
    with pq.ParquetWriter(path := fresh(".parquet"), table.schema, store_schema=False, **options) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({f"org.apache.spark.{key}": value for key, value in entries.items()})
    return path


def julian_day(year, month, day):
    """Days since 1970 of a date in the Julian calendar."""
    early = month <= 2
    years, months = year + 4800 - early, month + 12 * early - 3
    return day + (153 * months + 2) // 5 + 365 * years + years // 4 - 32083 - 2440588


@pytest.mark.parametrize("footer", [{"keys": ["legacyDateTime"]}, {"keys": [], "version": "2.4.8"}])
def test_dates_in_sparks_legacy_calendar_are_read_as_spark_does(footer, any_size):
    dates = [(1, 1, 1), (1582, 10, 4), *((y, *day) for y in range(100, 1600, 100) for day in ((2, 28), (3, 1)))]
    days = [*(julian_day(*date) for date in dates), -141427, 0]
    assert days[0] == -719164
    legacy = by_spark(days, pa.date32(), *footer["keys"], version=footer.get("version", "3.5.1"))
    result = verify(legacy, parquet({"v": [dt.date(*date) for date in (*dates, (1582, 10, 15), (1970, 1, 1))]}))
    assert (result.verdict, [each.subject for each in result.assumptions]) == ("pass", ["calendar"])
    assert verify(legacy, by_spark(days, pa.date32())).verdict == "block"


@pytest.mark.parametrize("key", ["legacyDateTime", "legacyINT96"])
def test_timestamps_in_the_legacy_calendar_are_exact_only_in_utc(key):
    def written(day, *keys, zone="UTC"):
        options = {"use_deprecated_int96_timestamps": key == "legacyINT96", "zone": zone}
        return by_spark([day * 86_400_000_000], pa.timestamp("us", "UTC"), *keys, **options)

    assert verify(written(-719164, key), written(-719162)).verdict == "pass"
    assert verify(written(-719164, key), written(-719164)).verdict == "block"
    assert verify(written(0, key, zone="Europe/Paris"), written(0)).verdict == "pass"
    result = verify(written(-30000, key, zone="Europe/Paris"), written(-30000))
    assert (result.verdict, "legacy calendar" in finding(result, "coverage").message) == ("review", True)


@pytest.mark.parametrize(("day", "verdict"), [(-719164, "review"), (-200000, "review"), (0, "pass")])
def test_old_dates_within_a_nested_value_are_in_doubt(day, verdict):
    type = pa.list_(pa.date32())
    assert verify(by_spark([[day]], type, "legacyDateTime"), by_spark([[day]], type)).verdict == verdict


def test_each_file_of_a_folder_has_its_own_calendar():
    (root := fresh("")).mkdir()
    by_spark([-719164], pa.date32(), "legacyDateTime").rename(root / "part-0.parquet")
    by_spark([-719162], pa.date32()).rename(root / "part-1.parquet")
    assert verify(root, text_file("v\n0001-01-01\n0001-01-01\n")).verdict == "pass"


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("dictionary", [False, True])
def test_a_page_that_does_not_fit_its_checksum_is_an_error(version, dictionary):
    columns = {"text": ["x" * 1000] * 3000, "flag": [True, None, False] * 1000, "v": range(10**9, 10**9 + 3000)}
    options = {"data_page_version": version, "use_dictionary": dictionary, "data_page_size": 500, "compression": "none"}
    path, plain = parquet(columns, write_page_checksum=True, row_group_size=2000, **options), parquet(columns)
    assert verify(path, plain).verdict == "pass"
    stored, value = Path(path).read_bytes(), (10**9 + 2500).to_bytes(8, "little")
    Path(path).write_bytes(stored.replace(value, bytes(8)))
    with pytest.raises(TieoutError, match="a page of 'v' does not fit its checksum"):
        verify(path, path)
