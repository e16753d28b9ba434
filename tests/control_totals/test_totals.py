import datetime as dt
import json
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import routes
from support.helpers import duck, finding, parquet, raised, sqlite, text_file

import tieout
from tieout import TieoutError
from tieout.model import totals

METERS = """orgID,KIND,val,updateTS,isDeleted
1,gas,1.25,2018-10-01 00:00:00,0
1,gas,2.25,2018-10-08 23:59:59.9,0
1,gas,100,2018-10-09 00:00:00,0
1,gas,100,2018-10-02 00:00:00,1
10,water,,2018-10-02 00:00:00,
2,,0.0000005,2018-10-02 00:00:00,0
"""
ENTRY = {
    "groupCols": "UTILITY:orgID;KIND",
    "aggCols": "MODIFIED_TS:updateTS;READING:val{;fmt}",
    "temporalConstraintCol": "updateTS 2018.10.01D00:00:00.000000000 2018.10.09D00:00:00.000000000",
    "deletedCol": "isDeleted",
    "outputTableName": "MeterByOrg",
}
BY_ORG = """UTILITY,KIND,row_count,MODIFIED_TS,READING
1,gas,2,552787199,3.500000
2,,1,276134400,0.000001
10,water,1,276134400,
"""


def configure(entries, **parameters):
    Path("Meter.csv").write_text(METERS)
    Path("dbSum.yaml").write_text(json.dumps({"dbSum": {"values": entries}}, indent=1))
    values = {name: {"value": value, "type": "string", "description": "-"} for name, value in parameters.items()}
    Path("dbSumParams.yaml").write_text(json.dumps({"dbSumParams": {"values": values}}, indent=1))


@pytest.mark.parametrize(
    ("written", "parts"),
    [
        ("A;B:b", [("A", "A", None, None), ("B", "b", None, None)]),
        ("R:val{;fmt}; x[abs;] ;", [("R", "val", None, "fmt"), ("x", "x", "abs", None)]),
        ("COMPANY|D:orgID{ORG|Dr}", [("COMPANY|D", "orgID", "ORG|Dr", None)]),
        (
            "a{_ in (';', '}');round(_, 2)},b{_[1]::int}",
            [("a", "a", "_ in (';', '}')", "round(_, 2)"), ("b", "b", "_[1]::int", None)],
        ),
        ("owner's,buyer's", [("owner's", "owner's", None, None), ("buyer's", "buyer's", None, None)]),
    ],
)
def test_clauses(written, parts):
    assert [(c.source, c.target, c.before, c.after) for c in totals.clauses(written)] == parts


def test_a_config_as_dbsum_has_it(tieout_cli):
    configure({"Meter": ENTRY, "Again": {"tableName": "Meter", "aggCols": "val"}}, epoch=None)
    assert tieout_cli("totals", "-c", "dbSum.yaml").code == 0
    assert Path("totals/MeterByOrg.csv").read_text() == BY_ORG
    assert Path("totals/Meter.csv").read_text() == "row_count,val\n6,203.500001\n"
    assert tieout.config_totals("dbSum.yaml")["MeterByOrg"].to_csv() == BY_ORG
    assert tieout_cli("totals", "-c", "dbSum.yaml", "--against", "totals").code == 0
    Path("totals/Meter.csv").unlink()
    outcome = tieout_cli("totals", "-c", "dbSum.yaml", "--against", "totals")
    assert (outcome.code, "1 could not be checked" in outcome.out) == (2, True)
    assert tieout_cli("totals", "-c", "dbSum.yaml", "-t", "MeterByOrg", "--against", "totals/MeterByOrg.csv").code == 0


def test_parameters_and_libraries(tieout_cli):
    entry = {"groupCols": "KIND{shout}", "aggCols": "updateTS;val{;half};x:val{;fmt}", "deletedCol": "val{_ > 50}"}
    settings = {"epoch": "2018.10.02D", "tsUnit": "days", "outputDelim": "|", "floatPoint": 1, "decimalDisp": 2}
    configure({"Meter": entry}, **settings, libraries=["own.sql"], outputDir="out")
    Path("own.sql").write_text("create macro shout(x) as upper(x);\ncreate or replace function half(x) as x / 2;")
    assert tieout_cli("totals", "-c", "dbSum.yaml").code == 0
    assert (
        Path("out/Meter.csv").read_text()
        == "KIND|row_count|updateTS|val|x\n|1|0|0|0.00\nGAS|2|5|1.8|3.60\nWATER|1|0||\n"
    )


