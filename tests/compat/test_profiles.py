"""`tieout profile`, and api-warehouse's four functions without its faults."""

import json
import re
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from support.helpers import duck, text_file

from tieout import TieoutError, normalize_record_keys, profile_records, reconcile, render_validation

RECORDS = [
    {"id": 1, "amount": 0.1, "at": "2026-03-01T12:00:00Z", "state": "paid", "none": None},
    {"id": 2, "amount": 0.2, "at": "2026-03-01T12:00:00+02:00", "state": "paid"},
    {"id": 2**53 + 1, "amount": 0.3, "at": datetime(2026, 3, 2), "state": "open"},
]


def changed(**columns):
    return [each | {name: values[n] for name, values in columns.items()} for n, each in enumerate(RECORDS)]


def reconciled(loaded, source=RECORDS):
    result = reconcile(profile_records(source), profile_records(loaded))
    having = {status: {c["name"] for c in result["checks"] if c["status"] == status} for status in ("fail", "skipped")}
    assert result["ok"] == (not having["fail"])
    return having["fail"], having["skipped"]


def test_a_profile():
    times = {"min": "2026-03-01T10:00:00+00:00", "max": "2026-03-02T00:00:00+00:00"}
    assert profile_records(iter(RECORDS)) == {
        "row_count": 3,
        "columns": {
            "id": {"type": "numeric", "null_count": 0, "sum": 2**53 + 4, "min": 1, "max": 2**53 + 1},
            "amount": {"type": "numeric", "null_count": 0, "sum": 0.6, "min": 0.1, "max": 0.3},
            "at": {"type": "timestamp", "null_count": 0, **times},
            "state": {"type": "text", "null_count": 0, "distinct_count": 2, "top": [["paid", 2], ["open", 1]]},
            "none": {"type": "empty", "null_count": 3},
        },
    }
    assert profile_records([]) == {"row_count": 0, "columns": {}}
    assert profile_records([{}, {}]) == {"row_count": 2, "columns": {}}


def test_the_kinds_of_odd_columns():
    records = [{"flag": True, "code": "1", "list": [1], "both": 1, "nan": float("nan"), "long": 10**40 + 1}]
    records += [{"both": "a", "nan": 1.5, "long": 1e-7}, {"long": 10**40}]
    columns = profile_records(records)["columns"]
    assert [column["type"] for column in columns.values()] == ["text"] * 4 + ["numeric"] * 2
    assert columns["nan"]["sum"] == 1.5
    assert (columns["long"]["sum"], columns["long"]["max"]) == (Decimal(f"{2 * 10**40 + 1}.0000001"), 10**40 + 1)
    for wrong in ("text", [1], [{"a": object()}]):
        with pytest.raises(TieoutError):
            profile_records(wrong)


@pytest.mark.parametrize(
    "loaded",
    [
        RECORDS[::-1],
        changed(at=["2026-03-01T12:00:00+00:00", "2026-03-01 10:00:00", "2026-03-02T00:00:00Z"]),
        changed(at=[datetime(2026, 3, 1, 12, tzinfo=UTC), datetime(2026, 3, 1, 10), datetime(2026, 3, 2, tzinfo=UTC)]),
        changed(amount=[Decimal("0.10"), Decimal("0.20"), Decimal("0.30")], _dlt_id="abc"),
    ],
)
def test_order_and_spelling_are_no_difference(loaded):
    assert reconciled(loaded) == (set(), set())


@pytest.mark.parametrize(
    ("loaded", "failed"),
    [
        (changed(amount=[0.2, 0.1, 0.3]), set()),
        (changed(state=["paid", "paid", "void"]), {"state.top"}),
        (changed(state=[None] * 3), {"state.null_count"}),
        (changed(id=[1, 2, 2**53]), {"id.sum", "id.max"}),
        (changed(at=["2026-03-01T12:00:00Z", "2026-03-01T12:00:00Z", "2026-03-02"]), {"at.min"}),
    ],
)
def test_a_difference_fails(loaded, failed):
    assert reconciled(loaded) == ({"rows.values", *failed}, set())


def test_what_cannot_be_compared_is_skipped_and_a_lost_column_is_no_pass():
    without = [{name: value for name, value in each.items() if name != "amount"} for each in RECORDS]
    assert reconciled(without) == ({"rows.values"}, {"amount.column"})
    assert reconciled(RECORDS, without) == (set(), {"amount.column"})
    assert reconciled(changed(amount="abc")) == ({"rows.values"}, {"amount.type"})
    assert reconciled(RECORDS, changed(tags=[["a"], [], None])) == (set(), {"tags.column"})


def test_stored_profiles_say_that_rows_were_not_compared():
    stored = json.loads(json.dumps(profile_records(RECORDS)))
    result = reconcile(stored, RECORDS)
    assert result["ok"]
    assert [check["name"] for check in result["checks"] if check["status"] != "pass"] == ["rows.values"]


def test_the_page():
    result = reconcile(changed(**{"<b>": [1, 2, 3]}), RECORDS[:2])
    page = render_validation(result)
    tally = [int(count) for count in re.search(r"(\d+) passed, (\d+) failed, (\d+) skipped", page).groups()]
    assert tally == [sum(c["status"] == status for c in result["checks"]) for status in ("pass", "fail", "skipped")]
    assert all(tally)
    for part in (
        "source 3, loaded 2",
        "paging gap",
        "rounding",
        "time zones",
        "only the source side",
        "&lt;b&gt;.column",
    ):
        assert part in page
    assert not re.search(r"<script|(src|href)=.?http", page)


def test_keys_are_renamed_as_dlt_would():
    names = {"HTTPResponseCode": "http_response_code", "userIDs": "user_i_ds", "2faEnabled": "_2fa_enabled"}
    names |= {"+1": "x1", "-1": "_1", "@type": "atype", "Price (USD)": "price_usdx", "discount%": "discountx"}
    names |= {"user.name": "user_name", "größe": "gr_e", "Amount__c": "amount__c"}
    assert normalize_record_keys([names]) == [{name: name for name in names.values()}]
    assert normalize_record_keys([{"aB": {"cD": 1}, "eF": [1]}]) == [{"a_b__c_d": 1, "e_f": [1]}]
    with pytest.raises(TieoutError, match="both become 'user_id'"):
        normalize_record_keys([{"userId": 1, "user_id": 2}])


def test_every_source_gives_the_same_profile(tieout_cli, api):
    api.sends(
        [{"id": 1, "net": 1234.5, "day": "2026-03-25", "zip": "01"}, {"id": 2, "net": None, "day": None, "zip": "01"}]
    )
    rows = "(1, 1234.50, date '2026-03-25', '01'), (2, null, null, '01')"
    sources = [
        api.source("single_page"),
        text_file("id;net;day;zip\n1;1234,50;25.03.2026;01\n2;;;01\n"),
        duck(f"create table t as from (values {rows}) v(id, net, day, zip)"),
    ]
    profiles = [json.loads(tieout_cli("profile", source, "--format", "json").out) for source in sources]
    assert profiles[0]["columns"] == profiles[1]["columns"] == profiles[2]["columns"]
    assert profiles[0]["columns"]["net"] == {
        "type": "numeric",
        "null_count": 1,
        "sum": 1234.5,
        "min": 1234.5,
        "max": 1234.5,
    }
    text = tieout_cli("profile", sources[0], "--limit", 1).out
    assert text.startswith("1 row, 4 columns")
    assert "only the first 1 record" in text
    assert re.search(r"net +numeric +0 +sum 1,234.5", text)
    assert tieout_cli("profile", sources[1], "--where", "id > 5").out.startswith("0 rows")
