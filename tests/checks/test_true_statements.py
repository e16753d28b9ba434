"""Each count, cause and note of a report is true of the rows."""

import datetime as dt
import json
import random
import re
from collections import Counter
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from html import unescape

import pytest
from support.helpers import duck, finding, parquet, raised, text_file, workbook

from tieout import verify
from tieout.model.assumptions import Assumption
from tieout.model.wording import percent


def summaries(result):
    return [cause.summary for cause in result.causes]


def messages(result):
    return [each.message for each in result.findings]


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize(
    ("after", "options", "likeness"),
    [
        ("1,10,card\n1,10,coupon", {"key": "id"}, "the copies differ in the added column how"),
        ("1,10,card\n1,10,coupon", {}, "the copies differ in the added column how"),
        ("1,10,card\n1,10,card", {"key": "id"}, "the copies are identical"),
        (
            "1,10,card\n1,10,coupon",
            {"key": "id", "ignore": ["how"]},
            "the copies are identical in the compared columns",
        ),
        ("1,10,card\n1,11,coupon", {"key": "id"}, "the copies are conflicting in v"),
    ],
)
def test_copies_are_identical_only_as_far_as_was_seen(after, options, likeness):
    result = verify(text_file("id,v\n1,10\n"), text_file(f"id,v,how\n{after}\n"), **options)
    assert [each.partition("; ")[2] for each in summaries(result) if "copies" in each] == [likeness]


@pytest.mark.parametrize("value", ["[n]", "{'a': n}", "date '2020-01-01' + n::int", "n / 3", "n::text::blob"])
def test_copies_differed_in_a_removed_column_of_any_type(value):
    before = duck(f"create table t as select 1 as id, {value} as k from range(2) t(n)")
    (summary,) = summaries(verify(before, parquet({"id": [1]}), key="id"))
    assert summary.endswith("the copies differed in the removed column k")


def test_every_key_is_not_said_where_one_is_missing():
    result = verify(parquet({"id": [1, 2, 3]}), parquet({"id": [1, 1, 2, 2]}), key="id")
    assert "2 keys now have 2 copies instead of 1; the copies are identical" in summaries(result)


def test_empty_text_is_not_called_null():
    text, typed = text_file("id,v\n1,y\n2,y\n3,y\n"), parquet({"id": [1, 2, 3], "v": ["", "", None]})
    result = verify(text, typed, key="id")
    assert [(cause.summary, cause.rows) for cause in result.causes] == [("v became empty", 2), ("v became NULL", 1)]
    assert "'v' is NULL or empty in 100% of rows, up from 0%" in messages(result)
    assert summaries(verify(typed, text, key="id")) == [
        "v was empty and is now filled in",
        "v was NULL and is now filled in",
    ]


def journal(*amounts):
    return parquet({"id": range(len(amounts)), "amount": [Decimal(each) for each in amounts]})


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize("rest", ["0", "0.02"])
def test_a_total_that_cancels_is_graded_against_the_absolute_values(rest):
    others = ["500.00", "-500.00"] * 100
    before = journal("100.00", "-100.00", rest, *others)
    result = verify(before, journal("100.01", "-100.00", rest, *others), key="id")
    assert (result.verdict, raised(result)) == ("review", {"changed_values"})
    moved = finding(verify(before, journal("10120.00", "-100.00", rest, *others), key="id"), "total_shift")
    assert moved.severity == "block"
    assert moved.message == "The total of 'amount' moved by 10% of the sum of its absolute values"


def test_a_total_that_cancels_on_a_server(postgres):
    rows = [f"{n}, {500 if n % 2 else -500}" for n in range(1, 2000)]
    sides = [postgres.table("id int, amount numeric(9, 2)", f"0, {first}", *rows) for first in ("-500", "-500.01")]
    result = verify(*sides, key="id")
    assert raised(result) == {"changed_values"}


def test_there_is_no_percentage_of_nothing():
    assert "The total of 'amount' moved away from zero" in messages(verify(journal(0, 0), journal(0, 5), key="id"))
    result = verify(text_file("id\n"), text_file("id\n1\n2\n"), expect_row_change={"max_added": 1})
    assert "The table was empty, and has 2 rows" in messages(result)
    assert "%" not in result.render(show_info=True)


@pytest.mark.usefixtures("any_size")
def test_a_segment_has_no_condition_that_only_keeps_out_missing_rows():
    def table(years, name):
        rows = [(code, year) for code in range(12) for year in range(1960, years)]
        countries = [name if code == 3 else f"land {code}" for code, _ in rows]
        return parquet({"code": [code for code, _ in rows], "year": [year for _, year in rows], "country": countries})

    result = verify(table(2010, "Swaziland"), table(1999, "Eswatini"), key=["code", "year"])
    (segment,) = [cause.segment for cause in result.causes if cause.column]
    assert ("year" in segment.columns, segment.coverage_pct, segment.purity_pct) == (False, 100, 100)


