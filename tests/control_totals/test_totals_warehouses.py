"""Totals inside Spark, and through the emulator of Snowflake."""

import pytest
from support.totals_data import BY, SUM, WINDOW, by_hand, orders, saved

import tieout
from tieout.control_totals import partial_sums

ORDERS = orders(100)
ASKED = {"by": BY, "sum": SUM, "deleted": "gone", "window": WINDOW, "unit": "ms"}


@pytest.fixture
def in_spark(spark):
    declared = {"text": "string", "integer": "bigint", "decimal": "decimal(15,2)", "float": "double"}
    types = [(declared | {"timestamp": "timestamp_ntz"}).get(type, type) for type in ORDERS.types.values()]
    columns = ", ".join(f"{name} {type}" for name, type in zip(ORDERS.types, types, strict=True))
    spark.session.createDataFrame(ORDERS.rows, columns).repartition(3).createOrReplaceTempView("totalled")
    return "spark:totalled"


def test_spark(in_spark, monkeypatch):
    carried, attempt = [], partial_sums._DatabaseSums._attempt
    monkeypatch.setattr(partial_sums._DatabaseSums, "_attempt", lambda *all: carried.append(all[1]) or attempt(*all))
    found = tieout.totals(in_spark, **ASKED)
    assert set(found.rows) == by_hand(ORDERS, unit_micros=1000, windowed=True)
    assert found.to_csv() == tieout.totals(ORDERS.arrow(), **ASKED).to_csv()
    assert carried[-1] == [*BY.split(","), "gone"]


def test_printed_for_spark(spark, in_spark):
    answer = spark.session.sql(tieout.totals_sql(ORDERS.arrow(), "spark", table="totalled", **ASKED))
    result = tieout.totals(ORDERS.arrow(), **ASKED).against(saved(answer.columns, answer.collect()))
    assert result.verdict == "pass", str(result)


def test_an_instant_in_spark_is_summed_in_utc(spark):
    table = spark.table("at timestamp, v double", "timestamp'2010-01-01 00:00:07Z', double('nan')")
    found = tieout.totals(table, sum="at,v")
    assert found.rows == [(1, 7, None)]
    assert sum("1 value of 'v' is NaN or infinite" in str(note) for note in found.notes) == 1


def test_snowflake(snowflake):
    rows = ("'a', 9007199254740993, 0.1, '2010-01-01 00:00:07'", "'a', 2, 0.2, '2010-01-02'", "'A', 1, null, null")
    table = snowflake.table("g varchar, n number(38,0), f float, t timestamp_ntz", *rows)
    expected = "g,row_count,n,f,t\nA,1,1,,\na,2,9007199254740995,0.3,86407\n"
    assert tieout.totals(table, by="g", sum="n,f,t").to_csv() == expected