def test_the_old_system_runs_the_same_config(tieout_cli):
    configure({"Meter": ENTRY | {"temporalConstraintCol": "2018-10-01 2018-10-09T00:00:00Z"}})
    rows = [[cell or None for cell in line.split(",")] for line in METERS.splitlines()[1:]]
    old = sqlite("UTILITY int, KIND, READING real, MODIFIED_TS, isDeleted int", *rows).removesuffix(":t")
    Path("dbSum.yaml").write_text(Path("dbSum.yaml").read_text().replace('"Meter"', '"t"'))
    assert tieout.config_totals("dbSum.yaml", old)["MeterByOrg"].to_csv() == BY_ORG
    sql = tieout_cli("totals", "Meter.csv", "-c", "dbSum.yaml", "--sql", "oracle").out
    assert "t.\"MODIFIED_TS\" >= timestamp '2018-10-01 00:00:00'" in sql
    assert "UPDATETS" not in sql.upper()


def test_one_table_cannot_stand_for_several():
    configure({"a": {}, "b": {}})
    with pytest.raises(TieoutError, match="is one table"):
        tieout.config_totals("dbSum.yaml", "Meter.csv")


def test_partitions_and_several_tables_are_rolled_up():
    configure({"both": {"tableName": "a;b", "groupCols": "day", "aggCols": "v", "outputTableName": "sum"}, "a;b": {}})
    for part, values in (("a/day=2026-01-01", [0.1, 0.2]), ("a/day=2026-01-02", [1.0])):
        Path(part).mkdir(parents=True)
        pq.write_table(pa.table({"v": values}), f"{part}/0.parquet")
    Path("b.csv").write_text("day;v\n01.01.2026;0,7\n")
    found = {name: each.rows for name, each in tieout.config_totals("dbSum.yaml").items()}
    assert found == {"sum": [("2026-01-01", 3, 1), ("2026-01-02", 1, 1)], "a": [(3,)], "b": [(1,)]}


@pytest.mark.parametrize(
    ("entries", "parameters", "message"),
    [
        ({"Meter": {}, "x": {"tableName": "Meter", "outputTableName": "meter"}}, {}, "yaml:5: two entries would write"),
        ({"Meter": {"groupCols": "COMPANY|D:orgID{ORG|Dr}"}}, {}, "unknown function 'ORG|Dr'"),
        ({"Meter": {"aggCols": "val{;nope(_)}"}}, {}, "'nope(_)' does not apply"),
        ({"Meter": {"aggCols": "val{_ + KIND}"}}, {}, "no other column"),
        ({"Meter": {"aggCols": "val{_; drop table x; _}"}}, {}, "not of the form"),
        ({"Meter": {"aggcols": "val"}}, {}, "yaml:5: unknown key 'aggcols'; did you mean 'aggCols'"),
        ({"Meter": {"aggCols": "READING:vall"}}, {}, "did you mean 'val'"),
        ({"Meter": {"aggCols": "KIND"}}, {}, "only numbers and times can be summed"),
        ({"Meter": {"deletedCol": "KIND"}}, {}, "not a flag"),
        ({"Meter": {"temporalConstraintCol": "2018.10.09D 2018.10.01D"}}, {}, "is empty"),
        ({"Meter": {"temporalConstraintCol": "2018.02.30D 2018.10.01D"}}, {}, "is not a time"),
        ({"Meter": {"temporalConstraintCol": "val 2018.10.01D 2018.10.09D"}}, {}, "does not hold times"),
        ({"Meter": {"outputTableName": "../x"}}, {}, "cannot name a file"),
        ({"Metre": {}}, {}, "did you mean 'Meter'"),
        ({"Meter": {}}, {"outputDir": "."}, "will not write"),
        ({"Meter": {}}, {"tsUnit": "weeks"}, "unknown unit of time"),
        ({"Meter": {}}, {"floatPoint": -1}, "decimal places"),
        ({"Meter": {}}, {"flaotPoint": 1}, "did you mean 'floatPoint'"),
        ({"Meter": {}}, {"libraries": "Meter.csv"}, "should hold SQL macros"),
        ({}, {}, "has no entry"),
    ],
)
def test_mistakes_are_named(tieout_cli, entries, parameters, message):
    configure(entries, **parameters)
    outcome = tieout_cli("totals", "-c", "dbSum.yaml")
    assert (outcome.code, message in outcome.err) == (2, True), outcome.err
    assert Path("Meter.csv").read_text() == METERS
    assert not Path("totals").exists()


def test_a_library_can_only_define_macros():
    with pytest.raises(TieoutError, match="only CREATE MACRO"):
        tieout.totals(text_file(METERS), libraries=text_file("copy (select 1) to 'made.csv'", ".sql"))
    assert not Path("made.csv").exists()