@pytest.mark.parametrize(
    ("before", "after", "tolerance", "check"),
    [
        (dt.date(2024, 3, 1), dt.date(2024, 3, 3), {"time": "4d"}, "tolerance"),
        (1.5, 1.52, {"absolute": 0.1}, "tolerance"),
        (1.5, "1.50", {"absolute": 0.1}, "spelling"),
    ],
)
def test_a_tolerance_is_no_spelling_in_a_column_of_several_types(before, after, tolerance, check):
    sheet = workbook(s=[("id", "v"), ("a", before), ("Total", "none")])
    result = verify(
        sheet, text_file(f"id,v\na,{after}\n"), key="id", where="id <> 'Total'", tolerances={"v": tolerance}
    )
    assert result.verdict == "pass"
    assert {each.check for each in result.findings} & {"tolerance", "spelling"} == {check}


def test_assumptions_are_shown_in_html_and_on_request():
    guess = Assumption(subject="date_order", choice="dmy", evidence="a <day> is over 12", option="--date-order")
    result = replace(verify(journal(1), journal(1)), assumptions=[guess])
    line = "date order: dmy (a <day> is over 12); to overrule: --date-order"
    assert "<day>" not in result.render("html")
    assert line in unescape(result.render("html"))
    for format in ("text", "markdown"):
        assert line in result.render(format, show_info=True)
        assert "dmy" not in result.render(format)


def random_tables(seed):
    pick = random.Random(seed)

    def row(id):
        return {"id": id, "word": pick.choice(["a", "b", "", None]), "amount": pick.choice([-30, -5, 0, 5, 30, None])}

    before = [row(id) for id in range(pick.choice([0, 3, 12, 30]))]
    after = [each if pick.random() < 0.7 else row(each["id"]) for each in before if pick.random() < 0.9]
    return before, after + [row(100 + id) for id in range(pick.choice([0, 0, 2]))]


def as_parquet(rows):
    import pyarrow as pa

    types = {"id": pa.int64(), "word": pa.string(), "amount": pa.int64()}
    return parquet({name: pa.array([row[name] for row in rows], type) for name, type in types.items()})


@pytest.mark.parametrize("keyed", [True, False])
@pytest.mark.parametrize("seed", range(25))
@pytest.mark.slow
def test_the_counts_and_claims_of_every_format_hold(seed, keyed):
    before, after = random_tables(seed)
    result = verify(as_parquet(before), as_parquet(after), key="id" if keyed else None)
    old, new = ({row["id"]: row for row in rows} for rows in (before, after))
    pairs = [(old[id], new[id]) for id in old.keys() & new.keys()]
    counts = {
        "changed": sum(b != a for b, a in pairs),
        "only before": len(old.keys() - new.keys()),
        "only after": len(new.keys() - old.keys()),
    }
    if not result.stats["key"]:  # no column was found to tell the rows apart
        pairs = [(b, a) for b, a in pairs if b == a]
        counts = {"changed": 0, "only before": len(before) - len(pairs), "only after": len(after) - len(pairs)}

    (table,) = json.loads(result.render("json"))["tables"]
    assert [table["stats"][name] for name in ("changed_rows", "rows_only_before", "rows_only_after")] == [
        *counts.values()
    ]
    tiles = {label: int(n) for n, label in re.findall(r"<b>(\d+)</b> <span>(.*?)</span>", result.render("html"))}
    assert tiles == counts | {"rows before": len(before), "rows after": len(after), "matched": len(pairs)}

    claims = []
    for name in ("word", "amount"):
        changes = [(b[name], a[name]) for b, a in pairs if b[name] != a[name]]
        causes = Counter(
            {cause.summary.removeprefix(f"{name} "): cause.rows for cause in result.causes if cause.column == name}
        )
        assert causes.total() == len(changes)
        for words, side in (("became NULL", 1), ("was NULL", 0)):
            said = sum(rows for summary, rows in causes.items() if summary.startswith(words))
            assert said == sum(change[side] is None for change in changes)
        if changes:
            part = percent(Fraction(100 * len(changes), len(pairs)))
            claims.append(f"changed in {len(changes)} row{'s' * (len(changes) > 1)} ({part}")
    if not keyed and any(counts.values()):
        claims.append(f"{counts['only before']} only before, {counts['only after']} only after")

    was, now = (sum(row["amount"] or 0 for row in rows) for rows in (before, after))
    gross = sum(abs(row["amount"] or 0) for row in before)
    base = gross if 10 * abs(was) < gross else abs(was)
    if base and 200 * abs(now - was) > base:
        claims.append(f"moved by {percent(Fraction(100 * abs(now - was), base))}" + " of the sum" * (base != abs(was)))
    for each in table["findings"]:
        if each["check"] == "null_rate":
            shares = [
                Fraction(100 * sum(row[each["column"]] is None for row in rows), len(rows)) for rows in (after, before)
            ]
            claims.append("is NULL in {} of rows, up from {}".format(*map(percent, shares)))
    for format in ("text", "markdown", "json", "junit", "html"):
        report = unescape(result.render(format, show_info=True)).replace("\\", "")
        assert not [claim for claim in claims if claim not in report], format
