"""The contract's rules and the account of a file. No database is involved."""

import csv
import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import routes
from support.helpers import text_file

import tieout
from tieout import sources
from tieout.loading import contract, incoming, rules, values
from tieout.loading.account import Account


def account_of(file, columns, engine, **more):
    terms = contract.read({"key": ["id"], "columns": {"id": "text", **columns}, **more})
    given = incoming.read(sources.parse(file, terms.read_options), terms, engine)
    judged, _ = rules.judge(given, terms, engine)
    return Account(judged, given.source.rows, terms, engine), given.source


def as_csv(rows):
    csv.writer(out := io.StringIO()).writerows(rows)
    return text_file(out.getvalue())


class No(str):
    """Words of the reason for which a value is rejected."""

    def __eq__(self, other):
        return isinstance(other, list) and str(self) in "; ".join(other)

    __hash__ = str.__hash__


MONEY = {"type": "decimal", "places": 2}
# Each is one column: its rules, and what becomes of each of its cells.
COLUMNS = {
    "amounts": (
        MONEY,
        {
            **dict.fromkeys(["(250.00)", "250.00-", "−250.00", "-$250", "($250.00)", "$-250.00"], "-250.00"),
            **dict.fromkeys(["1.234,56", "1,234.56", "1 234,56", "1\u00a0234,56", "1'234.56", "1234,56"], "1234.56"),
            **dict.fromkeys(["$980.00", "980,00 €", "EUR 980", " +980 ", "980.0000", "9.8e2", "0980"], "980.00"),
            **dict.fromkeys(["1,234", "1.230"], No("is ambiguous")),
            **dict.fromkeys(["1,23,4.5", "12abc", "1.2.3", "--5", "(5", "(-5)", "NaN", "5%", "$"], No("not a number")),
            **dict.fromkeys(["10.0051", "0.001", "1e-9"], No("more than 2 decimal places")),
            "9" * 36: "9" * 36 + ".00",
            "9" * 37: No("too large"),
            "": None,
        },
    ),
    "points agree": (MONEY, {"1,234": "1234.00", "1.230": "1.23", "$5.50": "5.50", "1.234": No("decimal places")}),
    "commas agree": (MONEY, {"1.234": "1234.00", "1,230": "1.23", "5,5": "5.50"}),
    "places settle nothing": (MONEY, {"1,234": No("ambiguous"), "1.234": No("ambiguous"), "7": "7.00"}),
    "stated mark": ({**MONEY, "decimal_mark": ","}, {"1.234": "1234.00", "5.25": "5.25"}),
    "integers": (
        {"type": "integer", "min": -5},
        {
            "9223372036854775807": "9223372036854775807",
            "9223372036854775808": No("too large"),
            "1,234,567": "1234567",
            "12.0": "12",
            "12.5": No("not a whole number"),
            "9.0071E+15": No("exponent"),
            "-5": "-5",
            "-6": No("below the minimum of -5"),
        },
    ),
    "dates": (
        {"type": "date", "max": "2030-01-01"},
        {
            **dict.fromkeys(["2026-02-30", "2026-01-32", "2027-02-29", "2026-13-01", "0000-00-00"], No("no such day")),
            **dict.fromkeys(["2028-02-29", "29 Feb 2028", "Feb 29, 2028", "2028/2/29", "20280229"], "2028-02-29"),
            **dict.fromkeys(["Sept 3, 2026", "3 SEPT 2026", "3 September 2026", "03-Sep-26"], "2026-09-03"),
            **dict.fromkeys(["2028-02-29 00:00:00", "29 Feb 2028 12:00:00 AM", "2028-02-29 12:00am"], "2028-02-29"),
            **dict.fromkeys(["29 Feb 2028 12:00 PM", "29 Feb 2028 12:01 AM"], No("has a time of day")),
            "2028-02-29 10:00": No("has a time of day"),
            "03/04/2026": No("ambiguous"),
            "04/04/2026": "2026-04-04",
            "2030-01-02": No("above the maximum"),
            **dict.fromkeys(["infinity", "soon"], No("is not a date")),
            "46000": No("a spreadsheet's day number"),
        },
    ),
    "days agree": ("date", {"03/04/2026": "2026-04-03", "25/04/2026": "2026-04-25", "31/04/2026": No("no such day")}),
    "months agree": ("date", {"03/04/2026": "2026-03-04", "04/25/26": "2026-04-25", "03.04.2026": "2026-03-04"}),
    "orders clash": ("date", {"03/04/2026": No("ambiguous"), "25/04/2026": "2026-04-25", "04/25/2026": "2026-04-25"}),
    "stated order": ({"type": "date", "date_order": "mdy"}, {"3/4/2026": "2026-03-04", "25/04/2026": No("order mdy")}),
    "timestamps": (
        "timestamp",
        {
            "2026-03-01T12:00:00+02:00": "2026-03-01 10:00:00",
            "2026-03-01T12:00:00.25Z": "2026-03-01 12:00:00.25",
            **{f"2026-03-01 12:00{offset}": No("no such time") for offset in ("+05:99", "-0560", "+9900", " +25")},
            "2026-03-25": "2026-03-25 00:00:00",
            "1 Mar 2026 1:05\u202fPM": "2026-03-01 13:05:00",
            "2026-03-01 12:00:00.1234567": No("finer than a microsecond"),
            **dict.fromkeys(["2026-03-01 24:00:00", "2026-03-01 12:60:00", "2026-03-01 23:59:60"], No("no such")),
        },
    ),
    "a zone": (
        {"type": "timestamp", "timezone": "Europe/Berlin"},
        {"2026-07-01 12:00:00": "2026-07-01 10:00:00", "2026-03-29 02:30:00": No("no such")},
    ),
    "clocks go back": (
        {"type": "timestamp", "timezone": "Europe/Berlin"},
        {
            **dict.fromkeys(["2026-10-25 02:00:00", "25.10.2026 02:59"], No("comes twice")),
            "2026-10-25 01:59:59": "2026-10-24 23:59:59",
            "2026-10-25 03:00:00": "2026-10-25 02:00:00",
            "2026-10-25 02:30:00+01:00": "2026-10-25 01:30:00",
            "2026-03-29 03:00:00": "2026-03-29 01:00:00",
            "infinity": No("is not a timestamp"),
        },
    ),
    "a range in a zone": (
        {"type": "timestamp", "timezone": "Europe/Berlin", "min": "2026-01-01", "max": "2026-02-01T00:00Z"},
        {
            "2026-01-01 00:00": "2025-12-31 23:00:00",
            "2025-12-31 23:59": No("below the minimum"),
            "2026-02-01 01:00": "2026-02-01 00:00:00",
            "2026-02-01 01:01": No("above the maximum"),
        },
    ),
    "dressed amounts agree": ({"type": "decimal"}, {"1.234": "1234.000000000", "5,5 €": "5.500000000"}),
    "booleans": ("boolean", {"Yes": "true", " 0": "false", "TRUE": "true", "2": No("neither true nor false")}),
    "addresses": (
        "email",
        {
            **{good: good for good in ["a.b+c@example.com", "O'Neil@Example.co.uk", "zoë@bücher.example"]},
            **dict.fromkeys(["a@b", "a b@example.com", "a@@example.com", "a..b@example.com"], No("not an e-mail")),
        },
    ),
    "a list": ({"allowed": ["USD", "EUR"]}, {" usd ": "USD", "EUR": "EUR", "XBT": No("not on the list: USD, EUR")}),
    "text": (
        {"required": True, "min_length": 2, "max_length": 10, "pattern": "[0-9].*"},
        {
            "9.0071E+15": "9.0071E+15",
            **dict.fromkeys(["007\u00a0", "\u00a0007", "\u202f007\u2003"], "007"),
            "\u3000": No("is required"),
            "x": No("shorter than 2 characters; x: 'x' does not match"),
            "12345678901": No("longer than 10"),
            "  ": No("is required"),
        },
    ),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_values_as_people_type_them(name, engine):
    stated, cells = COLUMNS[name]
    account, _ = account_of(as_csv([("id", "x"), *enumerate(cells)]), {"x": stated}, engine)
    found = engine.rows(f"select v1::varchar, reasons from {account.rows} order by line")
    assert cells == {cell: reasons or value for cell, (value, reasons) in zip(cells, found, strict=True)}


def test_a_sign_must_fit_the_currency_column(engine):
    rows = [("$5", "usd"), ("$5", "CAD"), ("5", "EUR"), ("5 €", ""), ("$5", "EUR"), ("GBP 5", "USD")]
    file = as_csv([("id", "amount", "in"), *((n, *row) for n, row in enumerate(rows))])
    account, _ = account_of(file, {"amount": {**MONEY, "currency_column": "in"}, "in": "text"}, engine)
    assert engine.rows(f"select line from {account.rejected} order by line") == [(6,), (7,)]


def test_columns_that_share_a_reading_keep_their_own_evidence_and_rules(engine):
    file = as_csv([("id", *"abcd"), (1, "$1.5", "1,5 €", "$2.5", "$7"), (2, "1,234", "1.234", "3,000", "x")])
    account, _ = account_of(file, {**dict.fromkeys("abd", MONEY), "c": {**MONEY, "max": 5}}, engine)
    assert engine.rows(
        f"select v1::double, v2::double, v3::double, v4::double, reasons from {account.rows} order by line"
    ) == [
        (1.5, 1.5, 7, 2.5, None),
        (1234, 1234, None, 3000, ["d: 'x' is not a number", "c: '3,000' is above the maximum of 5"]),
    ]


def test_null_words_are_empty_cells(engine):
    file = text_file("id,n,t\na,N/A, N/A\nb,-1,-1\nN/A,1,x\n")
    account, _ = account_of(file, {"n": "integer", "t": "text"}, engine, null=["N/A", "-1"])
    assert engine.rows(f"from {account.to_load} order by line") == [(2, "a", None, None), (3, "b", None, None)]


def assert_agrees_with_thorough(short_cut, stated, pattern, choices, engine, *, cells_per_example):
    """A short cut of `values.parse` reads some of the cells that match a pattern, each as the thorough parse does."""
    cells = []
    examples = st.lists(st.from_regex(pattern, fullmatch=True), min_size=cells_per_example, max_size=cells_per_example)
    given(examples)(lambda some: cells.extend(some))()
    for choice in (None, *choices):
        parse = values.parse("t", contract.Rules(**stated), choice)
        read = engine.rows(
            f"select t, {getattr(parse, short_cut)} as v, {parse.thorough} from unnest({cells}) c(t)"
            " where v is not null"
        )
        assert read
        assert [row for row in read if row[1] != row[2]] == []


@pytest.mark.parametrize(
    ("stated", "pattern", "choices"),
    [
        (MONEY, r"-?[0-9]{1,5}([.,][0-9]{1,4})?", ".,"),
        ({"type": "decimal", "places": 30}, r"-?[0-9]{1,9}([.,][0-9]{1,31})?", ".,"),
        ({"type": "integer"}, r"-?[0-9]{1,20}", "."),
        ({"type": "date"}, r"[0-3]?[0-9][./][0-3]?[0-9][./]20[0-9]{2}|20[0-9]{2}-[01][0-9]-[0-3][0-9]", ["dmy", "mdy"]),
        ({"type": "timestamp"}, r"2026-0[1-3]-[0-3][0-9][T ][0-2][0-9]:[0-6][0-9]:[0-6][0-9](\.[0-9]{1,7})?Z?", []),
    ],
)
def test_the_quick_reading_agrees_with_the_thorough_one(stated, pattern, choices, engine):
    assert_agrees_with_thorough("quick", stated, pattern, choices, engine, cells_per_example=5)


AMOUNT = r"(-?[$€£]?|\(\$?)[0-9]{1,4}([.,][0-9]{3}){0,2}([.,][0-9]{1,3})?(| ?€|\))"
DAY = r"20[0-9]{2}[-/]0[1-3][-/][0-3][0-9]|[0-3]?[0-9](( (Feb|MAY) |-sep-)|[-/.][01]?[0-9][-/.])2026"
DAY += "|Feb [0-3]?[0-9], 2024"
CLOCK = r"(|[ T][0-2][0-9]:[0-6][0-9](:[0-6][0-9](\.[0-9]{5,7})?(|Z|[-+][01][0-9](:30)?))?)"


@pytest.mark.parametrize(
    ("stated", "pattern", "choices"),
    [
        *((stated, AMOUNT, ".,") for stated in (MONEY, {"type": "decimal", "places": 30}, {"type": "integer"})),
        ({"type": "date"}, DAY, ["dmy", "mdy"]),
        ({"type": "timestamp"}, f"({DAY}){CLOCK}", ["dmy", "mdy"]),
        ({"type": "timestamp", "timezone": "Asia/Tokyo"}, f"2026-02-[0-3][0-9]{CLOCK}", []),
    ],
)
@pytest.mark.slow
def test_the_usual_reading_agrees_with_the_thorough_one(stated, pattern, choices, engine):
    assert_agrees_with_thorough("usual", stated, pattern, choices, engine, cells_per_example=20)


def test_a_column_that_is_all_dressed_is_read_as_each_cell_would_be(engine, monkeypatch):
    cells = [("$1,234.50", "3 Feb 2026")] * 5 + [
        ("$1,234", "30 Feb 2026"),
        (" (2.5)", "2026/02/03 "),
        ("$9,999.99", " "),
    ]
    file = as_csv([("id", "a", "d"), *((n, *row) for n, row in enumerate(cells))])
    found = []
    for least in (1, 100):
        monkeypatch.setattr(rules, "_MANY_ROWS", least)
        account, _ = account_of(file, {"a": {**MONEY, "max": 5000}, "d": "date"}, engine)
        found.append(engine.rows(f"select v1::double, v2::varchar, len(reasons) from {account.rows} order by line"))
    expected = [(1234.5, "2026-02-03", None)] * 5 + [(1234, None, 1), (-2.5, "2026-02-03", None), (9999.99, None, 1)]
    assert found == [expected] * 2


DIRTY = (
    "Payments in March\n\nid,n\n"
    'a,1\n"b\nb",2\n\n'  # lines 4 to 7
    "c,1,2\nd\n"  # ragged
    'e,"3\nf,4\n'  # a quote that never closes
    "g,x\ng,5\ng,5.0\ng,6\n"
)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("block", [16, 1 << 20])
def test_lines_are_the_files_own(ending, block, engine, monkeypatch):
    routes.tune(monkeypatch, block_bytes=block)
    account, source = account_of(text_file(DIRTY.replace("\n", ending)), {"n": "integer"}, engine)
    assert engine.rows(f"select line, v1 from {account.to_load} order by line") == [(4, 1), (5, 2), (11, 4), (13, 5)]
    rejected = dict(engine.rows(f"from {account.rejected}"))
    assert rejected == {8: No("3 fields"), 9: No("1 field,"), 10: No("a quote opens"), 12: No("not a number")}
    assert engine.rows(f"from {account.duplicates} order by line") == [(14, 13, False), (15, 13, True)]
    assert source.originals([5, 8, 10, 11]) == {5: f'"b{ending}b",2', 8: "c,1,2", 10: 'e,"3', 11: "f,4"}


def lines_by_outcome(account, engine):
    relations = (account.to_load, account.rejected, account.duplicates)
    return [[line for (line,) in engine.rows(f"select line from {each} order by line")] for each in relations]


CELLS = st.sampled_from(["", "a", "b", " a", "1", "2", "x", "a\nb", 'say "hi"', "a,b"])


@given(st.lists(st.lists(CELLS, min_size=1, max_size=3), max_size=12))
def test_each_row_has_the_outcome_that_plain_python_gives(engine, rows):
    expected, seen, line = ([], [], []), set(), 2
    for row in rows:
        valid = len(row) == 2 and row[0].strip() and re.fullmatch("[12]?", row[1])
        if any(row):
            expected[1 if not valid else 2 if row[0].strip() in seen else 0].append(line)
            seen |= {row[0].strip()} if valid else set()
        line += 1 + "".join(row).count("\n")
    account, source = account_of(as_csv([("id", "n"), *rows]), {"n": "integer"}, engine, delimiter=",", header_row=1)
    assert lines_by_outcome(account, engine) == list(expected)
    assert source.rows == sum(map(len, expected))


@given(
    st.lists(st.sampled_from([b"a", b"1", b",", b",", b'"', b"\n", b"\n", b"\r", b" ", b"\0", b"\xff"]), max_size=60)
)
def test_the_counts_add_up_on_any_bytes(engine, pieces):
    file = text_file(b"id,n\na,1\n" + b"".join(pieces))
    account, source = account_of(file, {"n": "integer"}, engine, delimiter=",", header_row=1, encoding="utf-8")
    lines = sorted(line for outcome in lines_by_outcome(account, engine) for line in outcome)
    assert len(lines) == len(set(lines)) == source.rows
    # The rows' own texts hold all that the file does, so none was dropped before it was counted.
    kept = "".join(source.originals(lines).values())
    whole = "a,1" + b"".join(pieces).decode(errors="replace")
    assert re.sub('[\r\n," ]', "", kept) == re.sub('[\r\n," ]', "", whole)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("key: [id]\ncolumns:\n  id: {type: intger}", "c.yml:3: .*did you mean 'integer'"),
        ("key: [id]\ncolumns:\n  id: {requird: true}", "c.yml:3: .*did you mean 'required'"),
        ("key: [idd]\ncolumns: {id: text}", "c.yml:1: unknown column 'idd'"),
        ("key: []\ncolumns: {id: text}", "key: should not be empty"),
        ("key: id\ncolumns: {id: {type: text, places: 2}}", "not a rule for a column of type text"),
        ("key: id\ncolumns: {id: {type: integer, min: 5, max: 1}}", "no value could pass"),
        ("key: id\ncolumns: {id: {type: date, min: soon}}", "'soon' is not a plain value"),
        ("key: id\ncolumns: {id: {pattern: '('}}", "pattern for 'id' is not valid"),
        ("key: id\ncolumns: {id: {type: timestamp, timezone: Mars}}", "timezone for 'id' is not valid"),
        ("key: id\ncolumns: {id: text, nam: text}", "unknown column 'nam' .*did you mean 'name'"),
        ("- id", "a contract is a mapping"),
    ],
)
def test_a_wrong_contract_is_refused_before_any_database_is_opened(text, message, tmp_path):
    (tmp_path / "c.yml").write_text(text)
    with pytest.raises(tieout.TieoutError, match=message):
        tieout.load(text_file("id,name\n1,a\n"), "sqlite:shop.db:t", contract="c.yml")
    assert not (tmp_path / "shop.db").exists()