def test_command_line(tieout_cli):
    table = text_file('g,Weight [kg],a:b\n=x,1,2\n-1,2,2\n"l\rm",3,2\n')
    expected = 'g,row_count,Weight [kg],a:b\n-1,1,2,2\n\'=x,1,1,2\n"l\rm",1,3,2\n'
    asked = ("totals", table, "--by", "g", "--sum", "Weight [kg]", "--sum", "a:b")
    assert tieout_cli(*asked, "-o", "ours.csv").code == 0
    assert Path("ours.csv").read_bytes().decode() == expected
    assert tieout_cli("totals", table).out == "row_count\n3\n"
    outcome = tieout_cli(*asked, "--against", "ours.csv", "--html-out", "report.html", "--junit-out", "report.xml")
    assert (outcome.code, "weaker evidence" in outcome.out, "weaker evidence" in Path("report.html").read_text()) == (
        0,
        True,
        True,
    )
    for wrong in (("-o", table), ("--against", "ours.csv", "-o", "ours.csv"), ("--sql", "db2"), ("--format", "json")):
        assert tieout_cli(*asked, *wrong).code == 2
    assert tieout_cli("totals").code == 2


def test_exact_beyond_any_type():
    long = "9" * 45
    table = text_file(f"v,t\n{long}.9999995,2010-01-01 00:00:00.000000001\n-0.0000015,2009-12-31 23:59:59.999999997\n")
    assert tieout.totals(table, sum="v,t", unit="ns").rows == [(2, Decimal(f"{long}.999998"), -2)]
    assert tieout.totals(table, window="t 2010.01.01D00:00:00.000000001 2010.01.01D00:00:00.000000002").rows == [(1,)]
    wide = duck(f"create table t as select {'9' * 38}::decimal(38,0) as v, 1e308::double as f from range(3)")
    assert tieout.totals(wide, sum="v,f").rows == [(3, 3 * (10**38 - 1), 3 * 10**308)]


def test_what_cannot_be_summed_is_never_a_pass():
    for table in (parquet({"v": [1.5, float("nan"), float("-inf")]}), text_file("v\n1.5\nNaN\n-inf\n")):
        found = tieout.totals(table, sum="v")
        assert found.rows == [(3, Decimal("1.5"))]
        assert raised(found.against(text_file(found.to_csv()))) == {"coverage"}
    with pytest.raises(TieoutError, match=r"a cell of 'v' is no number or time.*\(n\.a\.\)"):
        tieout.totals(text_file("v\n1\nn.a.\n"), sum="v")
    with pytest.raises(TieoutError, match="--decimal-mark"):
        tieout.totals(text_file("v\n1.234\n"), sum="v")
    assert tieout.totals(text_file("v,w\n1.234,NA\n-,\n"), sum="v,w", null="-", decimal_mark=",").rows == [
        (2, 1234, None)
    ]


def test_the_header_is_as_it_was_asked_for():
    assert tieout.totals(text_file("ORG_ID,V\n1,2\n"), by="orgId", sum="v").columns == ["orgId", "row_count", "v"]


def test_groups_of_codes_stay_apart():
    table = text_file("version,zip\n1.1,007\n1.10,7\n")
    assert tieout.totals(table, by="version,zip").rows == [("1.1", "007", 1), ("1.10", "7", 1)]


def test_time_zone_and_no_rows():
    local = parquet({"t": [dt.datetime(2010, 1, 1, 1)]})
    assert tieout.totals(local, sum="t", timezone="Europe/Berlin").rows == [(1, 0)]
    nothing = tieout.totals(local, sum="t", window="2020-01-01 2021-01-01")
    assert nothing.to_csv() == "row_count,t\n0,\n"
    assert raised(nothing.against(text_file(nothing.to_csv()))) == {"coverage"}
    assert tieout.totals(text_file("g,v\n"), by="g", sum="v").to_csv() == "g,row_count,v\n"
    assert tieout.totals(text_file("[]", ".json"), sum="v").rows == [(0, None)]
    assert tieout.totals(text_file("[]", ".json")).rows == [(0,)]


@pytest.fixture
def ours():
    days = [dt.date(2026, 3, 25)] * 3
    table = parquet({"g": ["a", "b", None], "on": [True, False, None], "day": days, "v": [1.234, 2.0, None]})
    return tieout.totals(table, by="G:g,on,day", sum="V:v")


@pytest.mark.parametrize(
    "theirs",
    [
        "G,ON,DAY,ROW_COUNT,V\nb,f,2026-03-25 00:00:00,1,2\na,t,2026-03-25 00:00:00,1,1.234\n"
        "NULL,NULL,2026-03-25,1,NULL\n",
        "Totals of March\n\nv;count;g;on;day\n1,234000;1;a;1;25.03.2026\n2,000000;1;b;0;25.03.2026\n;1;;;25.03.2026\n",
    ],
)
def test_their_answer_as_they_saved_it(ours, theirs):
    assert ours.against(text_file(theirs)).verdict == "pass"


def test_groups_and_measures_that_differ_are_named(ours):
    result = ours.against(text_file(ours.to_csv().replace("1.234", "1.234001").replace("b,", "B,")))
    assert result.verdict == "block"
    assert finding(result, "totals", "V").detail == ("(a, 1, 2026-03-25): theirs 1.234001, ours 1.234",)
    assert [each.metrics["examples"][0][0] for each in result.findings if each.check == "groups"] == ["B", "b"]
    assert "1.234" not in result.render("json", mask=True)
    twice = ours.to_csv() + ours.to_csv().splitlines()[-1]
    assert finding(ours.against(text_file(twice)), "totals", "row_count").severity == "block"
    assert raised(ours.against(text_file(ours.to_csv().replace(",V", ",W")))) == {"coverage"}
    with pytest.raises(TieoutError, match="unknown column 'G'"):
        ours.against(text_file(ours.to_csv().replace("G,", "H,")))


def test_our_own_totals_are_never_read_as_their_answer(tieout_cli):
    configure({"Meter": ENTRY})
    Path("answers").mkdir()
    assert tieout_cli("totals", "Meter.csv", "-o", "new.csv", "--against", "new.csv").code == 2
    assert tieout_cli("totals", "-c", "dbSum.yaml", "-o", "answers", "--against", "answers").code == 2


def test_a_url_is_no_file_and_keeps_its_password(tieout_cli):
    table, url = text_file("v\n1\n"), "postgresql://me:hush@127.0.0.1/db"
    for asked in (("totals", "-c", url), ("totals", table, "-o", url), ("snapshot", table, "-o", f"{url}.tieout")):
        outcome = tieout_cli(*asked)
        assert (outcome.code, "hush" in outcome.out + outcome.err) == (2, False)
    with pytest.raises(TieoutError, match="is a URL"):
        tieout.totals(table).write("s3://bucket/totals.csv")


def test_options_for_text_files_serve_their_answer_where_it_needs_them():
    table = parquet({"g": ["é"], "v": [1.234]})
    for theirs, told in (
        ("g;row_count;v\né;1;1,234\n", {"decimal_mark": ","}),
        ("g,row_count,v\né,1,1.234\n", {"decimal_mark": ",", "delimiter": ";"}),
        ("g~row_count~v\né~1~1.234\n", {"output_delimiter": "~"}),
    ):
        assert tieout.totals(table, by="g", sum="v", **told).against(text_file(theirs)).verdict == "pass"


def test_labels_that_differ_by_an_apostrophe():
    ours = tieout.totals(parquet({"g": ["=a", "'=a"], "v": [1, 2]}), by="g", sum="v")
    assert ours.against(text_file(ours.to_csv())).verdict == "pass"
    assert ours.against(text_file("g,row_count,v\n=a,1,1\n'=a,1,2\n")).verdict == "pass"


def test_the_last_cells_of_a_long_column_count_as_the_first(monkeypatch):
    routes.tune(monkeypatch, digit_patterns_from_rows=0)
    first = "g,v,w\n" + "1,1.5,1\n" * 3000
    found = tieout.totals(text_file(first + '01,10000000000000000000.000001,"1,000.5"\n'), by="g", sum="v,w")
    assert found.to_csv() == "g,row_count,v,w\n01,1,10000000000000000000.000001,1000.5\n1,3000,4500,3000\n"
    with pytest.raises(TieoutError, match="'v' is no number"):
        tieout.totals(text_file(first + "1,007,1\n"), sum="v")


def test_a_function_before_the_sum_hides_no_difference():
    ours, theirs = (tieout.totals(parquet({"v": [2**53 + last]}), sum="v{_ / 100}") for last in (0, 1))
    assert raised(ours.against(text_file(theirs.to_csv()))) == {"coverage"}
    for cells in ([10**14], [Decimal("123456789.123456789")], [1e20]):
        assert tieout.totals(parquet({"v": cells}), sum="v{_ / 100}").notes == []


def test_a_function_after_the_sum_hides_no_difference():
    table = parquet({"v": [2**53 + 1]})
    ours = tieout.totals(table, sum="v{;_ / 100},w:v{;(_ + 1) / 8 / 2}")
    assert (ours.to_csv(), ours.notes) == ("row_count,v,w\n1,90071992547409.93,562949953421312.125\n", [])
    assert "DOUBLE" not in tieout.totals_sql(table, "postgres", table="t", sum="v{;_ / 100}")
    assert tieout.totals(parquet({"v": [1]}), sum="v{;_ / 3}").notes == []
    for source, lossy in ((table, "v{;_ / 3}"), (parquet({"v": [1]}), "v{;_ / 0}")):
        found = tieout.totals(source, sum=lossy)
        assert raised(found.against(text_file(found.to_csv()))) == {"coverage"}
